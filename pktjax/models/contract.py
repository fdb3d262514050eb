"""What the trainer and the sweep ask of a model."""

import dataclasses
import inspect
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from pktjax.errors import InputError, check_choice
from pktjax.features.attempts import COLUMN, JOINT_SKILLS, KNOWN, Attempts, named
from pktjax.models.dropout import Dropout
from pktjax.models.kernels.rows import on_cpu

Params = Any  # nested dictionaries of arrays
Plain = bool | int | float | str | np.generic | None  # what a hyperparameter can be
INPUTS = ("skills", "problems", "evidence", "paths", "knowledge")
# Optional attributes, and the need that each of their values stands for.
_OPTIONS: dict[str, dict[Any, str | None]] = {
    "uses_dropout": {False: None, True: "dropout"},
    "loss_per": {"student": None, "answer": "loss-per-answer"},
    "knowledge_of": {"text": "text-vectors", "code": "code-vectors"},
}
_NEEDS = {*INPUTS, JOINT_SKILLS, *(x for needs in _OPTIONS.values() for x in needs.values())}
# pktjax's own columns, but for `score`. They reach a model in other ways, or are not numbers.
_NOT_COLUMNS = {"student", "assignment", "problem", "skill", "time", "order", "moment", "row"}
_NOT_COLUMNS |= {"correct", "tests", "compileerror", "code", "language"}
LOSSES = "losses"  # the Flax collection of what is added to the loss
LIVE = "live"  # the Flax collection in which a model that `carries_state` keeps it


class Model(Protocol):
    """A hashable object with two pure functions. Any Flax Linen module of this signature is one.

    If it is a dataclass, its fields that hold a number, text, a flag or None are hyperparameters.
    Names of the training's own, such as `learning_rate`, are refused. To be saved, parameters
    must be nested dictionaries.

    It may have these attributes, and so may a module in `per_sequence`:

    Attributes:
        needs: What it reads beyond items and answers: any of "skills", "problems", "evidence",
            "paths" and "knowledge". "dropout", "loss-per-answer", "text-vectors" and
            "code-vectors" stand for the options below.
        columns: Names of the log's own columns, which it finds in `columns`.
        known_in_advance: Those of them that a prediction may read of its own attempt.
        uses_dropout: True to call `drop`, whose rate a grid varies within one compilation. A field
            `dropout` is then refused. Flax's own layer cannot take that traced rate.
        loss_per: With "answer", every answer counts equally by default, and not every student.
        knowledge_of: "text" or "code". The other kind of knowledge vector is refused.
        training: Its own defaults for the hyperparameters of `pktjax.Network`, as a dictionary.
        grid: The values that `compare` searches, as a dictionary.
        flaws: Names of deliberate leaks, with which its results are marked.
        is_recurrent: A CPU gives `per_sequence`'s module more windows at a time, to suit a loop.
        splits_batches: True if nothing in training, a sown loss or a random draw included, ties one
            history of a batch to another or to its rows' places. One training can then use several
            cores. A subclass must say so anew, and `per_sequence` always does.
        carries_state: For a model of packed histories with no `columns`. `Live` then applies it to
            one attempt at a time with `mutable="live"`, and it keeps its state in that collection.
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


def call_parameters(model: object) -> list[inspect.Parameter]:
    """Of a Flax module's `__call__`, if it is one and has one."""
    is_module = isinstance(model, nn.Module) and callable(model)
    return [*inspect.signature(model).parameters.values()] if is_module else []  # type: ignore[arg-type]


def fields_of(value: Any) -> list[dataclasses.Field[Any]]:
    """Those that a dataclass is made with, less Flax's own."""
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    return [x for x in fields if x.init and x.name not in ("name", "parent")]


def hyperparameter_fields(model: Any) -> dict[str, tuple[Any, dataclasses.Field[Any]]]:
    """The dataclass fields that hold plain values, each with the object that has it."""
    found: dict[str, tuple[Any, dataclasses.Field[Any]]] = {}
    for owner in [model] if unwrapped(model) is model else [unwrapped(model), model]:
        for field in fields_of(owner):
            if isinstance(getattr(owner, field.name), Plain):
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


