"""`steps`: do the steps after a failure help BKT predict the next answer?

It is the study of "Step-level evidence integration in Bayesian knowledge tracing", on any log.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd

from pktjax.bkt import BKT, CONDITIONS
from pktjax.estimators import runs
from pktjax.estimators.bkt import SkillModel, fit_folds
from pktjax.evaluation import step_tables
from pktjax.evaluation.bootstrap import ALPHA, resample
from pktjax.evaluation.episodes import episode_states, find_cohort, predict_episodes
from pktjax.evaluation.splits import deal_students
from pktjax.evaluation.statistics import check_bootstrap
from pktjax.evaluation.verdict import Verdict, verdict_on
from pktjax.progress import Progress
from pktjax.reading import Data, Log
from pktjax.sweep import Workers, workers_on
from pktjax.tables import HEADLINE, briefly, joined, keyed, marked_as

# What the paper fixes, and what it found.
PAPER_MODEL = BKT(max_iterations=200, tolerance=5e-7, pseudo_counts=0.0)
FOLDS, SEED, REPLICATES = 10, 42, 3000

# skill_builder_data_corrected.csv
REFERENCE_BYTES = 63_054_230
REFERENCE_SHA256 = "c425280d26a08f2f1b9b1829a7442c5da46b604100d57574d6b5741123e8fe85"

PAPER_COHORT = {"episodes": 8995, "learners": 1494, "skills": 33}
PAPER_AUC = {"terminal": 0.7116, "sequential": 0.7202, "length_normalized": 0.7382}

SHRINKAGE = (10, 50, 250)  # pseudo-counts


class StepStudy(NamedTuple):
    """experiments/steps.md describes each table."""

    cohort: pd.DataFrame
    metrics: pd.DataFrame
    comparisons: pd.DataFrame
    folds: pd.DataFrame
    leave_one_fold_out: pd.DataFrame
    sensitivity: pd.DataFrame
    boundaries: pd.DataFrame
    calibration: pd.DataFrame
    convergence: pd.DataFrame
    parameters: pd.DataFrame
    predictions: pd.DataFrame
    run: dict[str, Any]

    @property
    def verdict(self) -> Verdict:
        """Which of the conditions' differences in AUC the data supports."""
        scores, gaps = (
            x.rename(columns={"condition": "model"}).assign(assignment="all", subset="all")
            for x in (self.metrics, self.comparisons)
        )
        return verdict_on(
            scores.assign(students=self.run["cohort"]["learners"]),
            gaps.assign(significant=gaps["p_holm"] < ALPHA),
            {"all": "Out of fold"},
            flaws=self.run["flaws"],
            findings=[*self.run["findings"].values()],
        )

    def __repr__(self) -> str:
        return briefly("StepStudy", self.metrics.filter(["condition", *HEADLINE]), self.verdict)


