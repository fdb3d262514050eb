"""BKT as an estimator: all the folds of one setting are one batch."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from pktjax.bkt import BKT
from pktjax.errors import InputError
from pktjax.estimators.bkt.classes import refuse_personal_classes
from pktjax.estimators.bkt.skill_model import SkillModel, fit_folds
from pktjax.estimators.bkt.tracing import MasteryTracker, predict_skills
from pktjax.estimators.fitted import Fitted, State
from pktjax.estimators.hyperparameters import with_checked
from pktjax.estimators.interface import Estimator, Job, Task
from pktjax.features.building import Features, FeatureSettings
from pktjax.features.planning import Fold
from pktjax.reading import Log
from pktjax.reading.merging import skills_in

_TABLES = ("skills", "classes")


@dataclasses.dataclass(frozen=True)
class BKTEstimator(Estimator):
    settings: BKT
    start: SkillModel | None = dataclasses.field(default=None, compare=False, repr=False)
    is_random = False

    @property
    def model(self) -> BKT:
        return self.settings

    def describe(self) -> dict[str, Any]:
        return self.changed()  # there are too many for a column each

    def replace(self, **values: Any) -> Self:
        self.check_names(values)
        return dataclasses.replace(self, settings=with_checked(self.settings, values))

    def check(self, log: Log) -> None:
        refuse_personal_classes(self.settings, log.attempts)
        if self.settings.by_skill:
            found = {x for cell in log.attempts["skill"].unique() for x in skills_in(cell)}
            if unknown := self.settings.limits_by_skill.keys() - found:
                raise InputError(
                    f"{log.name}: has no skill {min(unknown)!r}, which by_skill names."
                )

    def fit(self, data: Features, fold: Fold, seed: int) -> "FittedBKT":
        return FittedBKT(*fit_folds(data.table, self.settings, [fold.train], start=self.start))

    def started_from(self, earlier: Fitted | None) -> Self:
        if not isinstance(earlier, FittedBKT | None):
            raise InputError("--start is for BKT, and takes a fitted BKT.")
        return dataclasses.replace(self, start=earlier.fit if earlier else None)

    def doubts_about(self, parameters: pd.DataFrame) -> Iterator[str]:
        at_bound = parameters["at_bound"].ne("")
        if "resubmissions" in parameters:
            at_bound &= parameters["resubmissions"].isna()  # those limits are meant to bind
            yield (
                "students resubmit until they pass, so BKT has its limits for resubmissions. "
                "bkt+forget=0 has the usual ones."
            )
        counts = {
            "did not converge": (~parameters["converged"]).sum(),
            "have a parameter at a bound": at_bound.sum(),
            "are not identified": (~parameters["identified"]).sum(),
        }
        if found := ", ".join(f"{count:,} {what}" for what, count in counts.items() if count):
            yield f"of {len(parameters):,} fits of a skill, {found}. The parameters say which."

    def batches_of(self, jobs: Sequence[Job]) -> list[Sequence[Job]]:
        settings = dict.fromkeys(job.estimator for job in jobs)
        return [[job for job in jobs if job.estimator == x] for x in settings]

    def fit_together(self, task: Task, jobs: Sequence[Job]) -> Iterator[Fitted]:
        used = np.any([fold.train for fold in task.folds], axis=0)
        table = task.data.table if used.all() else task.data.table[used]
        training = [task.folds[job.fold].train[used] for job in jobs]
        watch = task.workers.check_running
        fits = fit_folds(table, self.settings, training, start=self.start, watch=watch)
        return map(FittedBKT, fits)

    def load(self, entry: dict[str, Any], arrays: dict[str, Any]) -> "FittedBKT":
        skills, classes = (pd.DataFrame(entry[name] | arrays.get(name, {})) for name in _TABLES)
        of_problems = entry["problem_classes"]
        of_problems = None if of_problems is None else pd.Series(of_problems)
        # A model that does not state its pseudo-counts was fitted with none.
        settings = BKT(**{"pseudo_counts": 0.0} | entry["settings"])
        return FittedBKT(SkillModel(settings, skills, classes, of_problems))


@dataclasses.dataclass
class FittedBKT(Fitted):
    fit: SkillModel

    reads_names = False

    def predict(self, data: Features) -> dict[str, Any]:
        return dict(predict_skills(self.fit, data.table))

    def known(self) -> dict[str, Sequence[str]]:
        return {"skill": list(self.fit.skills["skill"])}

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"parameters": self.fit.skills, "class_parameters": self.fit.classes}

    def state(self) -> State:
        classes, arrays = self.fit.problem_classes, {}
        entry = {
            "settings": dataclasses.asdict(self.fit.model),
            "problem_classes": None if classes is None else classes.to_dict(),
        }
        for name in _TABLES:
            table = getattr(self.fit, name)
            arrays[name] = dict(table.select_dtypes(["number", "bool"]).items())
            entry[name] = {x: None if x in arrays[name] else table[x].tolist() for x in table}
        return entry, arrays

    def follower(self, settings: FeatureSettings, knowledge_width: int | None) -> MasteryTracker:
        return MasteryTracker(self.fit)
