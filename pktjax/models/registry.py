"""Models by name: `code-dkt`, a variant such as `code-dkt+w0+axis=time`, or `module:name`."""

import importlib
import json
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pktjax.bkt.settings import BKT, Limit
from pktjax.errors import InputError
from pktjax.models.baselines import PFA, Baseline, BestLR, ItemMean
from pktjax.models.contract import (
    Model,
    hyperparameter_fields,
    hyperparameters_of,
    is_network,
    name_of,
    needs_of,
    replace_hyperparameters,
    unwrapped,
)
from pktjax.models.dkt import DKT, ECKT, CodeDKT, ECKTCode
from pktjax.models.evidence import EvidenceKT
from pktjax.models.simplekt import SimpleKT

AnyModel = Model | BKT | Baseline

MODELS: dict[str, AnyModel] = {
    "dkt": DKT(),
    "code-dkt": CodeDKT(axis="paths"),
    "eckt": ECKT(axis="paths"),
    "eckt-code": ECKTCode(axis="paths"),
    "simplekt": SimpleKT(),
    "evidence-kt": EvidenceKT(),
    "bkt": BKT(),
    "item-mean": ItemMean(),
    "pfa": PFA(),
    "best-lr": BestLR(),
}

_RESERVED = {"learning_rate", "dropout", "batch_size", "max_epochs", "patience", "least_gain"}
_RESERVED |= {"assignment", "model", "data", "fold", "folds", "epoch", "epochs", "loss", "runs"}


class Variant(NamedTuple):
    name: str
    model: Any  # an `AnyModel`
    pinned: frozenset[str] = frozenset()  # settings that the name fixes, so a grid leaves them


def variant_named(name: str) -> Variant:
    base, *options = (part.strip() for part in name.split("+"))
    if ":" not in base and base.lower() not in MODELS:
        raise InputError(
            f"There is no model {base!r}. Choose from {', '.join(MODELS)}, or give your own as "
            "module:name."
        )
    settings = {}
    for option in options:
        setting, has_value, value = option.partition("=")
        settings[setting] = _parse(value) if has_value else True
    base = base if ":" in base else base.lower()
    model = _import_model(base) if ":" in base else MODELS[base]
    return Variant("+".join([base, *options]), with_settings(model, settings), frozenset(settings))


def variant_of(model: str | AnyModel) -> Variant:
    """For an object, the name spells out and pins what differs from the default settings."""
    if isinstance(model, str):
        return variant_named(model)
    base, changed = built_in_name(model), changed_settings(model)
    options = (name if x is True else f"{name}={x}" for name, x in changed.items())
    name = "+".join([base or name_of(model), *options])
    return Variant(name, with_settings(model, changed), frozenset(changed))


def changed_settings(model: AnyModel) -> dict[str, Any]:
    """The settings that are not the default."""
    settings = settings_of(model)
    if base := built_in_name(model):
        usual = settings_of(MODELS[base])
    else:
        usual = {name: field.default for name, (_, field) in hyperparameter_fields(model).items()}
    return {name: x for name, x in settings.items() if x != usual[name]}


def built_in_name(model: AnyModel) -> str | None:
    kind = type(unwrapped(model))
    return next((name for name, x in MODELS.items() if type(unwrapped(x)) is kind), None)


def settings_of(model: Any) -> dict[str, Any]:
    """A model's static settings: its dataclass fields that hold plain values."""
    return hyperparameters_of(model)


def with_settings(model: Any, settings: Mapping[str, Any]) -> Any:
    """A copy of `model` with other settings, each checked against the one it replaces."""
    current = settings_of(model)
    free = {"dropout"} - needs_of(model)  # the grid's rate does not reach such a model
    if taken := current.keys() & _RESERVED - free:
        raise InputError(
            f"{name_of(model)} has a field {min(taken)!r}, a name that grids and results "
            "use. Rename it. (A model gets the grid's dropout rate as an argument of `apply`.)"
        )
    for name, value in settings.items():
        if name not in current:
            raise InputError(
                f"{name_of(model)} has no setting {name!r}. It has: {', '.join(current) or 'none'}."
            )
        annotation, kind = hyperparameter_fields(model)[name][1].type, type(current[name])
        if annotation == Limit:
            continue  # takes several types, which `BKT` checks
        if get_origin(annotation) is Literal:
            valid, wanted = value in get_args(annotation), f"one of {get_args(annotation)}"
        elif kind is int:
            least = min(1, current[name])
            valid, wanted = type(value) is int and value >= least, f"a whole number from {least}"
        else:
            valid = type(value) is kind or (kind, type(value)) == (float, int)
            wanted = {bool: "true or false", float: "a number"}.get(kind, "text")
        if not valid:
            raise InputError(f"The setting {name!r} must be {wanted}, not {value!r}.")
    return replace_hyperparameters(model, settings)


def _parse(value: str) -> Any:
    try:
        return json.loads(value.lower())
    except ValueError:
        return value


def _import_model(name: str) -> Model:
    module, _, attribute = name.partition(":")
    try:
        found = getattr(importlib.import_module(module), attribute)
        model = found() if isinstance(found, type) else found
        hash(model)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"Cannot load the model {name!r}: {error}") from error
    if not is_network(model):
        raise InputError(f"{name!r} is not a model: it needs `init` and `apply`.")
    return model
