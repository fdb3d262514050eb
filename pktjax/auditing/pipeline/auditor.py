"""`audit_pipeline`: every check, on one pipeline."""

import dataclasses
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd

from pktjax.auditing.pipeline.calling import Caller, before_the_split, pipeline_of
from pktjax.auditing.pipeline.checks import CHECKS, COIN_FLIP, PIPELINE_CHECKS, Run
from pktjax.auditing.pipeline.coin_flip import FALSE_ALARM, CoinFlip, flip_coins, flipped
from pktjax.auditing.pipeline.course import course_of, invent_course
from pktjax.errors import InputError, check_from_zero
from pktjax.probing.attempt_pool import random_from
from pktjax.probing.checks import skipped
from pktjax.probing.judges import rounding_of
from pktjax.probing.verdict import FAILED, PASSED, Leak, Report, leak_in, moved
from pktjax.progress import Progress
from pktjax.reading import Data, Log, inspect, read_log
from pktjax.reading.repeats import originals


@dataclasses.dataclass(frozen=True)
class PipelineAudit(Report):
    """What `audit_pipeline` found, with `causal`, `checks` and `leaks` as in `Audit`."""

    hazards: tuple[str, ...]  # of the log, if one was given
    coin_flip_auc: float | None

    def paragraphs(self) -> list[str]:
        texts = [*map(str, self.leaks.values())]
        if self.checks[COIN_FLIP] == PASSED:
            texts.append(f"On coin flips the AUC is {self.coin_flip_auc:.3f}, as chance allows.")
        if self.hazards:
            texts.append(
                "Hazards, which are no failure in themselves. Of the log's rows, "
                f"{'; '.join(self.hazards)}."
            )
        return [*texts, self.verdict("pipeline")]


def audit_pipeline(
    pipeline: Any,
    data: Data | None = None,
    *,
    flaws: str | Iterable[str] = (),
    protocol: str = "holdout",
    skip: Collection[str] = (),
    tolerance: float = 0.0,
    seed: int = 0,
    progress: Progress | None = None,
) -> PipelineAudit:
    """Runs a whole pipeline up to 17 times, on tables that differ in what it may not read.

    Args:
        pipeline: A function from a table of attempts to its test rows, with `row` and `p_correct`,
            or "module:function". A model, or its name, stands for `compare` with a cheap grid.
        data: A log, whose largest assignment replaces the invented course.
        flaws, protocol: For `compare`. A function's split by time is recognised by itself.
        skip: Names of `PIPELINE_CHECKS` to leave out.
        tolerance: A move in probability to accept, where training does not repeat itself exactly.
        seed: Draws the course, the edits and the coins.

    Raises:
        InputError: If the pipeline fails, is random, ignores its table or holds nothing out.
    """
    skip, rng, progress = skipped(skip, PIPELINE_CHECKS), random_from(seed), progress or Progress()
    check_from_zero("The tolerance", tolerance, below=1)
    # Whether copies mislead the pipeline is one of the audit's questions.
    log = data if data is None or isinstance(data, Log) else read_log(data, repeats="keep")
    if log and log.flaws:
        raise InputError(
            f"--{log.flaws[0]} is for the pipeline to choose. For pktjax's own, give "
            f"--flaw {log.flaws[0]}."
        )
    caller = Caller(pipeline_of(pipeline, flaws, protocol), is_real=log is not None)
    table = course_of(log) if log else invent_course(rng)
    usual, on_noise = Run(table, caller(table), rng), caller(flipped(table, rng))
    slack = rounding_of(usual.predictions.to_numpy(), tolerance).coarse
    if _distance(usual.predictions, on_noise) == 0:
        raise InputError(
            "The pipeline's predictions stay the same when every answer changes, so no audit can "
            "see what it reads. It must train on the table that it is given, with no cache."
        )
    if CHECKS.keys() - skip and _distance(usual.predictions, caller(table)) > slack / 2:
        raise InputError(
            "The pipeline's predictions differ between two runs on one table. Fix its seeds, or "
            "give a tolerance of over twice the difference."
        )

    states, leaks, coins = dict.fromkeys(PIPELINE_CHECKS, "skipped"), dict[str, Leak](), None
    for name in (x for x in PIPELINE_CHECKS if x not in skip):
        outcome: Leak | str
        if name == COIN_FLIP:
            coins = flip_coins(caller, table, on_noise, rng)
            outcome = PASSED if coins.passed else _beats_coins(table, coins)
        elif failed := [x for x in CHECKS[name].needs if x in leaks]:
            outcome = f"not run, as {failed[0]} failed"
        else:
            outcome = _run_check(name, caller, usual, slack, rng)
        if isinstance(outcome, Leak):
            leaks[name], outcome = outcome, FAILED
        states[name] = outcome
        progress.note(f"After {caller.calls} runs, {name}: {outcome}.")
    hazards = tuple(hazards_of(log)) if log else ()
    return PipelineAudit(states, leaks, caller.calls, hazards, coins.auc if coins else None)


def _run_check(
    name: str, caller: Caller, usual: Run, slack: float, rng: np.random.Generator
) -> Leak | str:
    """A leak, or the check's state."""
    check = CHECKS[name]
    table = check.stored(usual.table)
    run = usual if table.equals(usual.table) else Run(table, caller(table), rng)
    if not (probe := check.probe(run)).is_usable:
        return check.if_nothing_to_edit
    before, after = run.predictions, caller(probe.after)
    if set(table["student"][before.index]) != set(table["student"][after.index]):
        return "not run, as its edit changed who is tested"
    if before_the_split(probe.after, after).sum() != run.is_past.sum():
        return "not run, as its edit moved the time of the split"
    moves = (after - before)[probe.watched].abs().dropna()
    if moves.empty:
        return "not run, as its edit changed which rows are predicted"
    if moves.max() <= slack:
        return PASSED
    row = int(moves.index.to_numpy()[moves.argmax()])
    story = (
        f"The prediction for row {row} {moved(before[row], after[row])} when {check.edit}. "
        f"Of {len(moves):,} such predictions, {(moves > slack).sum():,} moved."
    )
    return leak_in(probe.watching(row), name, check.reads, story, (before[row], after[row]))


def _beats_coins(table: pd.DataFrame, coins: CoinFlip) -> Leak:
    story = (
        f"With answers drawn by a coin, its AUC is {coins.auc:.3f} over {coins.predictions:,} "
        f"predictions. Chance alone fails at most 1 audit in {1 / FALSE_ALARM:,.0f}."
    )
    return Leak(COIN_FLIP, "the answer that it is scored on", story, table, coins.table)


def _distance(first: pd.Series, second: pd.Series) -> float:
    """The largest move, or 1 if other rows are predicted."""
    return float((first - second).abs().fillna(1).max())


def hazards_of(log: Log) -> list[str]:
    shapes = inspect(log).assignments
    merged = sum(count for why, count in log.set_aside.items() if why.startswith("merged"))
    counts = {
        "are listed after a later attempt by the same student": shapes["out_of_order"].sum(),
        "tie with another in time and order": shapes["tied"].sum(),
        "repeat an answer under its event id": merged,
        "seem to repeat an answer with no event id": np.sum(originals(log.attempts) >= 0),
    }
    return [
        f"{count:,} ({count / (len(log.attempts) + merged):.1%}) {what}"
        for what, count in counts.items()
        if count
    ]
