"""`compare`: the controlled protocol for several models, on each assignment of a log."""

import dataclasses
import itertools
import os
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import pandas as pd

from pktjax.arrays.features import Features, FeatureSettings, build_features
from pktjax.arrays.knowledge import Vectors
from pktjax.errors import InputError
from pktjax.evaluation import runs
from pktjax.evaluation.direct import learn_directly
from pktjax.evaluation.learning import learn
from pktjax.evaluation.protocol import count_trainings
from pktjax.evaluation.scoring import metrics_of, predict_folds, remarks_on
from pktjax.evaluation.splits import TEST, GivenSplits, Seeds, folds_of, papers_seeds, split_each
from pktjax.evaluation.statistics import FIGURES, Statistics, statistics_of
from pktjax.evaluation.verdict import listed
from pktjax.flaws import WINDOW, Switches
from pktjax.models.contract import flaws_of, is_network, needs_of
from pktjax.models.products import Precision
from pktjax.models.registry import MODELS, AnyModel, Variant, settings_of, variant_of
from pktjax.progress import Progress
from pktjax.reading import Data, Log, read_log
from pktjax.skills.checks import check_named_skills, doubts_about
from pktjax.sweep import Workers
from pktjax.sweep.grid import AnyGrid, Grid, load_grid
from pktjax.uncertainty import REPLICATES, SEED


@dataclasses.dataclass
class Comparison:
    """Each table starts with `assignment`, and all but `splits` go on with `model`."""

    metrics: pd.DataFrame  # a row for each assignment and model
    predictions: pd.DataFrame  # each fold's model on every test attempt
    splits: pd.DataFrame
    trainings: pd.DataFrame  # fold 0's whole grid, and the winner's other folds
    curves: pd.DataFrame  # those trainings, epoch by epoch
    parameters: pd.DataFrame  # BKT's, for each fold and skill
    settings: dict[str, dict[str, dict[str, Any]]]  # winners by model and assignment, for `fit`
    run: dict[str, Any]

    @cached_property
    def statistics(self) -> Statistics:
        """The verdict, and the intervals, differences and problems behind it."""
        keys, diverged = ["assignment", "model"], self.trainings["diverged"]
        # A candidate that diverged has only lost, unless every one did.
        every = self.trainings.groupby(keys)["diverged"].transform("all")
        lost = self.trainings[diverged & (self.trainings["chosen"] | every)].drop_duplicates(keys)
        names = [f"{model} on {assignment}" for assignment, model in lost[keys].to_numpy()]
        caution = "Folds that diverged are left out, which may flatter a model: {}."
        cautions = [caution.format(listed(names))] if names else []
        if self.run["in_file_order"]:
            cautions.append("The log has no time or order, so its rows are taken as oldest first.")
        if own := [x for x in self.run["settings"]["models"] if x.partition("+")[0] not in MODELS]:
            cautions.append(
                f"`compare` does not check whether {listed(own)} reads the future. "
                "`pktjax audit` does."
            )
        return statistics_of(self.predictions, cautions=cautions)


class _Result(NamedTuple):
    """One model on one assignment."""

    assignment: str
    model: str
    tables: list[pd.DataFrame]  # its part of metrics, predictions, trainings, curves, parameters
    winner: dict[str, Any] | None
    flaws: list[str]


