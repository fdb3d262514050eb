"""A model as a function of one student's sequence. Batching and windowing are done for it."""

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import flax.errors
import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from pktjax.errors import InputError, check_whole
from pktjax.features.attempts import JOINT_SKILLS, NONE, Array, Attempts
from pktjax.models.contract import (
    Params,
    call_parameters,
    flaws_of,
    name_of,
    needs_of,
    run_module,
    trainable,
    weighted_loss,
)
from pktjax.models.dropout import Dropout, drop
from pktjax.models.kernels.rows import map_rows, mean_of_rows, on_cpu, read_rows, sum_rows

_SHORTEST = 16  # of the lengths that a CPU pads windows to
_SEARCH = "scan_unrolled"  # a loop would cost an accelerator a launch at each turn
_CPU_ROWS, _ACCELERATOR_ROWS = 512, 16_384  # computed at once, which bounds the memory


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Sequence(Attempts):
    """`T` attempts of one student in time order, then padding, where `mask` is false.

    The prediction for attempt `t` may read its own item and problem, its columns that are known in
    advance, and all of the first `visible[t]` attempts. That is fewer than `t` inside a tie.

    It has the fields of `Attempts` too, such as `correct`, `mask`, `visible` and `columns`.
    """

    window: int = dataclasses.field(default=0, metadata={"static": True})  # T is never more
    dropout: Dropout | None = None  # for `drop`

    @classmethod
    def of(cls, attempts: Attempts, history: Array = 0, length: int | None = None) -> "Sequence":
        """The first `length` attempts of one history, which may be traced. By default, all."""
        lengths = jnp.asarray(attempts.lengths)
        check_whole("The length", length := len(attempts.correct) if length is None else length)
        if not isinstance(history, jax.Array):
            check_whole("The history", history, 0, len(lengths) - 1)
        first = jnp.cumsum(lengths)[history] - lengths[history]
        return _cut(attempts, first + jnp.arange(length), lengths[history].clip(max=length), 0)

    @property
    def item(self) -> jax.Array:
        """[T] Below `num_items`. Unless the model needs "skills", several are one joint item."""
        if self.items.shape[1] > 1:
            raise InputError(
                "Some attempts have several skills, so `sequence.item` would lose some. Read "
                "`sequence.items`, or call `sequence.embed(table)`."
            )
        return self.items[:, 0].clip(min=0)

    @property
    def num_items(self) -> int:
        """Items are problems, or skills where a log has skills and no code."""
        return self.sizes.items

    @property
    def item_shares(self) -> jax.Array:
        """[T, num_items] One-hot, or equal shares of 1 for an attempt's several items."""
        ones = jax.nn.one_hot(self.items, self.num_items, dtype=jnp.float32).sum(axis=1)
        return ones / ones.sum(axis=1, keepdims=True).clip(min=1)

    @property
    def problem(self) -> jax.Array:
        """[T] Below `num_problems`. Those that training never saw share the last id."""
        if self.problems is None:
            raise InputError('To read `sequence.problem`, give the model needs = ("problems",).')
        return jnp.where(self.problems == NONE, self.sizes.problems, self.problems)

    @property
    def num_problems(self) -> int:
        return self.sizes.problems + 1

    @property
    def attention_mask(self) -> jax.Array:
        """[T, 1 + T] True where an attempt may read a row of `with_start(values)`.

        Every attempt may read the start, since stock attention reads everything, the future
        included, where it may read nothing.
        """
        return jnp.arange(1 + len(self.visible)) <= self.visible[:, None]

    def with_start(self, values: jax.Array, start: Array = 0) -> jax.Array:
        """[1 + T, ...] `start`, which stands for an empty past, and then [T, ...] `values`."""
        return jnp.concatenate([jnp.broadcast_to(start, (1, *values.shape[1:])), values])

    def before(self, values: jax.Array, start: Array = 0) -> jax.Array:
        """[T, ...] The row of `values` for the latest strictly earlier attempt, or `start`."""
        return self.with_start(values, start)[self.visible]

    def embed(self, table: jax.Array) -> jax.Array:
        """[T, D] The mean of [num_items, D] `table`'s rows for each attempt's items."""
        return mean_of_rows(table, self.items)

    def drop(self, x: jax.Array, site: int) -> jax.Array:
        """Dropout of [T, D] at the grid's rate. Give each call in a model a `site` of its own."""
        return drop(x, self.dropout, self, site)


