"""Runs each job once, and keeps its result on disk as soon as it is there."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from pktjax.evaluation.comparing import Comparison
from pktjax.progress import Progress
from pktjax.sweep.checkpoints import keeping
from pktjax.writing import files

from .design import Job, Setup
from .plan import Plan

Compare = Callable[..., Comparison]
Result = dict[str, Any]  # a job's row of "metrics", its "trainings", and its comparison's "run"


class Trainer:
    def __init__(self, plan: Plan, folder: Path, compare: Compare, progress: Progress) -> None:
        self.results: dict[Job, Result] = {}
        self._plan, self._folder, self._compare, self._progress = plan, folder, compare, progress
        # Of the attempts and not of the file, since the reading options shape them too.
        attempts = pd.util.hash_pandas_object(plan.log.attempts).to_numpy()
        self._data = hashlib.sha256(attempts.tobytes()).hexdigest(), plan.log.flaws

    def file(self, job: Job) -> Path:
        """Named by all that shapes the result, so that no other run can take it for its own."""
        vectors = self._plan.eckt.input["sha256"] if job.model.startswith("eckt") else None
        key = job, self._plan.design.arguments(job.setup), self._data, vectors, version("pktjax")
        return self._folder / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:20]}.json"

    def run(self, jobs: Iterable[Job], label: str) -> None:
        new = [job for job in jobs if job not in self.results]
        if kept := [job for job in new if self.file(job).exists()]:
            self.results |= {job: files.read_json(self.file(job)) for job in kept}
            self._progress.note(f"{label}: {len(kept)} results are taken from {self._folder}.")
        steps = _steps(job for job in new if job not in kept)
        for number, (setup, assignment, models) in enumerate(steps, 1):
            self._progress.note(
                f"{label}, step {number} of {len(steps)}: {', '.join(models)} on {assignment}"
                f"{', in file order' * setup.file_order}."
            )
            first = self.file(Job(setup, assignment, models[0]))
            with keeping(first.with_suffix(".trainings")) as folder:
                self._train(setup, assignment, models, folder)

    def _train(self, setup: Setup, assignment: str, models: Sequence[str], kept: Path) -> None:
        comparison = self._compare(
            self._plan.log,
            models,
            assignments=[assignment],
            vectors=self._plan.eckt.vectors,
            resume=kept,
            progress=self._progress,
            **self._plan.design.arguments(setup),
        )
        trainings = comparison.trainings.groupby(["assignment", "model"])
        finished = {}
        for metrics in _records(comparison.metrics):
            cell = metrics["assignment"], metrics["model"]
            finished[Job(setup, *cell)] = {
                "metrics": metrics,
                "trainings": _records(trainings.get_group(cell)),
                "run": comparison.run,
            }
        files.write_files({self.file(job): x for job, x in finished.items()}, True, comparison.run)
        self.results |= finished


def _steps(jobs: Iterable[Job]) -> list[tuple[Setup, str, list[str]]]:
    """Gathers jobs into calls of `compare`, which runs their trainings side by side."""
    models_of: dict[tuple[Setup, str], list[str]] = {}
    for setup, assignment, model in jobs:
        models_of.setdefault((setup, assignment), []).append(model)
    return [(*shared, models) for shared, models in models_of.items()]


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return json.loads(table.to_json(orient="records", double_precision=15))
