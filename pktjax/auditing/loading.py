"""From whatever names or is a model, to a function of a table and the attempts to give it."""

import importlib
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pktjax.auditing.material import LONGEST, Material, invent, sample
from pktjax.auditing.options import random_from
from pktjax.auditing.subject import Function, running_users_code
from pktjax.errors import InputError
from pktjax.reading import Data


class Setting(NamedTuple):
    function: Function
    material: Material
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
        material = invent(rng) if data is None else sample(data, rng)
        return Setting(function, material, material.table(rng, longest), rng)

    from pktjax.auditing import models  # and with it JAX

    with running_users_code("The model could not be set up", quote=data is None):
        model = models.open_model(model)
        material = models.material_for(model, data, rng)
        table = material.table(rng, longest)
        return Setting(models.function_of(model, table, seed), material, table, rng)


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