def needs_of(model: object) -> frozenset[str]:
    """All that a model asks of its data and training. A wrapper can give this as its `needs`.

    That is some of `INPUTS`; `COLUMN` and `KNOWN` before the names of columns; `JOINT_SKILLS`;
    "dropout", if the grid's rate applies; "loss-per-answer"; "text-vectors" or "code-vectors".
    """

    def listed(attribute: str, prefix: str = "") -> set[str]:
        names = getattr(model, attribute, ())
        names = [names] if isinstance(names, str) else names
        return {f"{prefix}{x}" for x in names} if isinstance(names, Iterable) else set()  # a field

    needs = listed("needs") | listed("columns", COLUMN) | listed("known_in_advance", KNOWN)
    for name, choices in _OPTIONS.items():
        if (value := getattr(model, name, None)) is not None:
            check_choice(f"`{name}`", value, choices)
            needs.update(filter(None, [choices[value]]))
    for need in needs - _NEEDS:
        if not need.startswith((COLUMN, KNOWN)):
            raise InputError(
                f"{name_of(model)} needs {need!r}, which is none of {', '.join(INPUTS)}. If it is "
                f"a column of the log, give the model columns = ({need!r},)."
            )
    columns, known = named(COLUMN, needs), named(KNOWN, needs)
    for column in (*columns, *known):
        plain = "".join(filter(str.isalnum, column.casefold()))
        if column in known and plain in ("correct", "score", "tests", "compileerror", "code"):
            raise InputError(f"{column!r} is an outcome, so it cannot be known in advance.")
        if plain in _NOT_COLUMNS:
            raise InputError(
                f"{column!r} is one of pktjax's columns, so cannot be in `columns`. To read it as "
                "an outcome, copy it to a column of numbers with another name."
            )
        if column not in columns:
            raise InputError(f"{column!r} is in `known_in_advance`, but not in `columns`.")
    return frozenset(needs)


def item_tables_of(model: object) -> tuple[str, ...]:
    """The parameters with a row for each item, if the model reads an item's id for nothing else.

    Such a table has any shared rows first, and then blocks of Q rows. A subclass must say so anew.
    """
    return tuple(getattr(model, "item_tables", ())) if "item_tables" in vars(type(model)) else ()


def splits_batches(model: object) -> bool:
    return bool(vars(type(model)).get("splits_batches"))


def flaws_of(model: object) -> tuple[str, ...]:
    return tuple(getattr(model, "flaws", ()))


def trainable(model: object, variables: Params) -> Params:
    """Of what `init` gave. Refuses a Flax collection that training would have to carry along."""
    if not isinstance(unwrapped(model), nn.Module):
        return variables
    if others := variables.keys() - {"params", LIVE, LOSSES, "intermediates"}:
        raise InputError(
            f"{name_of(model)} keeps variables in {min(others)!r}, but pktjax trains only "
            "'params'. In place of BatchNorm, which also reads later attempts, use LayerNorm."
        )
    return {name: x for name, x in variables.items() if name in ("params", LIVE)}


def logits_and_losses(
    model: Any, params: Params, attempts: Attempts, dropout: Dropout | None
) -> tuple[jax.Array, jax.Array]:
    """[N] logits, and [N] auxiliary losses, which count as much as each row's cross-entropy."""
    dropout = _allowed(model, dropout)
    if hasattr(model, "logits_and_losses"):
        return model.logits_and_losses(params, attempts, dropout)
    if isinstance(model, nn.Module):
        return run_module(model, params, attempts, dropout, dropout)
    logits = _checked(model, model.apply(params, attempts, dropout), attempts)
    return logits, jnp.zeros_like(logits)


def batch_loss(
    params: Params, model: Any, attempts: Attempts, weight: jax.Array, dropout: Dropout | None
) -> jax.Array:
    """With `Dataset`'s weights: each student's mean loss, summed over the batch."""
    if hasattr(model, "batch_loss") and on_cpu():
        return model.batch_loss(params, attempts, weight, _allowed(model, dropout))
    logits, losses = logits_and_losses(model, params, attempts, dropout)
    return weighted_loss(logits, attempts.correct, weight, losses)


def weighted_loss(
    logits: jax.Array, correct: jax.Array, weight: jax.Array, auxiliary: Any = 0
) -> jax.Array:
    losses = optax.sigmoid_binary_cross_entropy(logits, correct.astype(logits.dtype))
    total = jnp.sum(weight * losses, dtype=jnp.float32)
    return total + jnp.sum(weight * auxiliary, where=weight > 0, dtype=jnp.float32)


def _allowed(model: object, dropout: Dropout | None) -> Dropout | None:
    """Only a model that says it uses dropout gets the rate, so that a grid is never ignored."""
    return dropout if not dropout or "dropout" in needs_of(model) else dropout._replace(rate=None)


def run_module(
    module: nn.Module, params: Params, attempts: Attempts, argument: Any, dropout: Dropout | None
) -> tuple[jax.Array, jax.Array]:
    """`logits_and_losses` of `module(attempts, argument)`. A sown number counts for every row."""
    keys = {} if dropout is None else {"dropout": dropout.key, "params": dropout.key}
    variables = trainable(module, params)
    logits, sown = module.apply(variables, attempts, argument, rngs=keys, mutable=[LOSSES])
    losses = jnp.zeros_like(_checked(module, logits, attempts))
    for loss in jax.tree.leaves(sown):
        if jnp.shape(loss) not in ((), (1,), losses.shape):
            raise InputError(
                f"{name_of(module)} sows a loss of shape {jnp.shape(loss)}. Sow one number, or one "
                "for each attempt."
            )
        losses += loss
    return logits, losses


def _checked(model: object, logits: Any, attempts: Attempts) -> jax.Array:
    if (shape := getattr(logits, "shape", type(logits).__name__)) != attempts.correct.shape:
        raise InputError(
            f"{name_of(model)} must return a logit for each attempt, of shape "
            f"{attempts.correct.shape}, not {shape}."
        )
    return logits