def _cut(attempts: Attempts, rows: jax.Array, length: jax.Array, skipped: Array) -> Sequence:
    """The first `length` of [T] `rows`, from a history whose first `skipped` are left out."""
    # Padding repeats a real attempt, so whatever is finite on real attempts is finite on it.
    rows = rows[jnp.minimum(jnp.arange(len(rows)), length - 1)]
    taken = attempts.map_rows(lambda _, x: jnp.asarray(x)[rows])
    taken = taken.replace(lengths=length[None], visible=(taken.visible - skipped).clip(min=0))
    return Sequence(**vars(taken), window=len(rows))


class _Windows(NamedTuple):
    """[N] each: the window in which each attempt is scored, if it were the window's last."""

    history: jax.Array
    first: jax.Array  # the row at which the window starts
    skipped: jax.Array  # the attempts of the history before that row
    passed: jax.Array  # the attempts of a long tie that earlier windows have scored
    length: jax.Array


def per_sequence(module: nn.Module | type[nn.Module], window: int = 200) -> "PerSequence":
    """Makes a model of a Flax module that maps `(sequence, train)` to [T] logits.

    Windows start every `window / 2` attempts, and each attempt is scored in one. An eighth of a
    window is kept for ties, whose attempts all read the same past; in training alone, those beyond
    that eighth may read less. A few windows are computed at a time, so memory does not grow with
    the square of a history. A CPU pads a short window only to a quarter or a sixteenth of `window`,
    unless a parameter's shape depends on T. An accelerator pads all, and never waits for the host.

    The result differentiates in reverse mode only. For `jvp` or `hessian`, apply `module` itself to
    a `Sequence.of` the attempts.

    Args:
        module: Is given a `Sequence`. Its fields are the model's hyperparameters.
        window: The most attempts in a sequence. A longer history is cut into overlapping windows.
            It is a hyperparameter too, named `sequence_window` if the module has a `window`.
    """
    is_class = isinstance(module, type) and issubclass(module, nn.Module)
    return PerSequence(module() if is_class else module, window)  # type: ignore[arg-type]


