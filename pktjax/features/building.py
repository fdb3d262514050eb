"""What can be worked out from each attempt alone. Nothing here is fitted, so nothing can leak."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from hashlib import blake2b
from operator import itemgetter
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
import pandas as pd

from pktjax.code import CodePaths, PathSettings
from pktjax.errors import InputError, check_choice, check_whole
from pktjax.features.attempts import COLUMN, JOINT_SKILLS, KNOWN, Evidence, named
from pktjax.features.evidence import COLUMNS, PASSES, evidence_of, verdicts_in
from pktjax.features.knowledge import OpenedVectors, Vectors, match_vectors, open_vectors
from pktjax.features.submissions import read_code
from pktjax.reading import Log
from pktjax.reading.merging import SKILL_SEPARATOR, as_problem, skills_in
from pktjax.reading.numbers import FLAGS, parse_numbers, value_text
from pktjax.reading.table import Table, plain

HOW_TO_GET_VECTORS = (
    "ECKT needs a knowledge vector for each submission. `pktjax vectors DATA --out FILE.npz` "
    "makes them with a language model, or with --code-only for eckt-code. Pass the file as "
    "--vectors FILE (vectors= in Python). docs/knowledge-vectors.md says more."
)

# Added columns, under names that no column of a log can have.
ITEM, CODE_ROW, PROBLEM = "\0item", "\0code row", "\0problem"
_ROW_OF = "\0row of "  # and the name of one of `Features.arrays`
_KNOWN_BEFORE = (
    "row",
    "moment",
    "student",
    "assignment",
    "problem",
    "skill",
    "time",
    "order",
    "language",
)


@dataclasses.dataclass(frozen=True)
class FeatureSettings:
    """How attempts become arrays. A saved model keeps these, and predicts with them."""

    paths: PathSettings = dataclasses.field(default_factory=PathSettings)
    context: int | None = None  # the most earlier attempts that a prediction reads
    index: Literal["problem", "skill"] | None = None  # by default, skills if there is no code
    language: str | None = None  # of code whose language the log does not give; else guessed
    # What counts equally in the loss. By default students, or answers for skills and some models.
    loss_per: Literal["student", "answer"] | None = None
    vectors_origin: str | None = None  # the models behind the knowledge vectors, if they say
    evidence: tuple[str, ...] | None = None  # the columns that give it; by default, all there are

    def __post_init__(self) -> None:
        if self.context is not None:
            check_whole("The context", self.context)
        check_choice("The index", self.index, ("problem", "skill", None))
        check_choice("`loss_per`", self.loss_per, ("student", "answer", None))
        if self.evidence is not None:
            object.__setattr__(self, "evidence", tuple(self.evidence))
            if unknown := set(self.evidence) - set(COLUMNS):
                raise InputError(f"Evidence is in {', '.join(COLUMNS)}, not {min(unknown)!r}.")

    def over(self, earlier: Mapping[str, Any]) -> "FeatureSettings":
        """Where these are the defaults, takes an earlier run's, from `dataclasses.asdict`."""
        usual, earlier = FeatureSettings(), dict(earlier)
        paths = {k: x for k, x in vars(self.paths).items() if x != getattr(usual.paths, k)}
        chosen = {k: x for k, x in vars(self).items() if x != getattr(usual, k)}
        chosen["paths"] = PathSettings(**earlier.get("paths", {}) | paths)
        return FeatureSettings(**earlier | chosen)


