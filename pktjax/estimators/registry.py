"""Any model as an estimator: a name such as `code-dkt+w0`, `module:name`, or an object."""

import dataclasses
import importlib
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from pktjax import models
from pktjax.bkt import BKT
from pktjax.errors import InputError, refusing
from pktjax.estimators.best import Best
from pktjax.estimators.bkt.estimator import BKTEstimator
from pktjax.estimators.boosted import Boosted
from pktjax.estimators.ensemble import Ensemble
from pktjax.estimators.interface import Estimator
from pktjax.estimators.irt import IRT
from pktjax.estimators.network import Network
from pktjax.estimators.regression import DAS3H, PFA, BestLR, ItemMean
from pktjax.estimators.tabular import Tabular
from pktjax.models.contract import is_network, name_of, unwrapped

AnyModel = Any  # a name, a network, `BKT`, a scikit-learn classifier or an `Estimator`

MODELS: dict[str, Estimator] = {
    "dkt": Network(models.DKT()),
    "code-dkt": Network(models.CodeDKT(axis="paths")),
    "eckt": Network(models.ECKT(axis="paths")),
    "eckt-code": Network(models.ECKTCode(axis="paths")),
    "dkt-plus": Network(models.DKTPlus()),
    "dkvmn": Network(models.per_sequence(models.DKVMN())),
    "sakt": Network(models.per_sequence(models.SAKT())),
    "akt": Network(models.per_sequence(models.AKT())),
    "rekt": Network(models.per_sequence(models.ReKT())),
    "qikt": Network(models.QIKT()),
    "simplekt": Network(models.SimpleKT()),
    "evidence-kt": Network(models.EvidenceKT()),
    "best": Best(),
    "boosted": Boosted(),
    "bkt": BKTEstimator(BKT()),
    "item-mean": ItemMean(),
    "pfa": PFA(),
    "best-lr": BestLR(),
    "das3h": DAS3H(),
    "irt": IRT(),
}


class Variant(NamedTuple):
    name: str
    estimator: Estimator
    pinned: frozenset[str] = frozenset()  # hyperparameters that it fixes, so a grid leaves them

    def leaves_free(self, name: str) -> bool:
        """What it fixes for a whole ensemble, it fixes for each member."""
        return not {name, name.rpartition(".")[2]} & self.pinned

    def fixing(self, **values: Any) -> "Variant":
        return Variant(self.name, self.estimator.replace(**values), self.pinned.union(values))


def estimator_of(model: object) -> Estimator:
    """The one place that tells the kinds of model apart."""
    if isinstance(model, Estimator) or is_network(model):
        advice = "must be a frozen dataclass, with tuples in place of lists"
        with refusing(name_of(model), advice, TypeError):
            hash(model)
    if isinstance(model, Estimator):
        if vars(model) and not dataclasses.is_dataclass(model):
            raise InputError(f"{model.name} must be a frozen dataclass, to keep its fields.")
        return model
    if isinstance(model, BKT):
        return BKTEstimator(model)
    if isinstance(model, type):
        raise InputError(f"Give a model, as in {model.__name__}(), and not its class.")
    if is_network(model):
        return Network(model)  # type: ignore[arg-type]
    if hasattr(model, "get_params"):
        return Tabular(model)
    raise InputError(
        f"A {type(model).__name__} is not a model. Give a network with `init` and `apply`, a "
        "scikit-learn classifier, or a subclass of pktjax.Estimator."
    )


def variant_of(model: AnyModel) -> Variant:
    """For an object, the name spells out and pins what differs from the defaults.

    A dictionary with one entry gives its model another name.
    """
    if isinstance(model, Variant):
        return model
    if isinstance(model, Mapping) and len(model) == 1:
        return next(variant_of(x)._replace(name=str(name)) for name, x in model.items())
    if isinstance(model, str):
        return _variant_named(model)
    estimator = estimator_of(model)
    base, changed = built_in_name(estimator), _changed(estimator)
    options = (name if x is True else f"{name}={x}" for name, x in changed.items())
    return Variant("+".join([base or estimator.name, *options]), estimator).fixing(**changed)


def built_in_name(estimator: Estimator) -> str | None:
    if not all(map(built_in_name, estimator.parts.values())):
        return None
    kind = type(unwrapped(estimator.model))
    return next((name for name, x in MODELS.items() if type(unwrapped(x.model)) is kind), None)


def _changed(estimator: Estimator) -> dict[str, Any]:
    usual = MODELS[base].changed() if (base := built_in_name(estimator)) else {}
    return {name: x for name, x in estimator.changed().items() if (name, x) not in usual.items()}


def _variant_named(name: str) -> Variant:
    base, *options = (part.strip() for part in name.split("+"))
    if ":" not in base and base.lower() not in MODELS:
        raise InputError(
            f"There is no model {base!r}. Choose from {', '.join(MODELS)}, or give your own as "
            "module:name."
        )
    values = {}
    for option in options:
        setting, has_value, value = option.partition("=")
        values[setting] = _parse(value) if has_value else True
    base = base if ":" in base else base.lower()
    estimator = _imported(base) if ":" in base else MODELS[base]
    variant = Variant("+".join([base, *options]), estimator, frozenset(_changed(estimator)))
    return variant.fixing(**values)


def _parse(value: str) -> Any:
    try:
        return None if value == "None" else json.loads(value.lower())
    except ValueError:
        return value


def _imported(name: str) -> Estimator:
    module, _, attribute = name.partition(":")
    try:
        found = getattr(importlib.import_module(module), attribute)
        return estimator_of(found() if isinstance(found, type) else found)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"Cannot load the model {name!r}: {error}") from error


MODELS["ensemble"] = Ensemble()  # last, as it looks its members up
