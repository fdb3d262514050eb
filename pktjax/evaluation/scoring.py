"""One model on one assignment, tuned and scored. `cross_validate` does that with no search."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pktjax.estimators import runs
from pktjax.estimators.bkt.estimator import doubts_about
from pktjax.estimators.fitting import table_of
from pktjax.estimators.grid import Grid
from pktjax.estimators.interface import Estimator, Task, predict_rows
from pktjax.estimators.registry import AnyModel, Variant, variant_of
from pktjax.estimators.tuning import Tuned, count_jobs, tune
from pktjax.evaluation.measures import measure
from pktjax.evaluation.splits import Protocol, deal_students
from pktjax.features.building import FeatureSettings, build_features
from pktjax.features.knowledge import Vectors
from pktjax.features.planning import Fold
from pktjax.flaws import Switches
from pktjax.progress import Progress
from pktjax.reading import Data
from pktjax.sweep import workers_on
from pktjax.tables import HEADLINE, briefly, joined, keyed, marked_as

_COLUMNS = ["row", "student", "problem", "correct", "p_correct", "unseen", "fold", "first_attempt"]


class Contest:
    def __init__(
        self, task: Task, variant: Variant, grid: Grid, protocol: Protocol, switches: Switches
    ) -> None:
        self.switches, self._protocol = switches.reaching([variant.estimator], grid), protocol
        self.candidates = grid.candidates(self.switches.variant(variant, task.data, task.folds))
        # A grid can switch a flaw on too, and even a flawed loser has taken part in the choice.
        self.flaws = self.switches.on.union(*(x.flaws for x in self.candidates))
        self._task = task

    def count_jobs(self) -> int:
        return count_jobs(self._task, self.candidates, self._protocol.is_nested)

    def run(self, notes: runs.Notes) -> tuple[Estimator | None, list[pd.DataFrame]]:
        """The winner, and its rows of metrics, predictions, trainings, curves and parameters."""
        task, on_test = self._task, not self._protocol.validation_only
        is_first = ~task.data.table.duplicated(["student", "problem"])
        read = self.switches.read(task.data.table)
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
            made = task.once((id(by), rows.tobytes()), partial(predict_rows, by, data, rows))
            made = made.assign(fold=number, first_attempt=is_first)
            by_fold.append(self.switches.scored(made).sort_values("row"))
        predictions = joined(by_fold)
        predictions = predictions.reindex(columns=[*dict.fromkeys([*_COLUMNS, *predictions])])
        metrics = _metrics_of(tuned, predictions, on_test)
        parameters = table_of(tuned.fitted, "parameters", "fold")
        remarks = *_remarks_on(metrics, on_test), *doubts_about(parameters)
        notes.say(*(f"{task.label}: {remark}" for remark in remarks))
        tables = [pd.DataFrame([metrics]), predictions, tuned.trainings, tuned.curves, parameters]
        return tuned.winner, tables


class CrossValidation(NamedTuple):
    """Each table starts with `assignment`."""

    metrics: pd.DataFrame  # over all of an assignment's predictions
    skill_metrics: pd.DataFrame  # the same for each skill, and each set of skills
    predictions: pd.DataFrame  # a row for each attempt
    parameters: pd.DataFrame  # BKT's, for each fold and skill
    run: dict[str, Any]

    def __repr__(self) -> str:
        return briefly("CrossValidation", self.metrics.filter(HEADLINE))


def cross_validate(
    data: Data,
    model: AnyModel = "bkt",
    *,
    folds: int = 5,
    seed: int = 42,
    assignments: str | Sequence[str] | None = None,
    skills: str | Sequence[str] | None = None,
    pool: bool = False,
    features: FeatureSettings | None = None,
    vectors: Vectors | None = None,
    cluster: Any = None,
    progress: Progress | None = None,
) -> CrossValidation:
    """Predicts each fold of students by `fit` on the other folds, with nothing searched.

    A setting that is chosen by these figures makes them optimistic. `compare` with
    `protocol="all-students"` searches within each fold, and gives intervals.

    Returns:
        `predictions`, `metrics` over all of an assignment's, `skill_metrics` for each skill and
        each set of skills, and BKT's `parameters`.

    Example:
        >>> pktjax.cross_validate("log.csv", "pfa", folds=3).predictions["fold"].nunique()
        3
    """
    name, estimator, _ = variant_of(model)
    notes = runs.Notes(progress := progress or Progress())
    log = runs.open_log(data, notes)
    estimator.check(log)
    table = runs.with_skills(log, runs.select(log, assignments, pool), skills)
    built = build_features(log, table, estimator.inputs, features or FeatureSettings(), vectors)
    notes.say(*built.notes)
    protocol = Protocol("all-students", runs.Seeds())
    predicted, parameters = [], []
    with workers_on(cluster, progress=progress) as workers:
        for assignment, own in built.table.groupby(runs.GROUP):
            fold = deal_students(own, folds, seed, f"{log.name}, assignment {assignment!r}")
            masks = [Fold(fold != k, fold < 0, fold == k) for k in range(folds)]
            if estimator.stops_early:
                masks = [runs.with_validation(own, x.train, protocol.seeds.split) for x in masks]
            label, seeds = runs.label_of(assignment, name), [protocol.seeds.weights]
            task = Task(built._replace(table=own), masks, seeds, workers, label)
            variant = Variant(name, estimator, frozenset(estimator.hyperparameters()))
            contest = Contest(task, variant, Grid(), protocol, Switches())
            progress.expect(contest.count_jobs())
            _, (_, made, _, _, fits) = contest.run(notes)
            skill = made["row"].map(own.set_index("row")["skill"])
            predicted.append(keyed(made.assign(skill=skill), assignment=assignment))
            parameters.append(keyed(fits, assignment=assignment))
    predictions = pd.concat(predicted).sort_values("row", ignore_index=True)
    tables = {"predictions": predictions, "parameters": joined(parameters)}
    for kind, keys in (("metrics", ["assignment"]), ("skill_metrics", ["assignment", "skill"])):
        tables[kind] = measure(predictions, keys).sort_values(keys, ignore_index=True)
    settings = {"model": estimator.hyperparameters(), "folds": folds, "pool": pool}
    settings["skills"] = None if skills is None else np.ravel(skills).tolist()
    entries = {"command": "cross_validate", "seeds": {"folds": seed}, "settings": settings}
    run = runs.record(log, estimator.flaws, notes, workers.device, inputs=built.inputs, **entries)
    return CrossValidation(**{kind: marked_as(run, x) for kind, x in tables.items()}, run=run)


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
