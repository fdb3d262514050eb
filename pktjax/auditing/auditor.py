"""`audit`: every check, on one model. And the same as assertions, for a user's own tests."""

import dataclasses
from collections.abc import Collection
from typing import Any

import numpy as np

from pktjax.auditing.loading import set_up
from pktjax.auditing.severity import severity_of
from pktjax.errors import check_from_zero
from pktjax.probing.attempt_pool import LONGEST
from pktjax.probing.calling import Caller, Function
from pktjax.probing.checks import CHECKS, Case, skipped
from pktjax.probing.judges import judge_for
from pktjax.probing.rounds import run_rounds
from pktjax.probing.verdict import Audit, leak_from
from pktjax.reading import Data


def audit(
    model: Any,
    data: Data | None = None,
    *,
    train_mode: bool = False,
    severity: bool = False,
    skip: Collection[str] = (),
    longest: int = LONGEST,
    tolerance: float = 0.0,
    seed: int = 0,
) -> Audit:
    """Changes what a prediction may not read, and reports each prediction that moves.

    Args:
        model: A function from a table of attempts to a probability for each row, as `from_pykt`
            and `from_padded` make. Or a pktjax model, which gets random weights; a fitted model
            or its folder; or the name of any of these, such as "dkt" or "module:function".
        data: A log whose attempts are sampled in place of invented ones.
        train_mode: Also audits the model as it runs in training.
        severity: Trains copies of the model on coin flips, to see what AUC a leak can buy.
        skip: Names of `CHECKS` to leave out.
        longest: The attempts in the longest history. Only a shorter window can be found.
        tolerance: A move in probability to accept, where the audit misjudges rounding.
        seed: Draws the tables, the edits and any weights.

    Raises:
        InputError: If the model fails, or does not return a probability for each row.

    Example:
        >>> report = pktjax.audit(lambda table: 0.2 + 0.6 * table["correct"])
        >>> report.causal, "own-answer" in report.leaks
        (False, True)
    """
    skip = skipped(skip, CHECKS)
    check_from_zero("The tolerance", tolerance, below=1)
    model, pool, table, rng = set_up(model, data, longest, seed)
    result = run_rounds(
        model, table, pool, rng, skip=skip, tolerance=tolerance, train_mode=train_mode
    )
    if severity:
        return dataclasses.replace(result, severity=severity_of(model, pool, seed, train_mode))
    return result


def assert_causal(model: Any, *arguments: Any, **options: Any) -> None:
    """Takes `audit`'s arguments. Fails on a leak, and on a model that ignores its input."""
    __tracebackhide__ = True
    result = audit(model, *arguments, **options)
    if result.leaks or result.is_empty:
        raise AssertionError(str(result))


def assert_ignores(function: Function, case: Case, *, tolerance: float = 0.0) -> None:
    """Fails if one case from `strategies.cases` shows a leak."""
    __tracebackhide__ = True
    caller, rng = Caller(function, is_real=case.pool.is_real), np.random.default_rng(0)
    judge = judge_for(caller, case.probe.before, case.pool, rng, tolerance)
    if finding := judge.find([case.probe], within_student=CHECKS[case.check].within_student):
        raise AssertionError(str(leak_from(case.check, finding)))
