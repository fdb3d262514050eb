"""The one input of every model: students' histories, laid end to end.

Axes: `B` histories, `N` attempts, `K` items of an attempt, `Q` items, `P` paths of a submission,
`U` distinct paths. An item is a problem, or a skill where a log has skills and no code.
"""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from pktjax.errors import InputError
from pktjax.features.segments import strictly_earlier

Array = Any  # NumPy's on the host and JAX's on a device

NONE = -1  # pads `items`, `paths` and lists of histories
UNKNOWN = 1  # the token or path id of anything outside the vocabulary; 0 is kept for padding
RESERVED_IDS = 2

# In a model's needs: one of the user's columns, which names its input too; the word that such a
# column is known in advance; and the wish for one item where an attempt has several skills.
COLUMN, KNOWN, JOINT_SKILLS = "column:", "known:", "joint-skills"
FITTED = ("paths", "path_table", "difficulty", "problems", "summaries")  # to a fold's training rows


class Sizes(NamedTuple):
    """How many rows a model's tables need."""

    items: int
    tokens: int = 0
    paths: int = 0
    problems: int = 0


class Evidence(NamedTuple):
    """How attempts went, beyond right or wrong. Like `correct`, only later rows may read it."""

    score: Array  # [N] float32 from 0 to 1; else the share of tests passed; else `correct`
    compile_error: Array  # [N] bool
    layout_errors: Array  # [N] float32, the share of tests failed on the output's format
    crashes: Array  # [N] float32, the share that crashed or ran past a limit
    verdicts: Array  # [N] uint32, equal where all verdicts are
    lines: Array  # [N, 64] uint8, the code's lines counted by their hashes
    seconds: Array  # [N] int32, the time, wrapped around: only differences mean anything


class _Columns(dict[str, Array]):
    def __missing__(self, name: str) -> Array:
        raise InputError(f"To read the column {name!r}, give the model columns = ({name!r},).")


def _input(name: str) -> Any:
    return property(lambda attempts: attempts.inputs.get(name))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Attempts:
    """Histories in time order, one after another, followed by any amount of padding.

    A prediction for row `n` may read `items[n]`, `problems[n]`, `difficulty`, row `n` of the
    columns that are known in advance, and the first `visible[n]` rows of its own history. JAX does
    not check that ids are in range; `pack_attempts` does.
    """

    sizes: Sizes = dataclasses.field(metadata={"static": True})
    lengths: Array  # [B] int32, attempts in each history; 0 is allowed
    items: Array  # [N, K] int32, then NONE
    correct: Array  # [N] bool
    visible: Array  # [N] int32, the row's position, less the earlier rows that tie with it
    # Whatever else the model needs of each attempt, by the name of the need. All have N rows.
    inputs: dict[str, Any] = dataclasses.field(default_factory=dict)
    path_table: Array = None  # [U, 3] int32: start token, path, end token
    difficulty: Array = None  # [Q] int32, each item's rank by mean correctness
    lanes: int = dataclasses.field(default=0, metadata={"static": True})  # see `Capacity`

    # None, unless the model needs them.
    paths = _input("paths")  # [N, P] int32, rows of `path_table`, then NONE
    knowledge = _input("knowledge")  # [N, D] float32, a vector for each submission
    problems = _input("problems")  # [N] int32, also where items are skills; NONE if not trained on
    evidence = _input("evidence")  # `Evidence`
    summaries = _input("summaries")  # [N, D] history features, which `best` gives its network

    @property
    def columns(self) -> dict[str, Array]:
        """[N] float32 for each of the model's `columns`."""
        return _Columns({name: self.inputs[COLUMN + name] for name in named(COLUMN, self.inputs)})

    def replace(self, **values: Any) -> Self:
        """A copy with other fields or inputs. None removes an input."""
        fields = {name: values.pop(name) for name in vars(self) if name in values}
        inputs = {name: x for name, x in (self.inputs | values).items() if x is not None}
        fields.setdefault("inputs", inputs)
        return dataclasses.replace(self, **fields)

    def map_rows(self, function: Callable[[str, Array], Array]) -> Self:
        """Applies `function(name, array)` to every array that has a row for each attempt."""
        rows = {"items": self.items, "correct": self.correct, "visible": self.visible} | self.inputs
        return self.replace(
            **{name: jax.tree.map(partial(function, name), x) for name, x in rows.items()}
        )

    @property
    def count(self) -> jax.Array:
        """[] The number of real attempts."""
        return jnp.sum(self.lengths, dtype=jnp.int32)

    @property
    def mask(self) -> jax.Array:
        """[N] True for real attempts."""
        return jnp.arange(len(self.correct)) < self.count

    @property
    def history(self) -> jax.Array:
        """[N] Each row's history."""
        return locate_rows(self.lengths, len(self.correct))[0]

    @property
    def position(self) -> jax.Array:
        """[N] Each row's place in its history, from 0."""
        return locate_rows(self.lengths, len(self.correct))[1]

    @property
    def latest_visible(self) -> jax.Array:
        """[N] The last row that each prediction may read, or N where there is none."""
        rows = len(self.correct)
        latest = jnp.arange(rows) - self.position + self.visible - 1
        return jnp.where(self.mask & (self.visible > 0), latest, rows)

    @property
    def responses(self) -> jax.Array:
        """[N, K] The ones of DKT's input: `item` if right, `Q + item` if wrong, then NONE."""
        responses = self.items + jnp.where(self.correct, 0, self.sizes.items)[:, None]
        return jnp.where(self.items == NONE, NONE, responses).astype(jnp.int32)


def named(prefix: str, needs: Iterable[str]) -> list[str]:
    """The columns that `needs` names with `COLUMN` or `KNOWN`."""
    return sorted(need.removeprefix(prefix) for need in needs if need.startswith(prefix))


