"""`cross_validate`: one model on folds of students, with nothing searched."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from pktjax.estimators import runs
from pktjax.estimators.registry import AnyModel, Variant, variant_of
from pktjax.evaluation.contests import Rules, run_contests
from pktjax.evaluation.measures import measure
from pktjax.evaluation.splits import FOLDS, Protocol, Split, deal_students
from pktjax.features.building import FeatureSettings
from pktjax.features.knowledge import Vectors
from pktjax.features.planning import Fold
from pktjax.progress import Progress
from pktjax.reading import Data, Log
from pktjax.tables import HEADLINE, briefly, joined, keyed, marked_as


class CrossValidation(NamedTuple):
    """Each table starts with `assignment`."""

    metrics: pd.DataFrame  # over all of an assignment's predictions
    skill_metrics: pd.DataFrame  # the same for each skill, and each set of skills
    predictions: pd.DataFrame  # a row for each attempt
    parameters: pd.DataFrame  # BKT's, for each fold and skill
    run: dict[str, Any]

    def __repr__(self) -> str:
        return briefly("CrossValidation", self.metrics.filter(HEADLINE))


@dataclasses.dataclass(frozen=True)
class _OtherFolds(Protocol):
    """Each fold is tested once. The others train, less those who stop a model early."""

    folds: int = FOLDS
    stops_early: bool = False

    def split(self, log: Log, assignment: str, table: pd.DataFrame) -> Split:
        where = f"{log.name}, assignment {assignment!r}"
        fold = deal_students(table, self.folds, self.seeds.folds, where)
        masks = [Fold(fold != k, fold < 0, fold == k) for k in range(self.folds)]
        if self.stops_early:
            masks = [runs.with_validation(table, x.train, self.seeds.split) for x in masks]
        return Split(pd.Series(fold, table["student"]).groupby(level=0).first(), masks)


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
    allow_leaks: bool = False,
    audit: bool = True,
    cluster: Any = None,
    progress: Progress | None = None,
) -> CrossValidation:
    """Predicts each fold of students by `fit` on the other folds, with nothing searched.

    A setting that is chosen by these figures makes them optimistic. `compare` with
    `protocol="all-students"` searches within each fold, and gives intervals. The arguments that
    the two share are as in `compare`, which also audits a model of your own in the same way.

    Returns:
        `predictions`, `metrics` over all of an assignment's, `skill_metrics` for each skill and
        each set of skills, and BKT's `parameters`.

    Example:
        >>> pktjax.cross_validate("log.csv", "pfa", folds=3).predictions["fold"].nunique()
        3
    """
    name, estimator, _ = variant_of(model)
    notes = runs.Notes(progress)
    log = runs.open_log(data, notes)
    table = runs.with_skills(log, runs.select(log, assignments, pool), skills)
    seeds, fixed = runs.Seeds(folds=seed), frozenset(estimator.hyperparameters())
    protocol = _OtherFolds("all-students", seeds, folds=folds, stops_early=estimator.stops_early)
    rules = Rules(
        protocol, features=features, vectors=vectors, audit=audit, allow_leaks=allow_leaks
    )
    held = run_contests(log, table, [Variant(name, estimator, fixed)], rules, notes, cluster)

    predictions, parameters = (
        joined([keyed(x.tables[kind], assignment=key[0]) for key, x in held.scores.items()])
        for kind in ("predictions", "parameters")
    )
    predictions["skill"] = predictions["row"].map(table.set_index("row")["skill"])
    tables = {"predictions": predictions.sort_values("row", ignore_index=True)}
    for kind, keys in (("metrics", ["assignment"]), ("skill_metrics", ["assignment", "skill"])):
        tables[kind] = measure(predictions, keys).sort_values(keys, ignore_index=True)
    settings = {"model": estimator.hyperparameters(), "folds": folds, "pool": pool}
    settings["skills"] = runs.names_in(skills)
    run = held.record(command="cross_validate", seeds={"folds": seed}, settings=settings)
    tables["parameters"] = parameters
    return CrossValidation(**{kind: marked_as(run, x) for kind, x in tables.items()}, run=run)
