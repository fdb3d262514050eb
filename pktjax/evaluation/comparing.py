"""`compare`: the controlled protocol for several models, on each assignment of a log."""

import dataclasses
import itertools
import os
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from pktjax.arrays.features import Features, FeatureSettings, build_features
from pktjax.arrays.knowledge import Vectors
from pktjax.errors import InputError
from pktjax.evaluation import runs
from pktjax.evaluation.predictor import predict_attempts
from pktjax.evaluation.protocol import (
    count_trainings,
    curves_table,
    describe,
    trainings_table,
    tune,
)
from pktjax.evaluation.splits import (
    FEWEST_STUDENTS,
    TEST,
    GivenSplits,
    Seeds,
    draw_splits,
    folds_of,
)
from pktjax.models.contract import Model, flaws_of, needs_of
from pktjax.models.registry import MODELS, Variant, settings_of, variant_of
from pktjax.progress import Progress
from pktjax.reading import Log
from pktjax.sweep import Workers
from pktjax.sweep.grid import AnyGrid, Grid, load_grid

_PREDICTION_COLUMNS = ["row", "student", "problem", "correct", "p_correct", "unseen", "fold"]


class Comparison(NamedTuple):
    """Each table starts with `assignment`, and all but `splits` go on with `model`."""

    metrics: pd.DataFrame  # a row for each assignment and model
    predictions: pd.DataFrame  # each fold's model on every test attempt
    splits: pd.DataFrame
    trainings: pd.DataFrame  # fold 0's whole grid, and the winner's other folds
    curves: pd.DataFrame  # those trainings, epoch by epoch
    settings: dict[str, dict[str, dict[str, Any]]]  # winners by model and assignment, for `fit`
    run: dict[str, Any]


class _Result(NamedTuple):
    """One model on one assignment."""

    assignment: str
    model: str
    tables: list[pd.DataFrame]  # its part of metrics, predictions, trainings and curves
    winner: dict[str, Any] | None
    flaws: list[str]


