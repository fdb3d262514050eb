"""Setting a model's fields, and describing those that a file cannot hold."""

import functools
from collections.abc import Mapping
from contextlib import suppress
from numbers import Integral, Real
from types import CodeType
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np

from pktjax.errors import InputError, check_choice, check_whole
from pktjax.models import contract

# A network's. In a grid, these names mean nothing else.
SCHEDULE = ("batch_size", "max_epochs", "patience", "least_gain")
TRAINING = ("learning_rate", "dropout", "optimizer", "average", *SCHEDULE)
RESULTS = ("assignment", "model", "data", "fold", "folds", "epoch", "epochs", "loss", "runs")
_KINDS: dict[Any, tuple[Any, str]] = {
    bool: (bool | np.bool_, "true or false"),
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    str: (str, "text"),
}


def is_built_in(value: object) -> bool:
    return type(value).__module__.startswith("pktjax.")


def with_checked(model: Any, values: Mapping[str, Any]) -> Any:
    """A copy of a dataclass, each of whose new values is of the kind that its field takes."""
    current, fields = contract.hyperparameters_of(model), contract.hyperparameter_fields(model)
    # A field of such a name stands in for the training's, which grids then cannot reach.
    free = {"average", "optimizer", "dropout"} - contract.needs_of(model)
    reserved = {*RESULTS, *(TRAINING if contract.is_network(model) else ())}
    if taken := current.keys() & reserved - free:
        hint = " It gets the grid's rate as an argument of `apply`." * (min(taken) == "dropout")
        raise InputError(
            f"{contract.name_of(model)} has a field {min(taken)!r}, a name that grids and results "
            f"use. Rename it.{hint}"
        )
    for name, value in values.items():
        (owner, field), what = fields[name], f"The setting {name!r}"
        annotation = field.type
        if isinstance(annotation, str):
            with suppress(NameError):
                annotation = get_type_hints(type(owner))[field.name]
        if get_origin(annotation) is Literal:
            check_choice(what, value, get_args(annotation))
        elif annotation is int and is_built_in(owner):
            check_whole(what, value, min(1, current[name]))
        elif annotation in _KINDS and type(value) is not type(current[name]):
            kind, wanted = _KINDS[annotation]
            if not isinstance(value, kind) or (isinstance(value, bool) and annotation is not bool):
                raise InputError(f"{what} must be {wanted}, not {value!r}.")
    return contract.replace_hyperparameters(model, values)


def spelled(value: Any) -> Any:
    """For JSON, and the same in every process. A later library may add fields with defaults."""
    if isinstance(value, contract.Plain):
        return str(value)
    if isinstance(value, functools.partial):
        value = value.func, *value.args, *sorted(value.keywords.items())
    if isinstance(value, tuple | list | Mapping):
        return [*map(spelled, value.items() if isinstance(value, Mapping) else value)]
    if getattr(value, "__name__", "") == "<lambda>" and hasattr(value, "__code__"):
        return ["lambda", *sorted(_words_in(value.__code__))]
    if hasattr(value, "__name__"):
        return value.__name__
    given = {
        x.name: (spelled(getattr(value, x.name)), x.default) for x in contract.fields_of(value)
    }
    return [type(value).__name__, {k: x for k, (x, usual) in given.items() if x != spelled(usual)}]


def _words_in(code: CodeType) -> set[str]:
    """The names and texts that it uses. Its bytes would differ between versions of Python."""
    inner = (_words_in(x) for x in code.co_consts if isinstance(x, CodeType))
    return {*code.co_names, *(x for x in code.co_consts if isinstance(x, str))}.union(*inner)
