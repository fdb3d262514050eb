"""The causal history features that classifiers and `best` are given.

A row has the ease of what it attempts, and summaries of how its student's strictly earlier attempts
went against their eases: over all of them, on its skills, on its problem and in its situation.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from pktjax.features.attempts import COLUMN, KNOWN, Evidence, named
from pktjax.features.building import Features
from pktjax.features.earlier import Earlier
from pktjax.features.shares import (
    Shares,
    count_shares,
    eases_of,
    from_other_students,
    keys_of,
    look_up,
    stems_and_numbers,
    tallies_of,
)
from pktjax.features.windows import windows_of

_RATES = {  # of the moving averages
    "all": (0.3, 0.6, 0.8, 0.9, 0.96, 0.99),
    "skill": (0.3, 0.6, 0.8, 0.93),
    "problem": (0.6,),
    "assignment": (),
    "situation": (0.8,),
}


class Windows(NamedTuple):
    """[M] Attempts as `windows_of` lays them out, which repeats some under a cap on context."""

    data: Features
    history: np.ndarray
    scored: np.ndarray

    @classmethod
    def of(cls, data: Features) -> "Windows":
        table, history, scored = windows_of(data.table, data.settings.context)
        return cls(data._replace(table=table), history, scored)

    def where(self, keep: np.ndarray) -> "Windows":
        return Windows(self.data.where(keep), self.history[keep], self.scored[keep])


def history_features(windows: Windows, shares: Shares | None = None) -> tuple[pd.DataFrame, Shares]:
    """[M, D] Each row reads `shares`, and otherwise only its strictly earlier rows.

    Without `shares`, these are training rows: the shares are counted here, and a row is given those
    of other students.
    """
    data, history, scored = windows
    table, inputs = data.table, data.inputs_of(np.arange(len(scored)))
    evidence = inputs.pop("evidence")
    keys = keys_of(table, history, evidence.verdicts)
    if shares is None:
        tallies = tallies_of(table, history, scored)
        shares = count_shares(keys, tallies)
        eases = eases_of(from_other_students(keys, tallies, table["student"]))
    else:
        eases = eases_of(look_up(shares, keys))
    known = {name: inputs.pop(COLUMN + name) for name in named(KNOWN, data.needs)}
    outcomes = _outcomes(windows, evidence) | {name: inputs[name] for name in sorted(inputs)}
    columns = _moves(table, history) | eases | _summaries(table, history, eases, outcomes)
    columns |= {KNOWN + name: x for name, x in known.items()}
    return pd.DataFrame(columns, dtype=np.float32), shares


def _moves(table: pd.DataFrame, history: np.ndarray) -> dict[str, np.ndarray]:
    """How the student came to this problem, and how they usually move and fare."""
    earlier, correct = Earlier(table, None, history), table["correct"].to_numpy()
    situation = Earlier(table, "problem", history).latest(correct, default=2)
    stem, number = stems_and_numbers(table["problem"])
    last = earlier.latest(np.arange(len(table)), default=-1).astype(int)
    is_alike, jump = (last >= 0) & (stem == stem[last]), number - number[last]
    # `BestKT` finds the situation in the first two.
    columns = {"after_failure": situation == 0, "after_pass": situation == 1}
    moves = {"stay": jump == 0, "next": jump == 1, "skip": jump > 1, "back": jump < 0}
    columns |= {f"move_{name}": x & is_alike for name, x in moves.items()}
    columns["move_away"] = ~is_alike
    for name in ("move_stay", "move_next"):
        columns[f"recent_{name}"] = 0.3 * earlier.faded(columns[name], 0.7)
    for before, after in itertools.product(range(3), range(2)):
        happened = (situation == before) & (correct == after)
        columns[f"recent_{before}_then_{after}"] = 0.2 * earlier.faded(happened, 0.8)
    return columns


def _summaries(
    table: pd.DataFrame, history: np.ndarray, eases: dict[str, Any], outcomes: dict[str, Any]
) -> dict[str, np.ndarray]:
    correct, ones = table["correct"].to_numpy(float), np.ones(len(table))
    own_ease = (eases["problem_adjusted_ease"] + eases["problem_in_family_adjusted_ease"]) / 2
    expected = expit(eases["skill_ease"] + own_ease - eases["skill_adjusted_ease"])
    groups = {by: Earlier(table, by, history) for by in ("skill", "problem", "assignment")}
    groups["all"] = Earlier(table, None, history)
    table = table.assign(situation=groups["problem"].latest(correct, default=2))
    groups["situation"] = Earlier(table, "situation", history)
    step = groups["all"].count()
    columns: dict[str, np.ndarray] = {}
    for by, earlier in groups.items():
        residual = correct - (expit(eases["retry_ease"]) if by == "situation" else expected)
        count, passes = earlier.count(), earlier.total(correct)
        own = {"tries": np.log1p(count), "passes": np.log1p(passes)}
        own["failures"] = np.log1p((count - passes).clip(min=0))
        own["answers"] = earlier.faded(2 * correct - 1, 0.5)  # the latest ones, as binary digits
        own["mean"] = earlier.total(residual) / (count + 4)
        for rate in _RATES[by]:
            own[f"mean_{rate}"] = earlier.faded(residual, rate) / (earlier.faded(ones, rate) + 1)
        own["is_first"] = count == 0
        if by not in ("assignment", "situation"):
            own |= {f"back_{back}": earlier.latest(residual, back) for back in (1, 2, 3)}
            own["first"] = earlier.first(residual)
            for name, values in outcomes.items():
                own[f"last_{name}"] = last = earlier.latest(values)
                own[f"change_{name}"] = (last - earlier.latest(values, 2)) * (count > 1)
                own[f"mean_{name}"] = earlier.total(values) / count.clip(min=1)
        if by in ("skill", "problem"):
            since = np.where(count > 0, step - earlier.latest(step), 0)
            own["since"], own["is_next"] = np.log1p(since), since == 1
        columns |= {f"{by}_history_{name}": x.astype("f4") for name, x in own.items()}
    return columns


def _outcomes(windows: Windows, evidence: Evidence) -> dict[str, np.ndarray]:
    """[M] each. How an attempt went, by the evidence that the training log had."""
    table, had = windows.data.table, set(windows.data.settings.evidence or ())
    outcomes, rows = {}, np.arange(len(table))

    def last_row(by: str | None) -> np.ndarray:
        """The latest earlier row, or the row itself if there is none."""
        last = Earlier(table, by, windows.history).latest(rows, default=-1).astype(int)
        return np.where(last < 0, rows, last)

    if had & {"score", "tests"}:
        outcomes["score"] = evidence.score
    if had & {"compile_error", "tests"}:
        outcomes["compile_error"] = evidence.compile_error
    if "tests" in had:
        last = last_row("problem")
        outcomes |= {"layout_errors": evidence.layout_errors, "crashes": evidence.crashes}
        is_same = (last != rows) & (evidence.verdicts == evidence.verdicts[last])
        outcomes["same_failure"] = is_same & (table["correct"].to_numpy() == 0)
    if "code" in had:
        lines = evidence.lines.astype(np.int16)
        outcomes["lines"] = np.log1p(lines.sum(axis=1))
        outcomes["edit"] = np.log1p(np.abs(lines - lines[last_row("problem")]).sum(axis=1))
    if "time" in had:
        outcomes["pause"] = np.log1p((evidence.seconds - evidence.seconds[last_row(None)]).clip(0))
    return outcomes
