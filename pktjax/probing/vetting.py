"""What `compare` asks of a model of the user's own: an audit first, and a check once trained."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pktjax.errors import InputError
from pktjax.estimators.ensemble import Ensemble
from pktjax.estimators.fitted import Fitted, predict_rows
from pktjax.estimators.grid import Grid
from pktjax.estimators.hyperparameters import is_built_in
from pktjax.estimators.interface import Estimator
from pktjax.estimators.registry import built_in_name
from pktjax.features.building import Features
from pktjax.models.contract import hyperparameters_of
from pktjax.probing.attempt_pool import donors, extras_of
from pktjax.probing.calling import running_users_code
from pktjax.probing.estimators import Inputs, auditable, pool_for
from pktjax.probing.rounds import run_rounds
from pktjax.probing.verdict import Audit
from pktjax.reading import Log

LEAKS, UNAUDITED = "leaks", "unaudited"  # marks among a result's flaws
_LENGTHS = (20, np.inf, 9, 12)
_GROSS = 0.02  # a move in probability that not even half precision explains
_RARELY = 0.02  # the share of predictions that rounding may tip over a tree's threshold


def vet(
    log: Log,
    data: Features,
    trains: np.ndarray,
    say: Callable[[str], None],
    name: str,
    candidates: Sequence[Estimator],
    *,
    audit: bool,
    allow_leaks: bool,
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
                raise refusal(found)
            say(found)
            return [LEAKS]
        if result.is_inconclusive:
            say(f"{name} predicts at random, so its audit could not rule out a small leak.")
    return []


def refusal(found: str) -> InputError:
    return InputError(
        f"{found} To measure it anyway, give --allow-leaks (allow_leaks=True in Python), which "
        "marks its results."
    )


def is_own(estimator: Estimator) -> bool:
    parts = estimator.parts.values()
    return not (is_built_in(estimator) and built_in_name(estimator)) or any(map(is_own, parts))


def trained_leak(fitted: Fitted, data: Features, made: pd.DataFrame) -> str | None:
    """Repeats the predictions `made` with each history cut short, and its last outcomes changed.

    The audit fits to a few hundred rows, where a regularised model may not yet use its leak.
    """
    data, rng = data.where(data.table["student"].isin(made["student"])), np.random.default_rng(0)
    table, last = data.table, made.sample(frac=1, random_state=rng).drop_duplicates("student")
    cut = table["student"].map(table.loc[last.index].set_index("student")["moment"])
    if table["correct"].nunique() > 1:
        opposite = donors(table, table["correct"].to_numpy() == 0, rng)
        data = data.with_outcomes_of(np.where(table["moment"] >= cut, opposite, range(len(table))))

    def again() -> pd.Series:
        try:
            return predict_rows(fitted, data.where(table["moment"] <= cut))["p_correct"][last.index]
        except InputError:  # as from features that need every problem to be there
            return predict_rows(fitted, data, table.index.isin(made.index))["p_correct"][last.index]

    after = again()
    moves = (after - last["p_correct"]).abs()
    if (moved := (moves > _GROSS).sum()) <= max(1, _RARELY * len(last)):
        return None
    if not after.equals(again()):
        return None  # of a random model, the audit has said all that can be
    return (
        f"leaks, once trained. For {moved:,} of {len(last):,} students, a prediction moved, by up "
        f"to {moves.max():.2g}, when its own outcomes changed and later attempts were removed."
    )


def _own_parts(estimator: Estimator) -> Iterator[Estimator]:
    if type(estimator) is Ensemble:
        for member in estimator.members:
            for candidate in Grid().candidates(member, estimator.search):
                yield from _own_parts(candidate)
    elif is_own(estimator) and not (estimator.is_causal and is_built_in(estimator)):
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
