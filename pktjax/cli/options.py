"""Options that several commands share.

Each group is a dataclass. A command takes it as one argument, and `with_groups` shows its fields
to Typer as that command's own options.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

import pktjax
from pktjax.errors import InputError

if TYPE_CHECKING:
    from pktjax.estimators.runs import Seeds
    from pktjax.reading import Log

Data = Annotated[Path, Argument(metavar="DATA", help="A table, a folder or a zip of attempts.")]
Assignments = Annotated[
    list[str] | None, Option("--assignment", help="Use only this assignment. Repeatable.")
]
Skills = Annotated[
    list[str] | None, Option("--skill", help="Use only this skill, by its whole name. Repeatable.")
]
AllowUnseen = Annotated[
    bool, Option("--allow-unseen", help="Go on even if nearly every problem or skill is new.")
]
Vectors = Annotated[Path | None, Option(help="ECKT's knowledge vectors, as .npy or .npz.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace results that pktjax wrote.")]
Cluster = Annotated[
    str | None, Option(metavar="ADDRESS", help="Fit on the workers of this Dask scheduler.")
]
Protocol = Annotated[
    Literal["holdout", "all-students", "time"],
    Option(help="Test on a fifth of the students, on each student once, or after a time."),
]

MODEL_HELP = (
    "best, boosted, dkt, dkt-plus, dkvmn, sakt, akt, rekt, qikt, "
    "code-dkt, eckt, eckt-code, simplekt, evidence-kt, bkt, item-mean, pfa, best-lr, "
    "das3h, irt, ensemble, a variant such as bkt+forget, or module:name."
)


def column_map(pairs: list[str] | None, example: str) -> dict[str, str]:
    columns = {}
    for pair in pairs or ():
        name, _, yours = pair.partition("=")
        if not yours:
            raise InputError(f"--column takes NAME=YOURS, as in {example}, not {pair!r}.")
        columns[name.strip()] = yours
    return columns


def _reading(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel="Reading the log", **settings)


def _training(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel="Training", **settings)


@dataclasses.dataclass
class Reading:
    column: Annotated[
        list[str] | None,
        _reading(metavar="NAME=YOURS", help="A column's name, as in student=UserID. Repeatable."),
    ] = None
    full_mark: Annotated[float | None, _reading(help="The full score, if it is not 1.")] = None
    day_first: Annotated[
        bool | None, _reading("--day-first/--month-first", help="How to read 01/02/2024.")
    ] = None
    encoding: Annotated[str | None, _reading(help="The text encoding, if not UTF-8.")] = None
    language: Annotated[str | None, _reading(help="java, python, c or cpp.")] = None
    right: Annotated[
        list[str] | None,
        _reading(metavar="WORD", help="An outcome that is right; the rest are wrong. Repeatable."),
    ] = None
    no_outcome: Annotated[
        list[str] | None,
        _reading(metavar="VALUE", help="An outcome that means no answer. Repeatable."),
    ] = None
    skill_separator: Annotated[
        str | None,
        _reading(metavar="TEXT", help="Splits a cell of several skills; none keeps it whole."),
    ] = None
    time_unit: Annotated[
        Literal["s", "ms"] | None, _reading(help="The time is a count of these from some start.")
    ] = None
    repeats: Annotated[
        Literal["merge", "keep"] | None,
        _reading(help="Rows that look like copies are one attempt, or are real."),
    ] = None
    rows_in_order: Annotated[
        bool | None, _reading("--rows-in-order", help="Each student's rows are oldest first.")
    ] = None
    keep_ties: Annotated[
        bool | None, _reading("--keep-ties", help="Attempts with equal times really tie.")
    ] = None
    file_order: Annotated[
        bool | None,
        _reading("--file-order", help="Flaw: keep the file's order, whatever the times."),
    ] = None
    trust_ties: Annotated[
        bool | None,
        _reading("--trust-ties", help="Flaw: trust the file's order among equal times."),
    ] = None

    def read(self, data: Path, test: Path | None = None) -> "Log":
        return pktjax.read_log(data, test=test, **self.keywords())

    def keywords(self) -> dict[str, Any]:
        """The keywords of `read_log` that were given."""
        given = {name: x for name, x in vars(self).items() if x is not None and x != []}
        given["columns"] = column_map(given.pop("column", None), "student=UserID")
        if given.pop("file_order", None):
            given["order"] = "file"
        return given


@dataclasses.dataclass
class TrainingOptions:
    assignment: Assignments = None
    skill: Skills = None
    pool: Annotated[bool, _training("--pool", help="Treat all assignments as one.")] = False
    context: Annotated[
        int | None, _training(help="The most earlier attempts that a prediction reads.")
    ] = None
    index: Annotated[
        Literal["problem", "skill"] | None,
        _training(help="What a network's items are.", show_default="skill, if there is no code"),
    ] = None
    loss_per: Annotated[
        Literal["student", "answer"] | None,
        _training(help="What counts equally in the loss.", show_default="answer for skills"),
    ] = None
    max_paths: Annotated[
        int | None, _training(help="The most paths kept of one submission.", show_default="100")
    ] = None
    keep_paths: Annotated[
        Literal["spread", "first"] | None,
        _training(
            help="Take them from the whole program, or as in the paper, from its start.",
            show_default="spread",
        ),
    ] = None
    no_paths_if_unparsable: Annotated[
        bool,
        _training("--no-paths-if-unparsable", help="As in the paper: broken code has no paths."),
    ] = False
    vectors: Vectors = None
    split_seed: Annotated[int, _training(help="Draws the students who are held out.")] = 1
    fold_seed: Annotated[int, _training(help="Deals the others into folds.")] = 1024
    weight_seed: Annotated[
        int | None,
        _training(help="Draws weights, batches and dropout.", show_default="128; 0 for fixed runs"),
    ] = None
    memory: Annotated[
        float | None,
        _training(metavar="GB", help="For trainings. By default, most of what is free."),
    ] = None
    precision: Annotated[
        Literal["float32", "tf32", "bfloat16", "fast"],
        _training(help="Of training on an accelerator. With fast, a seed's results vary."),
    ] = "float32"
    bfloat16: Annotated[bool, _training("--bfloat16", help="Means --precision bfloat16.")] = False
    cluster: Cluster = None

    def paths(self) -> dict[str, Any]:
        """The fields of `PathSettings` that were given."""
        unparsable = "no-paths" if self.no_paths_if_unparsable else None
        given = {"max_paths": self.max_paths, "keep": self.keep_paths, "unparsable": unparsable}
        return {name: x for name, x in given.items() if x is not None}

    def arguments(self, usual: "Seeds") -> dict[str, Any]:
        """The arguments that `compare` and `fit` share."""
        weight_seed = usual.weights if self.weight_seed is None else self.weight_seed
        paths = pktjax.PathSettings(**self.paths())
        return {
            "assignments": self.assignment,
            "skills": self.skill,
            "pool": self.pool,
            "seeds": pktjax.Seeds(self.split_seed, self.fold_seed, weight_seed),
            "features": pktjax.FeatureSettings(
                paths, self.context, self.index, loss_per=self.loss_per
            ),
            "vectors": self.vectors,
            "cluster": self.cluster,
            "memory": None if self.memory is None else self.memory * 1e9,
            "precision": "bfloat16" if self.bfloat16 else self.precision,
        }


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    own = inspect.signature(command).parameters
    kinds = Reading, TrainingOptions
    groups = {x.name: x.annotation for x in own.values() if x.annotation in kinds}
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def call(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in fields[name]})
        command(**values)

    shown = [x for name, x in own.items() if name not in groups]
    shown += [x for group in fields.values() for x in group.values()]
    call.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    call.__annotations__ = {x.name: x.annotation for x in shown}
    return call