def compare(
    data: Data,
    models: str | AnyModel | Sequence[str | AnyModel] = ("dkt", "code-dkt"),
    *,
    assignments: str | Sequence[str] | None = None,
    pool: bool = False,
    grid: AnyGrid = "quick",
    seeds: Seeds | None = None,
    splits: pd.DataFrame | str | os.PathLike[str] | None = None,
    test: pd.DataFrame | str | os.PathLike[str] | None = None,
    validation_only: bool = False,
    features: FeatureSettings | None = None,
    vectors: Vectors | None = None,
    flaws: str | Iterable[str] = (),
    window: int = WINDOW,
    memory: float | None = None,
    precision: Precision = "float32",
    resume: str | os.PathLike[str] | None = None,
    intervals: bool = True,
    progress: Progress | None = None,
) -> Comparison:
    """Tunes each model on fold 0, trains it on every fold, and scores it on the test students.

    With no flaw on, a test prediction depends on the students outside the test set, and on that
    student's strictly earlier attempts. No test student bears on a vocabulary, weight or setting.

    Args:
        data: A path, a DataFrame, or a `Log` from `read_log`.
        models: Names such as "code-dkt+w0", or model objects.
        pool: Treats the assignments as one, so that histories run across them.
        grid: "quick", "paper", "fixed", a TOML file, its entries as a dictionary, or a `Grid`.
            With `runs`, as in "fixed", runs on all the training students replace the folds.
        seeds: By default the paper's, whose weight seed is 0 for a grid with `runs`.
        splits: A table like `Comparison.splits`, in place of drawing them from `seeds`. By default,
            the split that the data came with, if any.
        test: The test students, where `data` holds the others.
        validation_only: Leaves the test students unread. `auc` is then empty, and `predictions`
            holds each fold's validation students.
        vectors: ECKT's knowledge vectors; see `open_vectors`.
        flaws: Names from `pktjax.flaws.FLAWS` or `AS_PUBLISHED`, to switch on and measure.
        window: The attempts in a window, for the flaws "left-padding" and "last-window".
        memory: Bytes that trainings may use together. By default, most of what is free.
        precision: "bfloat16" rounds the factors of a training's products, for accelerators.
        resume: A folder that keeps each training as it finishes, for the same call to reuse.
        intervals: If false, `metrics` has only AUCs, and `statistics` waits until it is asked for.
    """
    grid, features, progress = (
        load_grid(grid),
        features or FeatureSettings(),
        progress or Progress(),
    )
    seeds, variants = seeds or papers_seeds(grid), _variants(models, grid)
    if validation_only and grid.runs:
        raise InputError("A grid with `runs` has no validation students for --validation-only.")
    notes = runs.Notes(progress)
    asked = Switches.named(flaws, window)
    switches = asked.reaching([variant.model for variant in variants], grid)
    switches.check(validation_only, features.context)
    notes.say(*asked.idle(switches))
    if test is not None:
        if isinstance(data, Log) or splits is not None:
            raise InputError("`test` goes with neither `splits` nor a Log: see read_log(test=).")
        data = read_log(data, test=test)
    log = runs.open_log(data, notes, switches.log)
    if splits is None and log.splits is not None:
        splits, tested = log.splits, log.splits["split"].eq(TEST).sum()
        notes.say(f"The data's own split is used, with {tested:,} test students.")
    for variant in variants:
        check_named_skills(variant.model, log)
    table = runs.select(log, assignments, pool)
    given = None if splits is None else GivenSplits(splits)
    split_of = split_each(log, table, seeds, given, validation_only, notes)
    split_table = pd.concat(split_of, names=["assignment"]).reset_index()

    used = split_table[split_table["split"] != TEST] if validation_only else split_table
    used_students = pd.MultiIndex.from_frame(used[["assignment", "student"]])
    table = table[pd.MultiIndex.from_frame(table[[runs.GROUP, "student"]]).isin(used_students)]
    needs = {need for variant in variants for need in needs_of(variant.model)}
    built = build_features(log, table, needs, features, vectors)
    notes.say(*built.notes)

    with Workers(memory=memory, precision=precision, resume=resume, progress=progress) as workers:
        for split, variant in itertools.product(split_of.values(), variants):
            progress.expect(_trainings(variant, grid, len(folds_of(split)), workers))
        evaluate = partial(
            _evaluate, log, built, grid, seeds, switches, not validation_only, workers, notes
        )
        jobs = [partial(evaluate, name, split_of[name], v) for name in split_of for v in variants]
        results = runs.side_by_side(jobs, workers, max(len(grid.models(x)) for x in variants))

    metrics, predictions, trainings, curves, parameters = map(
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
        in_file_order=not {"time", "order"} & {*table},
        seeds=dataclasses.asdict(seeds),
        settings={
            "models": [variant.name for variant in variants],
            "assignments": list(split_of),
            "pool": pool,
            "grid": dataclasses.asdict(grid),
            "validation_only": validation_only,
            "precision": precision,
            "window": switches.window if switches.has_window else None,
            "features": dataclasses.asdict(built.settings),
            "bootstrap": {"replicates": REPLICATES, "seed": SEED},
        },
    )
    run["inputs"] += [*built.inputs, *(given.inputs if given else ())]
    split_table = runs.marked(split_table, log.simulated, ())
    if validation_only:
        predictions["scored_on"] = "validation"
    comparison = Comparison(
        metrics, predictions, split_table, trainings, curves, parameters, settings, run
    )
    if intervals:
        comparison.metrics = _with_figures(metrics, comparison.statistics, validation_only)
    return comparison


