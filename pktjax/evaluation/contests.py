"""The routine behind `compare` and `cross_validate`: split, audit, tune and score."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pktjax.estimators import runs
from pktjax.estimators.fitted import Fitted, predict_rows
from pktjax.estimators.fitting import table_of
from pktjax.estimators.grid import Grid
from pktjax.estimators.interface import Estimator, Task
from pktjax.estimators.registry import Variant
from pktjax.estimators.tuning import Tuned, count_jobs, tune
from pktjax.evaluation.measures import measure
from pktjax.evaluation.splits import Protocol, Split
from pktjax.features.building import Features, FeatureSettings, build_features
from pktjax.features.knowledge import Vectors
from pktjax.flaws import Switches
from pktjax.probing.vetting import LEAKS, is_own, refusal, trained_leak, vet
from pktjax.reading import Log
from pktjax.sweep import workers_on
from pktjax.tables import joined

_COLUMNS = ["row", "student", "problem", "correct", "p_correct", "unseen", "fold", "first_attempt"]


class Rules(NamedTuple):
    """What every model of a run is held to."""

    protocol: Protocol
    grid: Grid = Grid()
    switches: Switches = Switches()
    features: FeatureSettings | None = None
    vectors: Vectors | None = None
    audit: bool = True
    allow_leaks: bool = False


class Scores(NamedTuple):
    """Of one model on one assignment."""

    winner: Estimator | None  # None if every candidate diverged, or if a flaw or a leak helped it
    flaws: list[str]
    tables: dict[str, pd.DataFrame]  # metrics, predictions, trainings, curves and parameters


class Contests(NamedTuple):
    scores: dict[tuple[str, str], Scores]  # by assignment and model
    splits: dict[str, Split]  # by assignment
    features: FeatureSettings  # with the defaults settled
    record: Callable[..., dict[str, Any]]  # `runs.record`, which lacks only the command's entries


def run_contests(
    log: Log,
    table: pd.DataFrame,
    variants: Sequence[Variant],
    rules: Rules,
    notes: runs.Notes,
    cluster: Any,
    **machine: Any,
) -> Contests:
    """Runs each model on each `runs.GROUP` of `table`. `machine` has keywords of `Workers`."""
    protocol, grid = rules.protocol, rules.grid
    candidates = {variant.name: grid.candidates(variant) for variant in variants}
    for estimator in itertools.chain(*candidates.values()):
        estimator.check(log)
    table, splits = protocol.split_each(log, table, notes)
    needs = {need for first, *_ in candidates.values() for need in first.inputs}
    built = build_features(log, table, needs, rules.features or FeatureSettings(), rules.vectors)
    built = built._replace(memory=machine.get("memory"))
    notes.say(*built.notes)
    rows_of, trains = table.groupby(runs.GROUP).indices, np.zeros(len(table), bool)
    for name, split in splits.items():
        trains[rows_of[name]] = split.folds[0].train
    vetted = partial(
        vet, log, built, trains, notes.say, audit=rules.audit, allow_leaks=rules.allow_leaks
    )
    found = {name: vetted(name, own) for name, own in candidates.items()}
    seeds = [(protocol.seeds.weights + run) % 2**32 for run in range(grid.runs or 1)]

    with workers_on(cluster, progress=notes.progress, **machine) as workers:
        contests = {}
        for name, split in splits.items():
            own = built.take(rows_of[name])
            for variant in variants:
                label = runs.label_of(name, variant.name)
                task = Task(
                    own.only(candidates[variant.name][0].inputs), split.folds, seeds, workers, label
                )
                contests[name, variant.name] = _Contest(task, variant, rules, found[variant.name])
        notes.progress.expect(sum(contest.count_jobs() for contest in contests.values()))
        programs = max(len({x.model for x in each.candidates}) for each in contests.values())
        scores = workers.side_by_side([partial(x.run, notes) for x in contests.values()], programs)

    flaws = [flaw for x in scores for flaw in x.flaws]
    inputs = [*built.inputs, *(protocol.given.inputs if protocol.given else ())]
    record = partial(runs.record, log, flaws, notes, workers.device, inputs=inputs)
    return Contests(dict(zip(contests, scores, strict=True)), splits, built.settings, record)


class _Contest:
    """One model on one assignment. `found` has the marks of its audit."""

    def __init__(self, task: Task, variant: Variant, rules: Rules, found: list[str]) -> None:
        self._task, self._rules, self._protocol = task, rules, rules.protocol
        self._switches = switches = rules.switches.reaching([variant.estimator], rules.grid)
        self.candidates = rules.grid.candidates(switches.variant(variant, task.data, task.folds))
        # A grid can switch a flaw on too, and even a flawed loser has taken part in the choice.
        self._flaws = {*switches.on, *found, *(flaw for x in self.candidates for flaw in x.flaws)}

    def count_jobs(self) -> int:
        return count_jobs(self._task, self.candidates, self._protocol.is_nested)

    def run(self, notes: runs.Notes) -> Scores:
        task, switches, on_test = self._task, self._switches, not self._protocol.validation_only
        is_first = ~task.data.table.duplicated(["student", "problem"])
        read = switches.read(task.data.table)
        folds = [fold.where(read) for fold in task.folds]
        task = Task(task.data.where(read), folds, task.seeds, task.workers, task.label)
        tuned = tune(task, self.candidates, self._protocol.is_nested)
        by_fold = []
        for number, fitted in tuned.fitted.items():
            fold = folds[number % len(folds)]
            by = fitted if on_test else fitted.for_validation()
            data, rows = task.data, fold.test if on_test else fold.validation
            if self._protocol.forecast:
                data, rows = self._protocol.forecast.hide(data, rows)
            if not rows.any():
                continue
            # An ensemble is one model for all the folds that share their test rows.
            made = task.once(
                (id(by), rows.tobytes()), partial(self._predict, by, data, rows, notes)
            )
            made = made.assign(fold=number, first_attempt=is_first)
            by_fold.append(switches.scored(made).sort_values("row"))
        predictions = joined(by_fold)
        predictions = predictions.reindex(columns=[*dict.fromkeys([*_COLUMNS, *predictions])])
        metrics = _metrics_of(tuned, predictions, on_test)
        parameters = table_of(tuned.fitted, "parameters", "fold")
        remarks = *_remarks_on(metrics, on_test), *self.candidates[0].doubts_about(parameters)
        notes.say(*(f"{task.label}: {remark}" for remark in remarks))
        tables = {
            "metrics": pd.DataFrame([metrics]),
            "predictions": predictions,
            "trainings": tuned.trainings,
            "curves": tuned.curves,
            "parameters": parameters,
        }
        is_sound = not switches.on and LEAKS not in self._flaws
        return Scores(tuned.winner if is_sound else None, sorted(self._flaws), tables)

    def _predict(
        self, fitted: Fitted, data: Features, rows: np.ndarray, notes: runs.Notes
    ) -> pd.DataFrame:
        made = predict_rows(fitted, data, rows)
        is_in_doubt = is_own(self.candidates[0]) and not self._flaws  # or it is marked already
        if is_in_doubt and (leak := trained_leak(fitted, data, made)):
            if not self._rules.allow_leaks:
                raise refusal(f"{self._task.label} {leak}")
            notes.say(f"{self._task.label} {leak}")
            self._flaws.add(LEAKS)
        return made


def _metrics_of(tuned: Tuned, predictions: pd.DataFrame, on_test: bool) -> dict[str, Any]:
    """A row of `Comparison.metrics`."""
    tested = predictions if on_test else predictions[:0]
    aucs, first = (
        measure(x, ["fold"])["auc"] for x in (tested, tested[tested["first_attempt"].astype(bool)])
    )
    trainings = tuned.trainings
    kept = trainings[trainings["chosen"] & ~trainings["diverged"]]
    return {
        "auc": aucs.mean(),
        "auc_std": aucs.std(ddof=0),
        "auc_first": first.mean(),
        "validation_auc": kept["validation_auc"].mean(),
        "best_epoch": kept["best_epoch"].mean(),
        "best_epoch_std": kept["best_epoch"].std(ddof=0),
        "folds": len(kept),
        "diverged": trainings["diverged"].sum(),
        "scored_students": predictions["student"].nunique(),
        "scored_attempts": predictions["row"].nunique(),
        "unseen_attempts": predictions["row"][predictions["unseen"].astype(bool)].nunique(),
        **(tuned.winner.describe() if tuned.winner else {}),
    }


def _remarks_on(metrics: Mapping[str, Any], on_test: bool) -> Iterator[str]:
    if metrics["diverged"]:
        yield f"{metrics['diverged']} trainings diverged, and are left out."
    if metrics["unseen_attempts"]:
        yield (
            f"{metrics['unseen_attempts']:,} scored attempts have a problem, skill or class that "
            "their fold did not train on. They are flagged `unseen`."
        )
    if on_test and metrics["folds"] and np.isnan(metrics["auc"]):
        yield "AUC is undefined, as the test answers are all right or all wrong."