@dataclasses.dataclass(frozen=True)
class PerSequence:
    """A `Model` that cuts a batch into windows, and maps a module over them."""

    sequence_module: nn.Module
    window: int = 200
    splits_batches = True

    def __post_init__(self) -> None:
        if not isinstance(self.sequence_module, nn.Module):
            kind = type(self.sequence_module).__name__
            raise InputError(f"`per_sequence` takes a Flax Linen module, not a {kind}.")
        taken = call_parameters(self.sequence_module)
        if (
            len(taken) < 2
            or taken[1].name == "deterministic"
            or taken[1].kind == taken[1].KEYWORD_ONLY
        ):
            raise InputError(f"{name_of(self)} must have `__call__(self, sequence, train)`.")
        check_whole("The window", self.window, 2)
        try:
            hash(self)
        except TypeError as error:
            raise InputError(f"{name_of(self)} has a list or the like; use a tuple.") from error
        needs_of(self)

    @property
    def needs(self) -> frozenset[str]:
        needs = needs_of(self.sequence_module)
        return needs if "skills" in needs else needs | {JOINT_SKILLS}

    @property
    def flaws(self) -> tuple[str, ...]:
        return flaws_of(self.sequence_module)

    def init(self, key: jax.Array, attempts: Attempts) -> Params:
        dropout = Dropout(key, jnp.float32(0) if "dropout" in self.needs else None)
        sequence = Sequence.of(attempts, 0, self.window).replace(dropout=dropout)
        return trainable(self, self.sequence_module.init(key, sequence, True))

    def apply(self, params: Params, attempts: Attempts, dropout: Dropout | None = None) -> Array:
        return self.logits_and_losses(params, attempts, dropout)[0]

    def logits_and_losses(
        self, params: Params, attempts: Attempts, dropout: Dropout | None
    ) -> tuple[jax.Array, jax.Array]:
        def score(length: int, windows: _Windows, count: jax.Array, slot: jax.Array) -> jax.Array:
            run, block = partial(_run_windows, self, length), self._cpu_block(length)
            scored = _map_windows(run, shared, windows, count, length, block)
            return read_rows(scored.reshape(-1, 2), slot)

        shared = params, jax.tree.map(jnp.asarray, attempts), dropout
        logits, losses = self._sum_over_lengths(score, shared[1], dropout is not None).T
        return logits, losses

    def batch_loss(
        self, params: Params, attempts: Attempts, weight: jax.Array, dropout: Dropout | None
    ) -> jax.Array:
        """The loss of `logits_and_losses`, whose gradient a CPU finds in one pass and not two."""

        def score(length: int, windows: _Windows, count: jax.Array, slot: jax.Array) -> jax.Array:
            targets = jnp.zeros((len(windows.first) * length, 2), jnp.float32)
            given = jnp.stack([attempts.correct, weight], axis=1, dtype=jnp.float32)
            targets = targets.at[slot].set(given, mode="drop", wrap_negative_indices=False)
            run, rows = partial(_lose_in_windows, self), (windows, targets.reshape(-1, length, 2))
            return sum_rows(run, shared, rows, count, self._cpu_block(length))

        shared = params, jax.tree.map(jnp.asarray, attempts), dropout
        return self._sum_over_lengths(score, shared[1], dropout is not None)

    def _sum_over_lengths(self, score: Callable[..., Any], attempts: Attempts, train: bool) -> Any:
        try:
            lengths = self._lengths(len(attempts.correct))
            return sum(score(*x) for x in self._by_length(attempts, train, lengths))
        except flax.errors.ScopeParamShapeError:  # a parameter has a row for each of the T attempts
            return sum(score(*x) for x in self._by_length(attempts, train, [self.window]))

    def _by_length(self, attempts: Attempts, train: bool, lengths: list[int]) -> Iterator[Any]:
        """Pads each window to the least of `lengths` that holds it.

        Yields each length with its windows, their count, and [N] each attempt's slot in them.
        """
        size = len(attempts.correct)
        windows, most = self._windows(attempts, train)
        # A window's attempts take the slots one after another, so it ends where that stops.
        goes_on = (jnp.roll(windows.length, -1) == windows.length + 1) & jnp.roll(attempts.mask, -1)
        is_last = attempts.mask & ~(goes_on & (jnp.roll(windows.first, -1) == windows.first))
        last = lax.cummin(jnp.where(is_last, jnp.arange(size), size - 1), reverse=True)

        for length, shorter in zip(lengths, [*lengths[1:], 0], strict=True):
            fits = (windows.length[last] <= length) & (windows.length[last] > shorter)
            number = jnp.cumsum(is_last & fits, dtype=jnp.int32) - 1
            count = number[-1] + 1
            # Spare places repeat the first window, so that no sequence is empty.
            ends = jnp.searchsorted(number, jnp.arange(most) % count.clip(min=1), method=_SEARCH)
            chosen = jax.tree.map(partial(jnp.take, indices=ends, mode="clip"), windows)
            slot = jnp.where(attempts.mask & fits, number[last] * length + windows.length - 1, NONE)
            yield length, chosen, count, slot

    @property
    def _spare(self) -> int:
        """A window's last slots, which are kept for the attempts of a tie."""
        return max(1, self.window // 8)

    def _windows(self, attempts: Attempts, train: bool) -> tuple[_Windows, int]:
        """Also gives the most windows that a batch of this shape can have.

        An attempt's window follows from `visible` alone, so a tie's attempts all read one past. A
        tie that outruns the spare slots goes on in copies of its window. Training moves such
        attempts to a later window instead, which keeps the number of windows small.
        """
        size, position = len(attempts.correct), attempts.position
        stride, spare, reach = self.window // 2, self._spare, self.window - self._spare
        visible = jnp.maximum(attempts.visible, position - spare + 1) if train else attempts.visible
        skipped = -(-(visible - reach).clip(min=0) // stride) * stride
        passed = (position - skipped - reach).clip(min=0) // spare * spare
        first = jnp.arange(size, dtype=jnp.int32) - position + skipped
        length = position - skipped - passed + 1
        most = len(attempts.lengths) + size // stride + (0 if train else size // spare)
        return _Windows(attempts.history, first, skipped, passed, length), min(most, size)

    def _cpu_block(self, length: int) -> int:
        """Windows at a time: few for attention, to stay in the cache, and more for a loop."""
        rows = _CPU_ROWS * (3 if getattr(self.sequence_module, "is_recurrent", False) else 2) // 2
        return min(max(rows // length, 2), rows // 64)

    def _lengths(self, rows: int) -> list[int]:
        """The falling lengths that windows are padded to. Each compiles the module once more."""
        lengths = [self.window]
        while on_cpu() and lengths[-1] // 4 >= _SHORTEST:
            lengths.append(lengths[-1] // 4)
        return [x for x, shorter in zip(lengths, [*lengths[1:], 0], strict=True) if shorter < rows]


def _run_windows(model: PerSequence, length: int, shared: Any, windows: _Windows) -> jax.Array:
    return jax.vmap(partial(_run_window, model, length, *shared))(windows)


def _lose_in_windows(model: PerSequence, shared: Any, rows: tuple[_Windows, jax.Array]) -> Any:
    windows, targets = rows
    logits, losses = jnp.unstack(_run_windows(model, targets.shape[1], shared, windows), axis=-1)
    correct, weight = jnp.unstack(targets, axis=-1)
    return jax.vmap(weighted_loss)(logits, correct, weight, losses)


@partial(jax.jit, static_argnums=(0, 1))  # or each pass over the windows would trace the module
def _run_window(
    model: PerSequence,
    length: int,
    params: Params,
    attempts: Attempts,
    dropout: Dropout | None,
    window: _Windows,
) -> jax.Array:
    """[length, 2] Logits and auxiliary losses."""
    slot = jnp.arange(length, dtype=jnp.int32)
    rows = window.first + slot + jnp.where(slot < model.window - model._spare, 0, window.passed)
    sequence = _cut(attempts, rows, window.length.clip(1, length), window.skipped)
    if dropout is not None:
        key = jax.random.fold_in(dropout.key, window.history + 65_537 * window.skipped)
        dropout = dropout._replace(key=key)
    sequence = sequence.replace(window=model.window, dropout=dropout)
    with nn.intercept_methods(_nothing_from_an_empty_past):
        results = run_module(model.sequence_module, params, sequence, dropout is not None, dropout)
    return jnp.stack(results, axis=1, dtype=jnp.float32)


def _nothing_from_an_empty_past(call: Callable[..., Any], args: Any, kwargs: Any, at: Any) -> Any:
    """Where a mask allows no key, Flax's attention averages all values, the future included."""
    result = call(*args, **kwargs)
    if isinstance(at.module, nn.MultiHeadDotProductAttention) and kwargs.get("mask") is not None:
        by_head = jnp.atleast_2d(jnp.any(kwargs["mask"], axis=-1))
        return jnp.where(by_head.all(axis=-2)[..., None], result, 0)
    return result


def _map_windows(
    run: Callable[..., jax.Array],
    shared: Any,
    windows: _Windows,
    count: jax.Array,
    length: int,
    cpu_block: int,
) -> jax.Array:
    """Takes a block at a time, and keeps no block's activations for the backward pass."""
    if on_cpu():
        return map_rows(run, shared, windows, count, cpu_block)
    # An accelerator must not wait for `count`, so it runs the spare windows too.
    size = len(windows.first)
    if (blocks := -(-size * length // _ACCELERATOR_ROWS)) == 1:
        return run(shared, windows)
    windows = jax.tree.map(partial(jnp.resize, new_shape=(blocks, -(-size // blocks))), windows)
    return lax.map(jax.checkpoint(partial(run, shared)), windows).reshape(-1, length, 2)