class Features(NamedTuple):
    """Attempts, grouped by student and in time order, with their paths and vectors."""

    table: pd.DataFrame  # the log's, with `ITEM`, and each attempt's row of `code` and `arrays`
    settings: FeatureSettings  # with the defaults settled, where a model needed them
    code: CodePaths | None
    arrays: dict[str, Any]  # the `Attempts.inputs` that no fold changes
    needs: Collection[str]
    notes: tuple[str, ...]
    inputs: tuple[dict[str, Any], ...]  # the vectors' size, hash and making, for the run's record
    memory: float | None = None  # the bytes that predicting may use; by default, most that is free

    def only(self, needs: Collection[str]) -> "Features":
        """Without what a model does not read, which would cost it time in every batch."""
        return self._replace(
            needs=needs,
            code=self.code if "paths" in needs else None,
            arrays={name: x for name, x in self.arrays.items() if name in needs},
            table=self.table.drop(columns=[PROBLEM] * ("problems" not in needs), errors="ignore"),
        )

    def inputs_of(self, places: np.ndarray) -> dict[str, Any]:
        """`arrays`, with a row for each of these places in `table`."""
        rows = {name: self.table[_ROW_OF + name].to_numpy()[places] for name in self.arrays}
        return {name: jax.tree.map(itemgetter(rows[name]), x) for name, x in self.arrays.items()}

    @property
    def vectors(self) -> np.ndarray | None:
        return self.arrays.get("knowledge")

    @property
    def loss_per(self) -> str:
        by_answer = self.settings.index == "skill" or "loss-per-answer" in self.needs
        return self.settings.loss_per or ("answer" if by_answer else "student")

    def where(self, keep: "pd.Series[bool] | np.ndarray") -> "Features":
        return self._replace(table=self.table[np.asarray(keep)])

    def take(self, places: Any) -> "Features":
        return self._replace(table=self.table.iloc[places])

    def with_outcomes_of(self, source: np.ndarray) -> "Features":
        """Each row keeps what is known before its answer, and takes the rest from row `source`."""
        declared = named(KNOWN, self.needs)
        known = {*map(plain, (*_KNOWN_BEFORE, *declared))}
        own = {ITEM, PROBLEM, *(_ROW_OF + COLUMN + name for name in declared)}
        outcomes = [x for x in self.table if x not in own and plain(x) not in known]
        table = self.table.assign(**self.table[outcomes].take(source).set_axis(self.table.index))
        arrays = dict(self.arrays)
        if "evidence" in arrays:  # which holds the time too
            arrays["evidence"] = _evidence(table, self.settings)
            table[_ROW_OF + "evidence"] = np.arange(len(table))
        return self._replace(table=table, arrays=arrays)

    def item_names(self) -> pd.Series:
        """A row for each item of each attempt, indexed by the attempt's place in `table`."""
        items = self.table[ITEM].reset_index(drop=True)
        if (
            self.settings.index == "skill"
            and items.str.contains(SKILL_SEPARATOR, regex=False).any()
        ):
            if JOINT_SKILLS in self.needs:
                return items.map({cell: as_problem(cell) for cell in items.unique()})
            return items.map({cell: skills_in(cell) for cell in items.unique()}).explode()
        return items


def identities(names: Iterable[str]) -> np.ndarray:
    """A uint64 for each name. Saved models store these, so they must never change."""
    encoded = (name.encode(errors="surrogatepass") for name in names)
    return np.frombuffer(b"".join(blake2b(x, digest_size=8).digest() for x in encoded), "<u8")


def has_code(table: pd.DataFrame) -> bool:
    return "code" in table and bool(table["code"].str.strip().ne("").any())