def locate_rows(lengths: Array, rows: int) -> tuple[jax.Array, jax.Array]:
    """The history and position of each of `rows` rows. Padding counts on in the last history."""
    row = jnp.arange(rows, dtype=jnp.int32)
    starts = jnp.cumsum(lengths, dtype=jnp.int32) - lengths
    # Comparing with every start compiles much faster, but its cost grows with their number.
    method = "compare_all" if len(lengths) <= 256 else "scan"
    history = jnp.searchsorted(starts, row, side="right", method=method) - 1
    return history, row - starts[history]


def pack_attempts(
    sizes: Sizes,
    items: Array,
    correct: Array,
    mask: Array = None,
    *,
    moment: Array = None,
    paths: Array = None,
    difficulty: Array = None,
    knowledge: Array = None,
    problems: Array = None,
    evidence: Evidence | None = None,
    columns: Mapping[str, Array] | None = None,
) -> Attempts:
    """Packs `B` histories of up to `T` attempts. It checks every id, unless the arrays are traced.

    Args:
        items: [B, T] ids below `sizes.items`. Or [B, T, K] for several skills, padded with -1.
        correct: [B, T] 0 or 1.
        mask: [B, T] true for real attempts, wherever the padding is; by default, all.
        moment: [B, T] nondecreasing times. Attempts with equal times do not see each other.
            JAX holds times in 32 bits by default, so give it small whole numbers to trace.
        paths: [B, T, P, 3] ids of start token, path and end token. A path of id 0 is padding.
        difficulty: [Q] each item's rank.
        knowledge: [B, T, D] vectors.
        problems: [B, T] ids below `sizes.problems`.
        evidence: With [B, T] in place of each field's first axis.
        columns: [B, T] numbers, by name.

    Returns:
        B * T rows with the real ones first: `padded[mask] = logits[: mask.sum()]` unpacks a result.

    Example:
        >>> sizes, items = pktjax.models.Sizes(items=3), np.array([[0, 0, 2], [1, 0, 0]])
        >>> mask = np.array([[True, True, True], [True, False, False]])
        >>> pktjax.models.pack_attempts(sizes, items, items > 0, mask=mask).lengths.tolist()
        [3, 1]
    """
    given = items, correct, mask, moment, paths, difficulty, knowledge, problems, evidence, columns
    is_traced = any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(given))
    xp: Any = jnp if is_traced else np
    items = xp.asarray(items)
    real = xp.ones(items.shape[:2], bool) if mask is None else xp.asarray(mask, bool)
    order, row = xp.argsort(~real.ravel(), stable=True), xp.arange(real.size)

    def packed(name: str, values: Array, rank: int) -> Array:
        array = xp.asarray(values)
        if array.ndim != rank or array.shape[:2] != real.shape:
            raise InputError(
                f"{name} needs {rank} axes that start with {real.shape}, not {array.shape}."
            )
        rows = array.reshape(real.size, *array.shape[2:])[order]
        return xp.where(row < real.sum(), rows.T, xp.zeros_like(rows.T)).T

    def ids(name: str, array: Array, bound: Array, least: int = 0) -> Array:
        if not is_traced and (wrong := (array < least) | (array >= bound) | (array % 1 != 0)).any():
            wanted = f"whole, from 0 and below {np.asarray(bound)}"
            raise InputError(f"{name} must be {wanted}, not {array[wrong][0]}.")
        return array.astype(np.int32)

    several = items.ndim == 3
    items = ids("items", packed("items", items, 2 + several), sizes.items, NONE * several)
    position = packed("mask", real.cumsum(axis=1, dtype=np.int32) - 1, 2)
    if moment is not None and not isinstance(moment, jax.Array):  # JAX would round large times
        moment = np.unique(moment, return_inverse=True)[1].reshape(np.shape(moment))
    times = position if moment is None else packed("moment", moment, 2)
    if not is_traced and np.any((position > 0) & (times < np.roll(times, 1))):
        raise InputError("moment must not decrease within a history.")
    start, end = strictly_earlier(times, row - position)
    inputs = {COLUMN + k: packed(k, x, 2).astype("f4") for k, x in (columns or {}).items()}
    if difficulty is not None:
        inputs["difficulty"] = ids("difficulty", xp.asarray(difficulty), sizes.items)
    if knowledge is not None:
        inputs["knowledge"] = packed("knowledge", knowledge, 3).astype("f4")
    if problems is not None:
        inputs["problems"] = ids("problems", packed("problems", problems, 2), sizes.problems)
    if evidence is not None:
        fields = (packed(name, x, 2 + (name == "lines")) for name, x in evidence._asdict().items())
        inputs["evidence"] = Evidence(*fields)
    if paths is not None:
        triples = ids("paths", packed("paths", paths, 4), [sizes.tokens, sizes.paths, sizes.tokens])
        table, rows = triples.reshape(-1, 3), xp.arange(triples.size // 3)
        if not is_traced:  # the models work once on each row of the table
            table, rows = np.unique(table, axis=0, return_inverse=True)
        rows = xp.where(triples[..., 1] == 0, NONE, rows.reshape(triples.shape[:2]))
        # One size for all inputs of a shape, so that a jitted model is compiled once.
        table = xp.pad(table, ((0, rows.size - len(table)), (0, 0)))
        inputs |= {"paths": rows.astype(np.int32), "path_table": table}
    return Attempts(
        sizes=sizes,
        lengths=real.sum(axis=1, dtype=np.int32),
        items=items if several else items[:, None],
        correct=ids("correct", packed("correct", correct, 2), 2).astype(bool),
        visible=(end - start).astype(np.int32),
    ).replace(**inputs)
