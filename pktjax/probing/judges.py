"""Decides whether a prediction that moved shows a leak, or only rounding or randomness.

A judge first screens a check's probes for suspects, then tries the strongest of them afresh.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from pktjax.errors import InputError
from pktjax.probing.attempt_pool import AttemptPool
from pktjax.probing.calling import Caller
from pktjax.probing.edits import Probe, in_another_context
from pktjax.probing.shrinking import Shows, narrow_edit, shrink

FALSE_ALARM = 1e-6  # for each suspect of a random model
_USUAL_CALLS = 16  # of a random model, on the unedited table


_BFLOAT16, _FLOAT16, _FLOAT32 = 8, 11, 24  # significant bits


class Rounding(NamedTuple):
    """Moves in probability, in rising order."""

    fine: float  # the last bits of the result itself
    coarse: float  # what sums taken in another order can add up to
    gross: float  # more than even half precision, hidden inside a model, explains

    def floor(self, changes_shape: bool) -> float:
        """No move up to this is a leak. With the same shapes, most models repeat every bit."""
        return self.coarse if changes_shape else self.fine

    def ceiling(self, changes_shape: bool) -> float:
        """No move above this is rounding."""
        return self.gross if changes_shape else self.coarse


def rounding_of(predictions: np.ndarray, tolerance: float) -> Rounding:
    inner = predictions[(predictions > 0) & (predictions < 1)]

    def fits(bits: int, slack: float) -> bool:
        # A model may take its sigmoid in more precision than it took its logits.
        return _has_bits(inner, bits, 0) or _has_bits(logit(inner), bits, slack)

    # A few round values, such as 0.25 and 0.5, say nothing about precision.
    is_varied = len(np.unique(inner.round(3))) >= 8
    half = next((x for x in (_BFLOAT16, _FLOAT16) if is_varied and fits(x, 1e-5)), None)
    step = 2.0**-half if half else 0
    fine = 2.5 * 2.0**-_FLOAT32 if half or fits(_FLOAT32, 1e-12) else 1e-12
    limits = fine, max(1e-4, 2.5 * step), max(0.02, 8 * step)
    return Rounding(*(max(limit, tolerance) for limit in limits))


def _has_bits(values: np.ndarray, bits: int, slack: float) -> bool:
    fraction, exponent = np.frexp(values)
    nearest = np.ldexp(np.round(fraction * 2**bits), exponent - bits)
    return bool(np.all(np.abs(values - nearest) <= slack))


class Finding(NamedTuple):
    probe: Probe  # watches one prediction
    before: float
    after: float


class Judge(ABC):
    suspects: ClassVar[int]  # how many of a check's are tried
    repeats: ClassVar[int]  # calls in a mean

    def __init__(
        self,
        caller: Caller,
        usual: np.ndarray,
        rounding: Rounding,
        pool: AttemptPool,
        rng: np.random.Generator,
    ) -> None:
        """`usual` is [calls, N] predictions for the table that all screened probes start from."""
        self.caller, self.usual, self.rounding = caller, usual, rounding
        self.pool, self.rng = pool, rng
        self.is_in_doubt = False  # whether noise could hide a leak from the last `find`

    def find(self, probes: Sequence[Probe], *, within_student: bool) -> Finding | None:
        suspects = self._suspects(probes)
        self.is_in_doubt = self._doubts(bool(suspects))
        for move, probe in suspects:
            if within_student:
                own = np.intersect1d(probe.edited, probe.history_of(probe.watched[0]))
                probe = probe.editing_only(own)
            if proof := self._prove(probe, move):
                return self._finding(proof)
        return None

    def notices(self, probe: Probe, least: float = 0) -> bool:
        """Whether the edit moves a watched prediction, by more than `least`."""
        return any(abs(move) > least for move, _ in self._suspects([probe]))

    def _suspects(self, probes: Sequence[Probe]) -> list[tuple[float, Probe]]:
        found = [suspect for probe in probes for suspect in self._screen(probe)]
        return [x[1:] for x in sorted(found, key=lambda x: -x[0])[: self.suspects]]

    def _screen(self, probe: Probe) -> list[tuple[float, float, Probe]]:
        """The most suspect prediction of each student: how suspect, its move, and its probe."""
        rows = probe.before.index.get_indexer(probe.watched)  # type: ignore[arg-type]
        seeds = range(min(self.repeats, len(self.usual)))
        after = np.array([self.caller.observe(probe, probe.after, seed) for seed in seeds])
        before, students = self.usual[:, rows], probe.before["student"].to_numpy()[rows]
        moves = after.mean(axis=0) - before.mean(axis=0)
        strength = self._strength(probe, before, after)
        strength[np.abs(moves) <= self.rounding.floor(probe.changes_shape)] = 0
        ranked = np.argsort(-strength, kind="stable")[: np.sum(strength > 0)]
        firsts = ranked[np.unique(students[ranked], return_index=True)[1]]
        return [(strength[x], moves[x], probe.watching(probe.watched[x])) for x in firsts]

    def _finding(self, probe: Probe) -> Finding:
        """Leaves the catalogue out, if the prediction moves just as far without it."""
        labels = probe.before.index.to_numpy()
        found = Finding(probe, *self._means(probe))
        bare = probe.keeping_only(labels[labels >= 0])
        with suppress(InputError):
            other = Finding(bare, *self._means(bare))
            if math.isclose(other.after - other.before, found.after - found.before, rel_tol=1e-3):
                return other
        return found

    def _means(self, probe: Probe) -> tuple[float, float]:
        before, after = np.mean([self._pair(probe) for _ in range(self.repeats)], axis=0)
        return float(before), float(after)

    def _pair(self, probe: Probe) -> np.ndarray:
        """[2] The watched prediction before and after, asked for in a random order."""
        pair, tables = np.empty(2), (probe.before, probe.after)
        seed = self._seed()
        for side in self.rng.permutation(2):
            (pair[side],) = self.caller.observe(probe, tables[side], seed)
        return pair

    def _move(self, probe: Probe) -> float:
        return float(np.diff(self._pair(probe))[0])

    def _seed(self) -> int:
        """For both calls of a pair."""
        return 0

    def _doubts(self, has_suspects: bool) -> bool:
        return False

    def _strength(self, probe: Probe, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """[watched] Positive for a suspect, from [calls, watched] predictions."""
        return np.abs(after[0] - before[0]) / self.rounding.ceiling(probe.changes_shape)

    @abstractmethod
    def _prove(self, probe: Probe, move: float) -> Probe | None:
        """The probe, or a smaller one, if it shows a leak."""


class Repeatable(Judge):
    """For a model that repeats itself. Between rounding's floor and ceiling, a move is a leak if
    it recurs amid other attempts, because rounding errors come and go with the numbers rounded.
    """

    suspects, repeats = 4, 1

    def confirms(self, finding: Finding) -> bool:
        """False where the model is random after all, but too rarely for its first calls to show."""
        probe, slack = finding.probe, self.rounding.fine
        tables = enumerate((probe.before, probe.after) * 2)
        again = [self.caller.observe(probe, table, seed)[0] for seed, table in tables]
        is_same = np.allclose(again, finding[1:] * 2, rtol=0, atol=slack)
        return is_same and abs(finding.after - finding.before) > slack

    def _prove(self, probe: Probe, move: float) -> Probe | None:
        size, floor = abs(self._move(probe)), self.rounding.floor(probe.changes_shape)
        if size <= floor:
            return None
        is_certain = size > self.rounding.ceiling(probe.changes_shape)
        if probe.through_memory:
            return probe if is_certain else None
        # Shrinking must not trade the leak for a rounding error.
        least = max(size / 30, np.sqrt(size * floor))

        def shows(smaller: Probe) -> bool:
            return bool(abs(self._move(smaller)) > least)

        if is_certain:
            return shrink(probe, shows)
        if probe.changes_shape:
            probe = shrink(probe, shows)
            return probe if self._recurs(probe, lambda x: abs(x) > floor, 10, 16) else None
        probe = narrow_edit(probe, shows)  # the other rows stay, to give it many contexts
        sign = np.sign(self._move(probe))
        is_steady = self._recurs(probe, lambda x: x * sign > floor, 30, 32)
        return shrink(probe, shows) if is_steady else None

    def _recurs(
        self, probe: Probe, counts: Callable[[float], bool], least: int, times: int
    ) -> bool:
        misses = 0
        for _ in range(times):
            misses += not counts(self._move(in_another_context(probe, self.pool, self.rng)))
            if misses > times - least:
                return False
        return True


class Random(Judge):
    """For a model whose predictions differ from call to call.

    It bets, on fresh pairs of calls, that a suspect keeps moving the same way. If the edit has no
    effect, each bet is fair, and by Ville's inequality the chance of ever multiplying the stake by
    `1 / FALSE_ALARM` is at most `FALSE_ALARM`, whatever the noise's distribution.
    """

    suspects, repeats = 2, 6
    _SHARES = np.array([0.3, 0.6, 0.9])  # of the stake, for faint to plain leaks
    _MOST_BETS, _GIVE_UP = 300, 0.3

    def notices(self, probe: Probe, least: float = 0) -> bool:
        return any(self._wins(x, np.sign(move)) for move, x in self._suspects([probe]))

    def _seed(self) -> int:
        return int(self.rng.integers(2**32))

    def _doubts(self, has_suspects: bool) -> bool:
        return True

    def _strength(self, probe: Probe, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        spread = np.concatenate([before - before.mean(axis=0), after - after.mean(axis=0)]).std(0)
        error = spread * np.sqrt(1 / len(before) + 1 / len(after)) + self.rounding.fine
        # Of many predictions some move by chance, so one far from the edit has to move further.
        distance = np.abs(probe.watched[:, None] - probe.edited).min(axis=1)
        chance = np.sqrt(2 * np.log1p(distance))
        return np.abs(after.mean(axis=0) - before.mean(axis=0)) / error - chance - 1

    def _prove(self, probe: Probe, move: float) -> Probe | None:
        if not self._wins(probe, np.sign(move)):
            return None
        if probe.through_memory:
            return probe
        smaller = shrink(probe, self._as_in(probe))
        return smaller if self._wins(smaller, np.sign(np.diff(self._means(smaller))[0])) else probe

    def _as_in(self, probe: Probe) -> Shows:
        """Whether a smaller probe shows the same leak."""
        move = np.diff(self._means(probe))[0]
        return lambda smaller: bool(np.diff(self._means(smaller))[0] * move > move**2 / 2)

    def _wins(self, probe: Probe, sign: float) -> bool:
        stakes, floor = np.ones(len(self._SHARES)), self.rounding.floor(probe.changes_shape)
        for _ in range(self._MOST_BETS):
            move = self._move(probe)
            stakes *= 1 + self._SHARES * sign * np.sign(move) * (abs(move) > floor)
            if not self._GIVE_UP < stakes.mean() < 1 / FALSE_ALARM:
                break
        return bool(stakes.mean() >= 1 / FALSE_ALARM)


class Seeded(Random):
    """For a random model that repeats itself once the global generators are seeded.

    With one seed on both sides, no move is an exact pass, and a leak far below the noise shows. A
    move must still win the bets, as an edit can also shift which draws a prediction gets.
    """

    suspects = 4
    notices, _strength = Judge.notices, Judge._strength

    def _doubts(self, has_suspects: bool) -> bool:
        return has_suspects

    def _prove(self, probe: Probe, move: float) -> Probe | None:
        if not self._exact_move(probe):
            return None
        return super()._prove(probe, np.diff(self._means(probe))[0] or move)

    def _as_in(self, probe: Probe) -> Shows:
        if probe.changes_shape:
            return super()._as_in(probe)
        least = max(self._exact_move(probe) / 30, self.rounding.fine)
        return lambda smaller: self._exact_move(smaller) > least

    def _exact_move(self, probe: Probe) -> float:
        return np.ptp([self.caller.observe(probe, x) for x in (probe.before, probe.after)])


def judge_for(
    caller: Caller,
    table: pd.DataFrame,
    pool: AttemptPool,
    rng: np.random.Generator,
    tolerance: float,
    *,
    is_random: bool = False,
) -> Judge:
    usual = [caller(table, seed) for seed in (0, 0, 0, 1)]
    if np.any(np.abs(usual[0] - 0.5) > 0.5 + 1e-3):
        raise InputError(
            f"The model must return probabilities, but its values run from {usual[0].min():.3g} "
            f"to {usual[0].max():.3g}. If they are logits, take their sigmoid."
        )
    rounding = rounding_of(usual[0], tolerance)
    if is_random or np.ptp(usual[:-1], axis=0).max() > rounding.fine:
        usual += [caller(table, seed) for seed in range(len(usual), _USUAL_CALLS)]
        return Random(caller, np.array(usual), rounding, pool, rng)
    kind = Seeded if np.ptp(usual, axis=0).max() > rounding.fine else Repeatable
    return kind(caller, np.array(usual[:1]), rounding, pool, rng)