def compare(
    data: runs.Data,
    models: str | Model | Sequence[str | Model] = ("dkt", "code-dkt"),
    *,
    assignments: str | Sequence[str] | None = None,
    pool: bool = False,
    grid: AnyGrid = "quick",
    seeds: Seeds | None = None,
    splits: pd.DataFrame | str | os.PathLike[str] | None = None,
    validation_only: bool = False,
    features: FeatureSettings | None = None,
    vectors: Vectors | None = None,
    memory: float | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Tunes each model on fold 0, trains it on every fold, and scores it on the test students.

    Args:
        data: A path, a DataFrame, or a `Log` from `read_log`.
        models: Names such as "code-dkt+w0", or model objects.
        pool: Treats the assignments as one, so that histories run across them.
        grid: "quick", "paper", a TOML file, its entries as a dictionary, or a `Grid`.
        splits: A table like `Comparison.splits`, in place of drawing them from `seeds`.
        validation_only: Leaves the test students unread. `auc` is then empty, and `predictions`
            holds each fold's validation students.
        vectors: ECKT's knowledge vectors; see `match_vectors`.
        memory: Bytes that trainings may use together. By default, most of what is free.
    """
    grid, seeds, progress = load_grid(grid), seeds or Seeds(), progress or Progress()
    variants = _variants(models, grid)
    notes = runs.Notes(progress)
    log = runs.open_log(data, notes)
    table = runs.select(log, assignments, pool)
    given = None if splits is None else GivenSplits(splits)
    split_of = _split_each(log, table, seeds, given, validation_only, notes)
    split_table = pd.concat(split_of, names=["assignment"]).reset_index()

    used = split_table[split_table["split"] != TEST] if validation_only else split_table
    used_students = pd.MultiIndex.from_frame(used[["assignment", "student"]])
    table = table[pd.MultiIndex.from_frame(table[["group", "student"]]).isin(used_students)]
    needs = {need for variant in variants for need in needs_of(variant.model)}
    built = build_features(log, table, needs, features or FeatureSettings(), vectors)
    notes.say(*built.notes)

    with Workers(memory=memory, progress=progress) as workers:
        for split, variant in itertools.product(split_of.values(), variants):
            candidates = len(grid.candidates(variant))
            progress.expect(count_trainings(candidates, len(folds_of(split)), workers))
        evaluate = partial(_evaluate, log, built, grid, seeds, validation_only, workers, notes)
        jobs = [partial(evaluate, name, split_of[name], v) for name in split_of for v in variants]
        results = runs.side_by_side(jobs, workers)

    metrics, predictions, trainings, curves = map(
        runs.joined, zip(*(result.tables for result in results), strict=True)
    )
    settings = {
        variant.name: {
            x.assignment: x.winner for x in results if x.model == variant.name and x.winner
        }
        for variant in variants
    }
    run = runs.record(
        log,
        (flaw for result in results for flaw in result.flaws),
        notes,
        command="compare",
        seeds=dataclasses.asdict(seeds),
        settings={
            "models": [variant.name for variant in variants],
            "assignments": list(split_of),
            "pool": pool,
            "grid": dataclasses.asdict(grid),
            "validation_only": validation_only,
            "features": dataclasses.asdict(built.settings),
        },
    )
    run["inputs"] += [*built.inputs, *(given.inputs if given else ())]
    split_table = runs.marked(split_table, log.simulated, ())
    return Comparison(metrics, predictions, split_table, trainings, curves, settings, run)


def _variants(models: str | Model | Sequence[str | Model], grid: Grid) -> list[Variant]:
    named = [x for x in models.split(",") if x.strip()] if isinstance(models, str) else models
    variants = [variant_of(x) for x in (named if isinstance(named, Iterable) else [named])]
    names = [variant.name for variant in variants]
    if not names or len(set(names)) < len(names):
        raise InputError(f"Name at least one model, and each only once, not {names}.")
    every_model = *MODELS.values(), *(variant.model for variant in variants)
    if unknown := grid.settings.keys() - {x for model in every_model for x in settings_of(model)}:
        raise InputError(f"The grid varies {min(unknown)!r}, which is no setting of any model.")
    for variant in variants:
        grid.candidates(variant)  # refuses a bad value now, not after reading the log
    return variants


def _split_each(
    log: Log,
    table: pd.DataFrame,
    seeds: Seeds,
    given: GivenSplits | None,
    validation_only: bool,
    notes: runs.Notes,
) -> dict[str, pd.Series]:
    split_of = {}
    for name, attempts in table.groupby("group"):
        students = attempts["student"].nunique()
        if given:
            split_of[str(name)] = given.of(str(name), attempts, needs_test=not validation_only)
        elif students >= FEWEST_STUDENTS:
            split_of[str(name)] = draw_splits(attempts, seeds)
        else:
            notes.say(
                f"Assignment {name!r} is left out, with its {len(attempts):,} attempts: it has too "
                f"few students ({students})."
            )
    if not split_of:
        raise InputError(
            f"{log.name}: no assignment has the {FEWEST_STUDENTS} students that a test set and "
            "five folds need."
        )
    return split_of


def _evaluate(
    log: Log,
    features: Features,
    grid: Grid,
    seeds: Seeds,
    validation_only: bool,
    workers: Workers,
    notes: runs.Notes,
    assignment: str,
    splits: pd.Series,
    variant: Variant,
) -> _Result:
    label, folds = f"{assignment} {variant.name}", folds_of(splits)
    features = features.where(features.table["group"] == assignment).only(needs_of(variant.model))
    candidates = grid.candidates(variant)
    tuned = tune(features, folds, candidates, grid, seeds.weights, workers, label)

    test_students = splits.index[splits == TEST]
    by_fold = []
    for fold, predictor in tuned.predictors.items():
        scored = features.of_students(folds[fold].validation if validation_only else test_students)
        by_fold.append(predict_attempts(predictor, scored).sort_values("row").assign(fold=fold))
    predictions = (pd.concat(by_fold) if by_fold else pd.DataFrame()).reindex(
        columns=_PREDICTION_COLUMNS
    )
    aucs = pd.Series([] if validation_only else [*map(_auc, by_fold)], dtype=float)

    trainings = trainings_table(tuned.outcomes, tuned.winner)
    kept = trainings[trainings["chosen"] & ~trainings["diverged"]]
    winner = describe(tuned.winner) if tuned.winner else None
    metrics = {
        "auc": aucs.mean(),
        "auc_std": aucs.std(ddof=0),
        "validation_auc": kept["validation_auc"].mean(),
        "best_epoch": kept["best_epoch"].mean(),
        "best_epoch_std": kept["best_epoch"].std(ddof=0),
        "folds": len(kept),
        "diverged": trainings["diverged"].sum(),
        "scored_students": predictions["student"].nunique(),
        "scored_attempts": predictions["row"].nunique(),
        "unseen_attempts": predictions["row"][predictions["unseen"].astype(bool)].nunique(),
        **(winner or {}),
    }
    if metrics["diverged"]:
        notes.say(f"{label}: {metrics['diverged']} trainings diverged, and are left out.")
    if metrics["unseen_attempts"]:
        notes.say(
            f"{label}: {metrics['unseen_attempts']:,} scored attempts have a problem or skill that "
            "a fold did not train on. They are flagged `unseen`."
        )
    if aucs.isna().any():
        notes.say(f"{label}: AUC is undefined, as the test answers are all right or all wrong.")

    # A grid can switch a flaw on too, and even a flawed loser has taken part in the choice.
    flaws = [*log.flaws, *(flaw for x in candidates for flaw in flaws_of(x.model))]
    tables = pd.DataFrame([metrics]), predictions, trainings, curves_table(tuned.outcomes)
    named = [
        x.assign(assignment=assignment, model=variant.name)[["assignment", "model", *x]]
        for x in tables
    ]
    schedule = {x: getattr(grid, x) for x in ("batch_size", "max_epochs", "patience", "least_gain")}
    marked = [runs.marked(x, log.simulated, flaws) for x in named]
    return _Result(assignment, variant.name, marked, winner and winner | schedule, flaws)


def _auc(predictions: pd.DataFrame) -> float:
    if predictions["correct"].nunique() < 2:
        return np.nan
    return roc_auc_score(predictions["correct"], predictions["p_correct"])
