"""Assertions for a user's own test suite."""

from typing import Any

import numpy as np

from pktjax.auditing.auditor import audit, judge_for
from pktjax.probing.calling import Caller, Function
from pktjax.probing.checks import CHECKS, Case
from pktjax.probing.verdict import leak_from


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
