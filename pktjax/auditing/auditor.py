"""`audit`: every check, on one model."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from pktjax.auditing.loading import set_up
from pktjax.errors import InputError
from pktjax.probing.attempt_pool import LONGEST, AttemptPool
from pktjax.probing.calling import Caller
from pktjax.probing.checks import CHECKS, MEMORY, OUTCOMES, skipped
from pktjax.probing.edits import TURNS, Editor
from pktjax.probing.judges import Finding, Judge, Random, Repeatable, check_tolerance, rounding_of
from pktjax.probing.verdict import FAILED, PASSED, Audit, leak_from
from pktjax.reading import Data

_READABLE = {"answers": "answer", "code": "code", "problems": "problem"}
_USUAL_CALLS = 16  # of a random model, on the unedited table


def audit(
    model: Any,
    data: Data | None = None,
    *,
    skip: Collection[str] = (),
    longest: int = LONGEST,
    tolerance: float = 0.0,
    seed: int = 0,
) -> Audit:
    """Changes what a prediction may not read, and reports each prediction that moves.

    Args:
        model: A function from a table of attempts to a probability for each row. Or a pktjax
            model, which gets random weights; a fitted model or its folder; or the name of any of
            these, such as "code-dkt+axis=time" or "module:function".
        data: A log whose attempts are sampled in place of invented ones.
        skip: Names of `CHECKS` to leave out.
        longest: The attempts in the longest history. Only a shorter window can be found.
        tolerance: A move in probability to accept, where the audit misjudges rounding.
        seed: Draws the tables, the edits and any weights.

    Raises:
        InputError: If the model fails, or does not return a probability for each row.
    """
    skip = skipped(skip, CHECKS)
    check_tolerance(tolerance)
    function, pool, table, rng = set_up(model, data, longest, seed)
    caller, editor = Caller(function, is_real=pool.is_real), Editor(table, pool, rng)

    judge = judge_for(caller, table, pool, rng, tolerance)
    states, findings = _run_checks(judge, editor, skip)
    if isinstance(judge, Repeatable) and not all(_repeats(judge, x) for x in findings.values()):
        # The model is random, but too rarely for the first calls to have shown it.
        judge = judge_for(caller, table, pool, rng, tolerance, is_random=True)
        states, findings = _run_checks(judge, editor, skip)

    reads = () if MEMORY in findings else _reads(judge, editor)
    if not findings and not reads and isinstance(judge, Repeatable):
        _refuse_a_cache(judge, editor)
    leaks = {name: leak_from(name, finding) for name, finding in findings.items()}
    return Audit(states, leaks, caller.calls, reads, isinstance(judge, Random))


def judge_for(
    caller: Caller,
    table: pd.DataFrame,
    pool: AttemptPool,
    rng: np.random.Generator,
    tolerance: float,
    *,
    is_random: bool = False,
) -> Judge:
    usual = [caller(table) for _ in range(3)]
    if np.any(np.abs(usual[0] - 0.5) > 0.5 + 1e-3):
        raise InputError(
            f"The model must return probabilities, but its values run from {usual[0].min():.3g} "
            f"to {usual[0].max():.3g}. If they are logits, take their sigmoid."
        )
    rounding = rounding_of(usual[0], tolerance)
    if is_random or np.ptp(usual, axis=0).max() > rounding.fine:
        usual += [caller(table) for _ in range(_USUAL_CALLS - len(usual))]
        return Random(caller, np.array(usual), rounding, pool, rng)
    return Repeatable(caller, np.array(usual[:1]), rounding, pool, rng)


def _run_checks(
    judge: Judge, editor: Editor, skip: Collection[str]
) -> tuple[dict[str, str], dict[str, Finding]]:
    states, findings = {}, dict[str, Finding]()
    for name, check in CHECKS.items():
        if name in skip or MEMORY in findings:
            states[name] = "skipped" if name in skip else "not run, as calls affect each other"
            continue
        probes = (check.probe(editor, turn) for turn in range(TURNS))
        usable = [probe for probe in probes if probe.is_usable]
        states[name] = PASSED if usable else "not run, as the data has no other value to try"
        if finding := judge.find(usable, within_student=check.within_student):
            states[name], findings[name] = FAILED, finding
    return states, findings


def _repeats(judge: Judge, finding: Finding) -> bool:
    probe = finding.probe
    again = [judge.caller.observe(probe, x)[0] for x in (probe.before, probe.after) * 2]
    slack = judge.rounding.fine
    is_same = np.allclose(again, finding[1:] * 2, rtol=0, atol=slack)
    return is_same and abs(finding.after - finding.before) > slack


def _reads(judge: Judge, editor: Editor) -> tuple[str, ...]:
    return tuple(
        name
        for name, field in _READABLE.items()
        if judge.notices(editor.change(editor.half(), editor.open, [field]))
    )


def _refuse_a_cache(judge: Judge, editor: Editor) -> None:
    """Tells a model that ignores its input from one that answers from a cache."""

    def as_new(table: pd.DataFrame, mark: int) -> np.ndarray:
        renamed = table.assign(student=table["student"] + "+" * mark)
        return judge.caller(renamed.iloc[:-mark])[: len(table) - 2]

    edited = editor.change(editor.half(), editor.open, [*OUTCOMES, "problem"]).after
    usual = judge.usual[0, :-2]
    same, other = (np.allclose(as_new(*x), usual) for x in ((editor.table, 1), (edited, 2)))
    if same and not other:
        raise InputError(
            "The model gives its first predictions again whatever the table now holds, so no "
            "audit can see what it reads. Turn its cache off."
        )
