"""The quick audit that `compare` gives a model of the user's own, before it trains it."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from pktjax.errors import InputError
from pktjax.estimators.ensemble import Ensemble
from pktjax.estimators.grid import Grid
from pktjax.estimators.interface import Estimator
from pktjax.estimators.registry import MODELS, built_in_name
from pktjax.features.building import Features
from pktjax.models.contract import hyperparameters_of
from pktjax.probing.attempt_pool import extras_of
from pktjax.probing.calling import running_users_code
from pktjax.probing.estimators import Inputs, auditable, pool_for
from pktjax.probing.rounds import run_rounds
from pktjax.probing.verdict import Audit
from pktjax.reading import Log

LEAKS, UNAUDITED = "leaks", "unaudited"  # marks among a result's flaws
_LENGTHS = (20, np.inf, 9, 12)


def vet(
    log: Log,
    data: Features,
    trains: np.ndarray,
    say: Callable[[str], None],
    audit: bool,
    allow_leaks: bool,
    name: str,
    candidates: Sequence[Estimator],
) -> list[str]:
    """The marks that the model's results must carry. Only the rows where `trains` are read.

    Raises:
        InputError: If it leaks and that is not allowed, or if it cannot be audited.
    """
    own = _distinct(candidates)
    if own and not audit:
        return [UNAUDITED]
    if len(own) > 1:
        say(f"{name} is audited in each of its {len(own)} forms.")
    for estimator in own:
        try:
            result = _audit(estimator, log, data.where(trains))
        except InputError as error:
            raise InputError(
                f"{name} could not be audited. {error} --no-audit (audit=False in Python) "
                "compares it anyway, and marks its results."
            ) from error
        if result.leaks:
            values = ", ".join(f"{k}={x}" for k, x in hyperparameters_of(estimator.model).items())
            form = f" with {values}" * bool(len(own) > 1 and values)
            found = f"{name} leaks{form}. {' '.join(result.diagnosis())}"
            if not (allow_leaks or estimator.flaws):  # one that declares a flaw is meant to have it
                raise InputError(
                    f"{found} To measure it anyway, give --allow-leaks (allow_leaks=True in "
                    "Python), which marks its results."
                )
            say(found)
            return [LEAKS]
        if result.is_inconclusive:
            say(f"{name} predicts at random, so its audit could not rule out a small leak.")
    return []


def _own_parts(estimator: Estimator) -> Iterator[Estimator]:
    is_ours = any(type(estimator) is type(x) for x in MODELS.values())
    if is_ours and isinstance(estimator, Ensemble):
        for member in estimator.members:
            for candidate in Grid().candidates(member, estimator.search):
                yield from _own_parts(candidate)
    elif not (estimator.is_causal or (is_ours and built_in_name(estimator))):
        yield estimator


def _distinct(candidates: Sequence[Estimator]) -> list[Estimator]:
    """Any field can decide what a model reads, as a kernel's size does. Its training cannot."""
    kinds: dict[Any, Estimator] = {}
    for candidate in candidates:
        for place, part in enumerate(_own_parts(candidate)):
            kinds.setdefault((place, *hyperparameters_of(part.model).items()), part)
    return [*kinds.values()]


def _audit(estimator: Estimator, log: Log, training: Features) -> Audit:
    """The model gets attempts of `training`, and no column that the log lacks."""
    rng, attempts = np.random.default_rng(0), training.table[log.attempts.columns]
    pool = pool_for(estimator, dataclasses.replace(log, attempts=attempts), rng)
    table = pool.table(rng, sizes=_LENGTHS)
    absent = [name for name in table.columns if name not in attempts]
    width = None if training.vectors is None else training.vectors.shape[1]
    inputs = Inputs(dataclasses.replace(training.settings, vectors_origin=None), width, absent)
    with running_users_code("It failed on the audit's table", quote=False):
        model = auditable(estimator, table, 0, inputs)
    model.never_given = [*absent, *["extras"] * ({*extras_of(table)} <= {*absent})]
    return run_rounds(model, table, pool, rng)