def steps(
    data: Data,
    *,
    assignments: str | Sequence[str] | None = None,
    folds: int = FOLDS,
    seed: int = SEED,
    replicates: int = REPLICATES,
    cluster: Any = None,
    progress: Progress | None = None,
) -> StepStudy:
    """Compares three ways to take in a failed answer's steps, on held-out learners.

    An episode's prediction depends on the other folds' learners, that learner's strictly earlier
    answers and the episode itself, never on its target. `metrics` has a row for each condition.

    Args:
        data: An ASSISTments log, whose steps are scaffolds, or a programming log with `tests`.
        folds: Of learners. A log with fewer learners gets a fold for each.
        seed: Deals the folds, and draws the bootstrap's `replicates`.
        cluster: As in `compare`.
    """
    check_bootstrap(replicates, seed)
    progress = progress or Progress()
    notes = runs.Notes(progress)
    log = runs.open_log(data, notes)
    is_reference = _check_input(log, notes)
    cohort = find_cohort(log, runs.select(log, assignments, pool=False))
    if 1 < (learners := cohort.attempts["student"].nunique()) < folds:
        notes.say(f"There are only {learners} learners, so there are {learners} folds.")
        folds = learners
    fold = deal_students(cohort.attempts, folds, seed, log.name)
    training = [fold != number for number in range(folds)]

    progress.expect(1 + len(SHRINKAGE))
    with workers_on(cluster, progress=progress) as workers:
        shared = [(cohort.attempts, training)]
        ((_, fitted),) = workers.map(_fit, shared, [(0, None)], "BKT")
        settings = [(strength, [x.pooled for x in fitted]) for strength in SHRINKAGE]
        shrunk = dict(workers.map(_fit, shared, settings, "BKT"))
    parameters = joined([keyed(x.skills, fold=number) for number, x in enumerate(fitted)])
    states = episode_states(cohort, fold, fitted)
    predictions = predict_episodes(cohort, states)
    if unseen := int(predictions["unseen"].sum()):
        notes.say(f"{unseen:,} episodes have a skill that their fold did not train on (`unseen`).")
    if predictions["correct"].nunique() < 2:
        notes.say("AUC is undefined, as the targets are all right or all wrong.")

    def variants() -> Iterator[tuple[str, str, pd.DataFrame]]:
        counted = predict_episodes(cohort, states, count_failure=True)
        yield "original failure", "counted by the step conditions too", counted
        for place, strength in enumerate(SHRINKAGE):
            predicted = predict_episodes(cohort, episode_states(cohort, fold, shrunk[place]))
            yield "shrinkage", f"{strength} pseudo-counts", predicted

    episodes = step_tables.with_fits(predictions, parameters)
    cases = itertools.chain(step_tables.subsets(episodes), variants())
    draws = resample(predictions, CONDITIONS, replicates, seed)
    by_fold = step_tables.subset_table("fold", predictions.groupby("fold"))
    others = ((k, predictions[predictions["fold"] != k]) for k in range(folds))
    left_out = step_tables.subset_table("left_out", others)
    metrics = step_tables.pooled_table(predictions, draws)
    if is_reference:
        metrics = metrics.assign(paper_auc=metrics["condition"].map(PAPER_AUC))
    tables = {
        "cohort": cohort.stages,
        "metrics": metrics,
        "comparisons": step_tables.comparison_table(draws, by_fold, left_out),
        "folds": by_fold,
        "leave_one_fold_out": left_out,
        "sensitivity": step_tables.sensitivity_table(cases, replicates, seed),
        "boundaries": step_tables.boundary_table(parameters, episodes),
        "calibration": step_tables.calibration_table(predictions),
        "convergence": step_tables.convergence_table(fitted),
        "parameters": parameters,
        "predictions": predictions.sort_values("row", ignore_index=True),
    }
    run = runs.record(
        log,
        (),
        notes,
        workers.device,
        command="steps",
        is_reference_file=is_reference,
        cohort={
            "episodes": len(predictions),
            "learners": predictions["student"].nunique(),
            "skills": predictions["skill"].nunique(),
        },
        paper={"cohort": PAPER_COHORT, "auc": PAPER_AUC} if is_reference else None,
        seeds={"folds": seed, "bootstrap": seed},
        settings={
            "assignments": sorted(cohort.attempts["assignment"].unique()),
            "folds": folds,
            "replicates": replicates,
            "model": dataclasses.asdict(PAPER_MODEL),
            "shrinkage": SHRINKAGE,
        },
    )
    return StepStudy(**{name: marked_as(run, x) for name, x in tables.items()}, run=run)


def _fit(workers: Workers, shared: tuple[Any, Any], setting: tuple[int, Any]) -> list[SkillModel]:
    (attempts, training), (strength, toward) = shared, setting
    model = dataclasses.replace(PAPER_MODEL, shrinkage=strength) if strength else PAPER_MODEL
    options = {"toward": toward, "keep_history": not strength, "watch": workers.check_running}
    fitted = fit_folds(attempts, model, training, **options)
    converged = pd.concat(x.skills["converged"] for x in fitted)
    summary = f"{converged.sum():,} of {len(converged):,} fits converged"
    workers.progress.finished("BKT", f"shrinkage {strength}" if strength else summary)
    return fitted


def _check_input(log: Log, notes: runs.Notes) -> bool:
    """Says what was read, and returns whether it is the paper's file."""
    reference = REFERENCE_BYTES, REFERENCE_SHA256
    is_reference = any((x["bytes"], x["sha256"]) == reference for x in log.inputs)
    notes.say(*(f"{x['name']}: {x['bytes']:,} bytes, SHA-256 {x['sha256']}." for x in log.inputs))
    notes.say(f"This is {'' if is_reference else 'not '}the paper's reference file.")
    return is_reference