def _with_figures(metrics: pd.DataFrame, statistics: Statistics, is_empty: bool) -> pd.DataFrame:
    keys = ["assignment", "model"]
    figures = statistics.headline.set_index(keys)[list(FIGURES)].astype(float)
    figures = figures[:0] if is_empty else figures
    return (
        metrics[keys].join(figures, on=keys).join(metrics.drop(columns=[*keys, "auc", "auc_std"]))
    )


def _variants(models: str | AnyModel | Sequence[str | AnyModel], grid: Grid) -> list[Variant]:
    named = [x for x in models.split(",") if x.strip()] if isinstance(models, str) else models
    variants = [variant_of(x) for x in (named if isinstance(named, Iterable) else [named])]
    names = [variant.name for variant in variants]
    if not names or len(set(names)) < len(names):
        raise InputError(f"Name at least one model, and each only once, not {names}.")
    every_model = *MODELS.values(), *(variant.model for variant in variants)
    if unknown := grid.settings.keys() - {x for model in every_model for x in settings_of(model)}:
        raise InputError(f"The grid varies {min(unknown)!r}, which is no setting of any model.")
    for variant in variants:
        grid.models(variant)  # refuses a bad value now, not after reading the log
    return variants


def _trainings(variant: Variant, grid: Grid, folds: int, workers: Workers) -> int:
    if not is_network(variant.model):
        return 1
    candidates = len(grid.candidates(variant))
    return grid.runs or count_trainings(candidates, folds, workers)


def _evaluate(
    log: Log,
    features: Features,
    grid: Grid,
    seeds: Seeds,
    switches: Switches,
    on_test: bool,
    workers: Workers,
    notes: runs.Notes,
    assignment: str,
    splits: pd.Series,
    variant: Variant,
) -> _Result:
    label, folds = f"{assignment} {variant.name}", folds_of(splits)
    features = features.where(features.table[runs.GROUP] == assignment).only(
        needs_of(variant.model)
    )
    switches = switches.reaching([variant.model], grid)
    variant = switches.variant(variant)
    if is_network(variant.model):
        learned = learn(features, folds, variant, grid, seeds.weights, workers, label, switches)
    else:
        learned = learn_directly(features, folds, variant, grid, workers, label, switches)

    test_students = splits.index[splits == TEST]
    students = {k: test_students if on_test else folds[k].validation for k in learned.predictors}
    predictions = predict_folds(learned, features, students, switches)
    metrics = metrics_of(learned, predictions, on_test)
    parameters = pd.DataFrame() if learned.parameters is None else learned.parameters
    notes.say(
        *(f"{label}: {x}" for x in (*remarks_on(metrics, on_test), *doubts_about(parameters)))
    )

    # A grid can switch a flaw on too, and even a flawed loser has taken part in the choice.
    of_models = (flaw for model in grid.models(variant) for flaw in flaws_of(model))
    flaws = [*log.flaws, *switches.on, *of_models]
    tables = pd.DataFrame([metrics]), predictions, learned.trainings, learned.curves, parameters
    named = [runs.keyed(x, assignment=assignment, model=variant.name) for x in tables]
    marked = [runs.marked(x, log.simulated, flaws) for x in named]
    schedule = {x: getattr(grid, x) for x in ("batch_size", "max_epochs", "patience", "least_gain")}
    # What won with a switch on is not handed to `fit`, so no saved model comes of it.
    for_fit = None if learned.winner is None or switches.on else learned.winner | schedule
    return _Result(assignment, variant.name, marked, for_fit, flaws)
