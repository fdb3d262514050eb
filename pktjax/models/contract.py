"""What the trainer and the sweep ask of a model."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal, Protocol

import jax

from pktjax.arrays.attempts import Attempts
from pktjax.models.dropout import Dropout

Params = Any  # nested dictionaries of arrays
# "text-vectors" and "code-vectors" narrow "knowledge" to vectors of that kind.
Need = Literal[
    "problems",
    "evidence",
    "paths",
    "knowledge",
    "text-vectors",
    "code-vectors",
    "dropout",
    "loss-per-answer",
]
LIVE = "live"  # the Flax collection in which a model that `carries_state` keeps it


class Model(Protocol):
    """A hashable object with two pure functions. Any Flax Linen module of this signature is one.

    If it is a dataclass, its fields are settings that a grid can vary. Optional attributes:
    `needs`, the optional inputs that it reads; `flaws`, the names of its deliberate leaks; and
    `carries_state`, true if `apply(..., mutable=LIVE)` takes one attempt and goes on from there.
    """

    def init(self, key: jax.Array, attempts: Attempts, /) -> Params:
        """Draws parameters. Only the sizes and shapes of `attempts` are read."""

    def apply(self, params: Params, attempts: Attempts, dropout: Dropout | None, /) -> Any:
        """Returns [N] logits of a correct answer, each from what `Attempts` lets it read.

        `dropout` is None except in training. Logits of padding are ignored, but must be finite.
        """


def is_network(model: object) -> bool:
    """Whether it follows `Model`, and so is trained by gradient descent."""
    return hasattr(model, "init") and hasattr(model, "apply")


def unwrapped(model: Any) -> Any:
    """What its author wrote: the module inside `per_sequence`, or else `model` itself."""
    return getattr(model, "sequence_module", model)


def name_of(model: object) -> str:
    return type(unwrapped(model)).__name__


def hyperparameter_fields(model: Any) -> dict[str, tuple[Any, dataclasses.Field[Any]]]:
    """The dataclass fields that hold plain values, each with the object that has it."""
    found: dict[str, tuple[Any, dataclasses.Field[Any]]] = {}
    for owner in [model] if unwrapped(model) is model else [unwrapped(model), model]:
        for field in dataclasses.fields(owner) if dataclasses.is_dataclass(owner) else ():
            is_plain = isinstance(getattr(owner, field.name), bool | int | float | str)
            if is_plain and field.name != "name":  # Flax's own
                found["sequence_" * (field.name in found) + field.name] = owner, field
    return found


def hyperparameters_of(model: object) -> dict[str, Any]:
    """What a name or a grid can vary, at the cost of a compilation."""
    fields = hyperparameter_fields(model)
    return {name: getattr(owner, field.name) for name, (owner, field) in fields.items()}


def replace_hyperparameters(model: Any, values: Mapping[str, Any]) -> Any:
    """A copy with other values for some of `hyperparameters_of(model)`."""
    fields = hyperparameter_fields(model)
    own = {fields[name][1].name: x for name, x in values.items() if fields[name][0] is model}
    if inner := {name: x for name, x in values.items() if fields[name][0] is not model}:
        own["sequence_module"] = dataclasses.replace(unwrapped(model), **inner)
    return dataclasses.replace(model, **own) if own else model


def needs_of(model: object) -> frozenset[Need]:
    return frozenset(getattr(model, "needs", ()))


def flaws_of(model: object) -> tuple[str, ...]:
    return tuple(getattr(model, "flaws", ()))
