"""From whatever names or is a model, to a function of a table and the attempts to give it."""

import importlib
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pktjax.auditing.pykt import from_pykt
from pktjax.errors import InputError, check_whole
from pktjax.probing.attempt_pool import LONGEST, AttemptPool, invent, random_from, sample
from pktjax.probing.calling import Function, running_users_code
from pktjax.probing.rounds import Auditable
from pktjax.reading import Data


class Setting(NamedTuple):
    model: Auditable
    pool: AttemptPool
    table: pd.DataFrame
    rng: np.random.Generator


def as_function(model: Any, data: Data | None = None, *, seed: int = 0) -> Function:
    """Any model that `audit` takes, as a function from a table of N attempts to [N] probabilities.

    A network is compiled once, for many tests.
    """
    model = set_up(model, data, LONGEST, seed).model
    return Auditable(model, knows_ties=model.knows_ties)


def set_up(model: Any, data: Data | None, longest: int, seed: int) -> Setting:
    check_whole("The length of the longest history", longest, 4)
    rng, function = random_from(seed), plain_function(model)
    if function is not None:
        pool = invent(rng) if data is None else sample(data, rng)
        model = function if isinstance(function, Auditable) else Auditable(function)
        return Setting(model, pool, pool.table(rng, longest), rng)

    from pktjax.probing import estimators  # and with it JAX

    with running_users_code("The model could not be set up", quote=data is None):
        model = estimators.open_model(model)
        pool = estimators.pool_for(model, data, rng)
        table = pool.table(rng, longest)
        return Setting(estimators.auditable(model, table, seed), pool, table, rng)


def plain_function(model: Any) -> Function | None:
    """The function that `model` is or names, or None if it is one of pktjax's kinds of model."""
    if isinstance(model, str | os.PathLike):
        module, _, name = os.fspath(model).partition("+")[0].partition(":")
        if not name or Path(model).is_dir():
            return None
        with running_users_code(f"Cannot load {os.fspath(model)!r}"):
            found = getattr(importlib.import_module(module), name)
        if not _is_function(found):
            return None
        if "+" in os.fspath(model):
            raise InputError(f"{module}:{name} is a function, so it has no settings to add with +.")
        model = found
    if hasattr(model, "model_name") and hasattr(model, "named_parameters"):
        return from_pykt(model)
    return model if _is_function(model) else None


def _is_function(model: Any) -> bool:
    # A network may be callable too. Asking `is_network` would import JAX.
    is_network = hasattr(model, "init") and hasattr(model, "apply")
    return callable(model) and not (
        is_network or hasattr(model, "get_params") or hasattr(model, "fit_jobs")
    )
