"""`compare`: the controlled protocol for several models, on each assignment of a log."""

import dataclasses
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

import pandas as pd

from pktjax.errors import InputError
from pktjax.estimators import runs
from pktjax.estimators.grid import GRIDS, AnyGrid, Grid, load_grid
from pktjax.estimators.registry import MODELS, AnyModel, Variant, variant_of
from pktjax.estimators.runs import Seeds
from pktjax.estimators.winners import THE_LOG, schedule_of, settings_of
from pktjax.evaluation.bootstrap import REPLICATES, SEED
from pktjax.evaluation.contests import Rules, run_contests
from pktjax.evaluation.forecasts import Forecast
from pktjax.evaluation.splits import GivenSplits, Protocol, ProtocolName, papers_seeds
from pktjax.evaluation.statistics import (
    FIGURES,
    FORECAST_FROM,
    POOLED_FROM,
    Statistics,
    statistics_of,
)
from pktjax.evaluation.verdict import listed
from pktjax.features.building import FeatureSettings, has_code
from pktjax.features.knowledge import Vectors
from pktjax.flaws import WINDOW, Switches
from pktjax.models.kernels.products import Precision
from pktjax.progress import Progress
from pktjax.reading import Data, Log, log_of, read_log
from pktjax.simulation import simulate_course
from pktjax.tables import HEADLINE, MARKS, briefly, joined, keyed, marked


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
        return statistics_of(self.predictions, cautions=cautions, findings=self.run["findings"])

    def __repr__(self) -> str:
        verdict = [self.statistics.verdict] if "statistics" in vars(self) else []
        return briefly("Comparison", self.metrics.filter(HEADLINE), *verdict)


def compare(
    data: Data,
    models: AnyModel | Sequence[AnyModel] | Mapping[str, AnyModel] | None = None,
    *,
    assignments: str | Sequence[str] | None = None,
    skills: str | Sequence[str] | None = None,
    pool: bool = False,
    protocol: ProtocolName = "holdout",
    split_at: str | float | datetime | None = None,
    forecast_after: int | None = None,
    forecast_assignment: str | None = None,
    grid: AnyGrid = "quick",
    seeds: Seeds | None = None,
    splits: pd.DataFrame | str | os.PathLike[str] | None = None,
    test: pd.DataFrame | str | os.PathLike[str] | None = None,
    validation_only: bool = False,
    features: FeatureSettings | None = None,
    vectors: Vectors | None = None,
    flaws: str | Iterable[str] = (),
    window: int = WINDOW,
    allow_leaks: bool = False,
    audit: bool = True,
    memory: float | None = None,
    precision: Precision = "float32",
    resume: str | os.PathLike[str] | None = None,
    intervals: bool = True,
    cluster: Any = None,
    progress: Progress | None = None,
) -> Comparison:
    """Tunes each model, trains it on every fold, and scores it on the test rows.

    With no flaw on, a prediction depends on its fold's training and validation rows, and on that
    student's strictly earlier attempts. No test row bears on a vocabulary, weight or setting.

    Args:
        data: A path, a DataFrame, or a `Log` from `read_log`.
        models: Names such as "code-dkt+w0", or model objects, or a dictionary of them by name.
            By default "best-lr" and "dkt", and "code-dkt" where the log has code.
        skills: Only attempts with these skills are read. Names are text, never patterns.
        pool: Treats the assignments as one, so that histories run across them.
        protocol: "holdout" tests on a fifth of the students. "all-students" tests each student
            once. "time" trains on what came before `split_at`, and tests on the rest.
        forecast_after, forecast_assignment: Scores a forecast of first attempts at later problems,
            from a student's first so many attempts, or with `pool` from what came before that
            assignment. Training is as usual.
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
        allow_leaks: A model that is not built in is audited first, and refused if it leaks. This
            compares it anyway, with the flaw "leaks".
        audit: If false, such a model is not audited, and has the flaw "unaudited".
        memory: Bytes that trainings may use together. By default, most of what is free.
        precision: Of training. "tf32", "bfloat16" and "fast" are quicker on an accelerator.
        resume: A folder for a checkpoint of each finished training, for the same call to reuse.
        cluster: A Dask client, or its scheduler's address. Its workers do the fitting.
        intervals: If false, `metrics` has only AUCs, and `statistics` waits until it is asked for.

    Example:
        >>> comparison = pktjax.compare("log.csv", ["item-mean", "pfa"], protocol="all-students")
        >>> comparison.metrics["model"].tolist()
        ['item-mean', 'pfa']
        >>> pktjax.save_comparison(comparison, "results")
    """
    grid, notes = load_grid(grid), runs.Notes(progress)
    features, seeds = features or FeatureSettings(), seeds or papers_seeds(grid)
    if test is not None:
        if isinstance(data, Log) or splits is not None or protocol != "holdout":
            raise InputError(
                "`test` takes no `splits`, other protocol or Log: see read_log(test=)."
            )
        data = read_log(data, test=test)
    if models is None:
        data = log_of(data)
        models = ["best-lr", "dkt", *["code-dkt"] * has_code(data.attempts)]
    variants, asked = _variants(models, grid, notes), Switches.named(flaws, window)
    switches = asked.reaching([variant.estimator for variant in variants], grid)
    switches.check(validation_only, features.context)
    notes.say(*asked.idle(switches))
    given = None if splits is None else GivenSplits(splits)
    plan = Protocol(protocol, seeds, given, split_at, validation_only, validates=not grid.runs)
    log = runs.open_log(data, notes, switches.log)
    table = runs.with_skills(log, runs.select(log, assignments, pool), skills)
    if (forecast_after, forecast_assignment) != (None, None):
        forecast = Forecast(forecast_after, *runs.names_in(forecast_assignment) or ())
        forecast.check(table, pool)
        plan = dataclasses.replace(plan, forecast=forecast)
    rules = Rules(plan, grid, switches, features, vectors, audit, allow_leaks)
    machine = {"memory": memory, "precision": precision, "resume": resume}
    held = run_contests(log, table, variants, rules, notes, cluster, **machine)

    parts, settings = [], {variant.name: dict[str, dict[str, Any]]() for variant in variants}
    encoding = {
        "reading": dataclasses.asdict(log.options),
        "features": dataclasses.asdict(features),
    } | ({} if skills is None else {"skills": runs.names_in(skills)})
    for (name, model), (winner, own_flaws, tables) in held.scores.items():
        if pool and table["assignment"].nunique() > 1 and forecast_assignment is None:
            tables["predictions"] = tables["predictions"].rename(
                columns={"assignment": POOLED_FROM}
            )
        named = (keyed(x, assignment=name, model=model) for x in tables.values())
        marks = log.simulated, [*log.flaws, *own_flaws], log.findings
        parts.append([marked(x, *marks) for x in named])
        if winner:
            settings[model][name] = settings_of(winner) | {THE_LOG: encoding}
    metrics, predictions, trainings, curves, parameters = map(joined, zip(*parts, strict=True))
    run = held.record(
        command="compare",
        students={"read": table["student"].nunique(), "scored": predictions["student"].nunique()},
        seeds=dataclasses.asdict(seeds),
        settings={
            "models": [variant.name for variant in variants],
            "assignments": list(held.splits),
            "skills": runs.names_in(skills),
            "pool": pool,
            "protocol": protocol,
            "split_at": None if split_at is None else str(split_at),
            "forecast": plan.forecast and dataclasses.asdict(plan.forecast),
            "grid": dataclasses.asdict(grid),
            "schedules": {x.name: schedule_of(grid.candidates(x)[0]) for x in variants},
            "validation_only": validation_only,
            "precision": precision,
            "window": switches.window if switches.has_window else None,
            "features": dataclasses.asdict(held.features),
            "bootstrap": {"replicates": REPLICATES, "seed": SEED},
        },
    )
    students = pd.concat({k: x.students for k, x in held.splits.items()}, names=["assignment"])
    if plan.forecast:
        predictions[FORECAST_FROM] = plan.forecast.source
    if validation_only:
        predictions["scored_on"] = "validation"
    split_table = marked(students.reset_index(), log.simulated, ())
    comparison = Comparison(
        metrics, predictions, split_table, trainings, curves, parameters, settings, run
    )
    if intervals:
        comparison.metrics = _with_figures(metrics, comparison.statistics, validation_only)
    return comparison