def build_features(
    log: Log,
    table: pd.DataFrame,
    needs: Collection[str],
    settings: FeatureSettings,
    vectors: Vectors | None = None,
) -> Features:
    """Works out what `needs` names for `table`, which is all or part of `log.attempts`."""
    index = settings.index or ("skill" if log.has_skills and not has_code(table) else "problem")
    settings = dataclasses.replace(settings, index=index)
    table = table.assign(**{ITEM: table[index]})
    code, inputs = None, []
    arrays: dict[str, Any] = {COLUMN + x: _numbers(log, table, x) for x in named(COLUMN, needs)}
    rows = {}  # of the arrays that are not in the table's order
    notes: list[str] = []
    # A fitted model may be given attempts whose code is all empty; fitting on them is a mistake.
    if "paths" in needs and not (has_code(table) or ("code" in table and settings.language)):
        raise InputError(
            f"{log.name}: has no code, which this model reads. If it is in a column of another "
            "name, give --column code=NAME."
        )
    if "knowledge" in needs:
        if vectors is None:
            raise InputError(HOW_TO_GET_VECTORS)
        opened = open_vectors(vectors)
        opened.check_kind(needs)
        settings = dataclasses.replace(settings, vectors_origin=_origin(opened, settings, notes))
        arrays["knowledge"], rows["knowledge"] = match_vectors(opened, log, table)
        inputs.append(opened.input)
    if "paths" in needs:
        if index == "skill":
            raise InputError("Models that read code index problems, not skills.")
        code, language = read_code(log, table, settings.language, settings.paths, notes)
        settings = dataclasses.replace(settings, language=language)
        table = table.assign(**{CODE_ROW: code.source})

    if "problems" in needs:
        place, names = pd.factorize(table["problem"])
        table = table.assign(**{PROBLEM: identities(names)[place]})
    if "evidence" in needs:
        columns = _evidence_columns(log, table, settings, notes)
        settings = dataclasses.replace(settings, evidence=columns)
        arrays["evidence"] = _evidence(table, settings)
    table = table.assign(**{_ROW_OF + x: rows.get(x, np.arange(len(table))) for x in arrays})
    return Features(table, settings, code, arrays, needs, tuple(notes), tuple(inputs))


def _numbers(log: Log, table: pd.DataFrame, name: str) -> np.ndarray:
    """[N] float32, one of the user's own columns."""
    own = table[[x for x in table if not str(x).startswith("\0")]].set_index("row")
    cells = Table(log.name, own, lambda row: f"row {row}")
    if (label := cells.find(name)) is None:
        raise cells.missing(repr(name), "The model reads it.")
    values = own[label]
    if not pd.api.types.is_numeric_dtype(values):
        text = value_text(cells, label).str.lower().replace(FLAGS)
        values = parse_numbers(cells, label, text)
    numbers = values.to_numpy(np.float64, na_value=np.nan)
    cells.refuse(
        pd.Series(~(np.abs(numbers) <= np.finfo(np.float32).max), own.index),
        label,
        "is not a number, and the model needs one. Number any categories, and fill any gaps, with "
        "a second column of 0 and 1 if it matters where they were.",
    )
    return numbers.astype(np.float32)


def _evidence(table: pd.DataFrame, settings: FeatureSettings) -> Evidence:
    return evidence_of(dict(table.items()), [x for x in settings.evidence or () if x in table])


def _evidence_columns(
    log: Log, table: pd.DataFrame, settings: FeatureSettings, notes: list[str]
) -> tuple[str, ...]:
    if settings.evidence is None:
        found = tuple(name for name in COLUMNS if name in table)
        notes.append(f"The evidence of earlier attempts is in: {', '.join(['correct', *found])}.")
        of_right = table["tests"][table["correct"] == 1].unique() if "tests" in found else ()
        if unknown := {x for tests in of_right for x in verdicts_in(tests)} - set(PASSES):
            notes.append(
                f"Correct attempts have the verdict {min(unknown)!r}, which gives a wrong attempt "
                f"no partial score. Write a pass as one of {', '.join(PASSES)}."
            )
        return found
    # Scores may be missing, and the reader drops the column if all are.
    if "score" in settings.evidence and "score" not in table:
        notes.append("No attempt has a score, so its tests or its answer stand in.")
    if missing := [name for name in settings.evidence if name not in (*table, "score")]:
        raise InputError(
            f"{log.name}: has no column {missing[0]!r}, which the model reads as evidence."
        )
    return settings.evidence


def _origin(opened: OpenedVectors, settings: FeatureSettings, notes: list[str]) -> str | None:
    fitted_on, origin = settings.vectors_origin, opened.origin()
    if fitted_on and origin and fitted_on != origin:
        raise InputError(f"{opened.name}: holds {origin}, but the model was fitted on {fitted_on}.")
    if opened.record:
        labelled = " Their texts are model-labelled." * (opened.record["kind"] == "text")
        notes.append(f"The knowledge vectors are of {origin}.{labelled}")
    return fitted_on or origin
