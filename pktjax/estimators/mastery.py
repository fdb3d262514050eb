"""`mastery`: the class as it stands, by a fitted BKT."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pktjax.errors import InputError, check_seed, check_whole
from pktjax.estimators import runs
from pktjax.estimators.bkt.bootstrap import draw_parameters, is_training_log
from pktjax.estimators.bkt.estimator import FittedBKT
from pktjax.estimators.bkt.standing import interval_of, standing_of
from pktjax.estimators.fitting import FittedModel
from pktjax.estimators.new_logs import in_assignments, rows_for, trained_on
from pktjax.estimators.training_log import read_alike
from pktjax.progress import Progress
from pktjax.reading import Data
from pktjax.reading.merging import skills_in
from pktjax.tables import briefly, joined, marked_as

_REPLICATES = 39, 2000  # fewer have no 2.5% in a tail


class Mastery(NamedTuple):
    """docs/mastery.md describes the columns."""

    table: pd.DataFrame  # a row for each student and skill attempted
    skills: pd.DataFrame  # a row for each skill, the hardest first, with its parameters
    class_parameters: pd.DataFrame
    run: dict[str, Any]

    def __repr__(self) -> str:
        return briefly(f"Mastery of {self.table['student'].nunique():,} students", self.table)


def mastery(
    fitted: FittedModel,
    data: Data,
    *,
    assignments: str | Sequence[str] | None = None,
    skills: str | Sequence[str] | None = None,
    replicates: int = 199,
    seed: int = 42,
    allow_unseen: bool = False,
    progress: Progress | None = None,
    reading: Mapping[str, Any] | None = None,
) -> Mastery:
    """Gives each student's probability of knowing each skill, after their last attempt at it.

    The 95% intervals say how far it would move had BKT been fitted to other students. They come
    from a bootstrap of the training log if `data` holds it, and otherwise of a simulated stand-in.

    Args:
        fitted: A fitted BKT.
        skills: Only these. Names are text, never patterns.
        replicates, seed: Of the bootstrap.

    The other arguments are as in `predict`.

    Example:
        >>> fitted = pktjax.fit("log.csv", "bkt")
        >>> list(pktjax.mastery(fitted, "new.csv").table)[:6]
        ['student', 'skill', 'attempts', 'mastery', 'mastery_low', 'mastery_high']
    """
    fits = {name: x.fit for name, x in fitted.predictors.items() if isinstance(x, FittedBKT)}
    if not fits:
        raise InputError(
            f"{fitted.name} has no mastery of skills. Use `pktjax forecast` for each student's "
            "probability on each problem, or fit --model bkt."
        )
    check_whole("--replicates", replicates, *_REPLICATES)
    check_seed(seed)
    notes, rng = runs.Notes(progress := progress or Progress()), np.random.default_rng(seed)
    log = runs.open_log(read_alike(data, fitted.reading, reading or {}), notes)
    table = runs.answered(rows_for(fitted, log, assignments, allow_unseen, notes))
    chosen = runs.with_skills(log, table, skills)
    if (asked := in_assignments(chosen, assignments)).empty:
        raise InputError(f"{log.name}: none of the chosen rows has an answer.")
    if len(asked) < len(chosen):  # its students on its skills, wherever they attempted those
        theirs = [x for cell in asked["skill"].unique() for x in skills_in(cell)]
        chosen = runs.with_skills(log, chosen[runs.rows_of(chosen, asked["student"])], theirs)

    parts, resampled, every = [], {}, table.groupby(runs.GROUP)
    progress.expect(chosen[runs.GROUP].nunique())
    for name, own in chosen.groupby(runs.GROUP):
        fit, whole = fits[str(name)], every.get_group(name)
        names = pd.Index([x for cell in own["skill"].unique() for x in skills_in(cell)]).unique()
        training = whole[trained_on(fitted, str(name), log, whole)]
        is_real = is_training_log(fit, training, names)
        resampled[name] = "the training log" if is_real else "a simulated stand-in"
        draws = draw_parameters(fit, names, training if is_real else None, replicates, rng)
        low, high = interval_of(draws[: len(fit.classes)], fit.values[: len(fit.classes)])
        classes = fit.classes.assign(value_low=low, value_high=high)
        standing = standing_of(fit, own, fitted.features.context, draws)
        parts.append(
            [x.assign(assignment=name) for x in (*standing, classes[classes["skill"].isin(names)])]
        )
        progress.finished(str(name), f"resampled {resampled[name]}")
    pairs, by_skill, classes = map(joined, zip(*parts, strict=True))
    notes.say(*_remarks(pairs, by_skill))

    settings = {"replicates": replicates, "seed": seed, "resampled": resampled}
    run = runs.record(log, (), notes, command="mastery", settings=settings, model=fitted.run)
    pairs = pairs.sort_values("student", kind="stable", ignore_index=True)
    by_skill = by_skill.sort_values("mastery", kind="stable", ignore_index=True)
    return Mastery(marked_as(run, pairs), marked_as(run, by_skill), marked_as(run, classes), run)


def _remarks(pairs: pd.DataFrame, skills: pd.DataFrame) -> list[str]:
    remarks = []
    if unseen := pairs["unseen"].sum():
        remarks.append(
            f"{unseen:,} of {len(pairs):,} rows have a skill or class that the model was not "
            "trained on. They are flagged `unseen`, and use the fallback."
        )
    if doubtful := (~skills["identified"]).sum():
        remarks.append(
            f"For {doubtful:,} of {len(skills):,} skills, the training answers do not settle BKT's "
            "parameters. Their rows have `identified` false."
        )
    if skills["skill"].duplicated().any():
        remarks.append(
            "Some skills are in several assignments, and have a row for each. For one mastery "
            "that reads them all, fit with --pool."
        )
    return remarks