def demo(*, students: int = 100, progress: Progress | None = None) -> Comparison:
    """Compares baselines, DKT, Code-DKT and `best` on all students of a simulated assignment.

    To be quick, a network searches nothing, and has the learning rate that `fit` would give it.
    """
    models = {name: name for name in ("item-mean", "bkt", "best-lr", "dkt", "code-dkt", "best")}
    models |= {name: f"{name}+learning_rate=0.002" for name in ("dkt", "code-dkt")}
    with tempfile.TemporaryDirectory(prefix="simulated-course-") as folder:
        course = simulate_course(folder, students=students, assignments=1)
        return compare(course, models, protocol="all-students", progress=progress)


def _with_figures(metrics: pd.DataFrame, statistics: Statistics, is_empty: bool) -> pd.DataFrame:
    """Where assignments are pooled, each also gets a row, with the figures that are its own."""
    keys, headline = ["assignment", "model"], statistics.headline
    within = headline[~headline["assignment"].isin(metrics["assignment"])]
    sizes = {"students": "scored_students", "attempts": "scored_attempts"}
    if len(within):
        shared = metrics.filter(["model", "folds", *MARKS])
        metrics = joined([metrics, within[[*keys, *sizes]].rename(columns=sizes).merge(shared)])
    figures = headline.set_index(keys)[list(FIGURES)].astype(float)
    figures = figures[:0] if is_empty else figures
    return (
        metrics[keys].join(figures, on=keys).join(metrics.drop(columns=[*keys, "auc", "auc_std"]))
    )


def _variants(models: Any, grid: Grid, notes: runs.Notes) -> list[Variant]:
    if isinstance(models, Mapping):
        models = [{name: x} for name, x in models.items()]
    elif isinstance(models, str):
        models = [x for x in models.split(",") if x.strip()]
    is_one = hasattr(models, "get_params") or not isinstance(models, Iterable)
    variants = [*map(variant_of, [models] if is_one else models)]
    names = [variant.name for variant in variants]
    if not names or len(set(names)) < len(names):
        raise InputError(
            f"Name at least one model, and each only once, not {names}. In Python, a dictionary "
            "gives each a name of its own."
        )
    idle = grid.idle(variants) if grid not in GRIDS.values() else []
    every = *MODELS.values(), *(variant.estimator for variant in variants)
    if unknown := set(idle) - {name for x in every for name in x.hyperparameters()}:
        raise InputError(f"The grid varies {min(unknown)!r}, which is no setting of any model.")
    for name in idle:
        near = [x for own in every for x in own.hyperparameters() if x.endswith(f"__{name}")]
        hint = f" A classifier's is {near[0]}." if near else ""
        notes.say(f"The grid's {name} is not used: each model lacks it, or has it fixed.{hint}")
    return variants
