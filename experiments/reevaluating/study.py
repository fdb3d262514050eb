"""Runs the parts in turn, and writes each as soon as it is finished."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pktjax
from pktjax.estimators import runs
from pktjax.evaluation.splits import FEWEST_STUDENTS
from pktjax.progress import Progress
from pktjax.writing import files

from . import course, eckt, order_figure, remarks
from .design import Design
from .parts import PARTS, Material
from .plan import MODELS, Plan
from .trainer import Compare, Trainer

KEPT = "finished"  # the folder of the jobs' results


@dataclasses.dataclass(frozen=True)
class Request:
    out: Path
    part: str | None = None  # by default, all
    design: Design = dataclasses.field(default_factory=Design)
    assignments: Sequence[str] | None = None
    models: Sequence[str] = tuple(MODELS.values())
    vectors: Path | None = None
    encoder: str | None = None
    student: str | None = None
    overwrite: bool = False
    resume: bool = False

    @property
    def parts(self) -> list[str]:
        return [self.part] if self.part else list(PARTS)

    @property
    def record(self) -> Path:
        return self.out / (f"{self.part}.run.json" if self.part else "run.json")

    @property
    def files(self) -> list[Path]:
        return [*(self.out / x for part in self.parts for x in PARTS[part].files), self.record]

    def check(self, *inputs: Path | str) -> None:
        if unknown := [name for name in self.models if name not in MODELS.values()]:
            raise pktjax.InputError(
                f"--models takes {', '.join(MODELS.values())}, not {unknown[0]!r}."
            )
        if self.overwrite and self.resume:
            raise pktjax.InputError(
                "Give --overwrite to train anew or --resume to go on, not both."
            )
        if self.vectors and self.encoder:
            raise pktjax.InputError("--encoder makes vectors, so it cannot go with --vectors.")
        # A part's files were written either with its own record or with that of a whole run.
        records = [dataclasses.replace(self, part=x).record for x in (None, *self.parts)]
        paths = [*self.files, *records, self.out / KEPT / "any.json"]
        files.check_writable(paths, True, *inputs, self.vectors)
        if not (self.overwrite or self.resume) and (there := [*filter(Path.exists, self.files)]):
            raise pktjax.InputError(
                f"{there[0]}: already exists. Give --overwrite to start anew, or --resume to "
                "replace it but keep the trainings that are finished."
            )


class _Noting(Progress):
    """Passes events on, but each note only once: every comparison repeats those on the log."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._said = progress, set()
        self.expect, self.epoch, self.finished = progress.expect, progress.epoch, progress.finished

    def note(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._progress.note(text)


def run(
    log: pktjax.Log, request: Request, compare: Compare, progress: Progress | None = None
) -> None:
    """Writes the request's files. All that can be refused is, before the first is touched."""
    request.check(*(entry["name"] for entry in log.inputs))
    progress = _Noting(progress or Progress())
    notes = runs.Notes(progress)
    runs.open_log(log, notes)
    plan = _plan(log, request)
    excerpt = order_figure.excerpt(plan, request.student)
    plan = _with_eckt(plan, request, progress)
    notes.say(*remarks.about_identity(plan))
    jobs = {part: plan.jobs(PARTS[part].experiments) for part in request.parts}
    if empty := [part for part in jobs if PARTS[part].experiments and not jobs[part]]:
        raise pktjax.InputError(
            f"{log.name}: {PARTS[empty[0]].label} would be empty. It needs an assignment with "
            f"{FEWEST_STUDENTS} students, and dkt among --models unless other models can fill it."
        )

    trainer = Trainer(plan, request.out / KEPT, compare, progress)
    kept = [trainer.file(job) for own in jobs.values() for job in own]
    if request.resume and kept and not any(map(Path.exists, kept)):
        notes.say(f"Nothing in {request.out / KEPT} fits these data and settings.")
    # Files of an earlier run must not be left among those of one that stops half-way.
    records = [dataclasses.replace(request, part=part).record for part in request.parts]
    for path in (*request.files, *records, *(kept if request.overwrite else ())):
        path.unlink(missing_ok=True)
    for number, part in enumerate(request.parts, 1):
        trainer.run(jobs[part], PARTS[part].label)
        made = PARTS[part].make(Material(plan, trainer.results, excerpt))
        record = _record(plan, request, trainer, notes, request.parts[:number])
        contents = {request.out / name: content for name, content in made.items()}
        files.write_files(contents | {request.record: record}, True, record)
        progress.note(f"Wrote {', '.join(made)} in {request.out}.")


def _plan(log: pktjax.Log, request: Request) -> Plan:
    if "file-order" in log.flaws:
        raise pktjax.InputError(
            "--file-order would undo TAlign in every row. Table 2 has its own rows in file order."
        )
    shapes = course.measure(log, request.assignments)
    return Plan(
        log, shapes, request.design, request.models, eckt.left_out("--models does not name eckt")
    )


def _with_eckt(plan: Plan, request: Request, progress: Progress) -> Plan:
    rows = (row for part in request.parts for x in PARTS[part].experiments for row in x.rows)
    if "eckt" not in plan.models or not any(row.model == "ECKT" for row in rows):
        return plan
    choice = eckt.left_out("there is no code")
    if assignments := list(plan.trainable.index[plan.trainable["with_code"] > 0]):
        choice = eckt.choose(
            plan.log, assignments, request.vectors, request.encoder, plan.design.quick, progress
        )
    progress.note(choice.about)
    return dataclasses.replace(plan, eckt=choice)


def _record(
    plan: Plan, request: Request, trainer: Trainer, notes: runs.Notes, finished: list[str]
) -> dict[str, Any]:
    of_runs = [result["run"] for result in trainer.results.values()]
    record = runs.record(
        plan.log,
        (flaw for each in of_runs for flaw in each["flaws"]),
        notes,
        command="reevaluation",
        mode=plan.design.mode,
        trimmed=plan.design.quick,
        codeworkout=plan.is_codeworkout,
        eckt=plan.eckt.about,
        parts={"finished": finished, "unfinished": request.parts[len(finished) :]},
        comparisons=[
            {name: each[name] for name in ("settings", "seeds", "flaws", "notes")}
            for number, each in enumerate(of_runs)
            if each not in of_runs[:number]
        ],
    )
    record["inputs"] += filter(None, [plan.eckt.input])
    return record
