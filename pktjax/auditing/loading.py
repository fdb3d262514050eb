"""From whatever names or is a model, to a function of a table and the attempts to give it."""

import importlib
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pktjax.errors import InputError
from pktjax.probing.attempt_pool import LONGEST, AttemptPool, invent, random_from, sample
from pktjax.probing.calling import Function, running_users_code
from pktjax.reading import Data


class Setting(NamedTuple):
    function: Function
    pool: AttemptPool
    table: pd.DataFrame
    rng: np.random.Generator


def as_function(model: Any, data: Data | None = None, *, seed: int = 0) -> Function:
    """Any model that `audit` takes, as a function from a table of N attempts to [N] probabilities.

    A network is compiled once, for many tests.
    """
    return set_up(model, data, LONGEST, seed).function


def set_up(model: Any, data: Data | None, longest: int, seed: int) -> Setting:
    if longest < 4:
        raise InputError(f"The longest history needs at least 4 attempts, not {longest}.")
    rng, function = random_from(seed), plain_function(model)
    if function is not None:
        pool = invent(rng) if data is None else sample(data, rng)
        return Setting(function, pool, pool.table(rng, longest), rng)

    from pktjax.probing import estimators as models  # and with it JAX

    with running_users_code("The model could not be set up", quote=data is None):
        model = models.open_model(model)
        pool = models.pool_for(model, data, rng)
        table = pool.table(rng, longest)
        return Setting(models.function_of(model, table, seed), pool, table, rng)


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
    return model if _is_function(model) else None


def _is_function(model: Any) -> bool:
    # A network may be callable too. Asking `is_network` would import JAX.
    is_network = hasattr(model, "init") and hasattr(model, "apply")
    return callable(model) and not (
        is_network or hasattr(model, "get_params") or hasattr(model, "fit_jobs")
    )
