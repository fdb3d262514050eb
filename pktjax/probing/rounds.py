"""Runs the checks in rounds, each with the model in another condition, and joins their results."""

from collections.abc import Collection, Generator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pktjax.errors import InputError
from pktjax.probing.attempt_pool import AttemptPool
from pktjax.probing.calling import Caller, Function
from pktjax.probing.checks import CHECKS, INPUTS, MEMORY, OUTCOMES, TIES, any_use_of
from pktjax.probing.edits import TURNS, Editor
from pktjax.probing.judges import Finding, Judge, Repeatable, judge_for
from pktjax.probing.verdict import FAILED, INCONCLUSIVE, PASSED, REMARK, Audit, Leak, leak_from

_SCALED_ROUNDING = 1e-4  # large weights magnify rounding errors too


class WeightChange(NamedTuple):
    """A change to a model's weights. Fresh ones can hide a leak that training would switch on."""

    condition: str
    matrices: float = 1
    embeddings: float = 1

    def applied(self, values: np.ndarray, is_embedding: bool, rng: np.random.Generator) -> Any:
        """Adds noise, and then scales. Masks stay as they are, and so do zeros among others."""
        is_matrix, low, high = (
            values.ndim > 1,
            values.min(initial=np.inf),
            values.max(initial=-np.inf),
        )
        if low == high:  # a gate of zeros would hide the leak behind it
            values = values + rng.normal(
                0, 0.3 / np.sqrt(values.shape[-1] if is_matrix else 1), values.shape
            )
        elif values.size > 2 and np.isin(values, [low, high]).all():
            return values
        scale = self.embeddings if is_embedding else self.matrices if is_matrix else 1
        return scale * values * rng.lognormal(0, 0.2, values.shape)


PERTURBED = WeightChange("with the weights perturbed")
SCALED = (
    WeightChange("with the weight matrices scaled by 3", matrices=3, embeddings=3),
    WeightChange("with the embeddings scaled by 10", embeddings=10),
)
IN_TRAINING = "in train mode"


class Round(NamedTuple):
    function: Function
    table: pd.DataFrame
    condition: str = ""  # completes "This showed ..."
    weights: WeightChange | None = None  # if the user's own were changed
    turns: Sequence[int] = range(TURNS)


class Auditable:
    """A function of a table. A subclass that holds the weights adds rounds, and can be trained."""

    knows_ties = False  # whether it is on pktjax's contract, which tells it of them
    never_given: Collection[str] = ()  # of `INPUTS`

    def __init__(self, function: Function, *, knows_ties: bool = False) -> None:
        self._function, self.knows_ties = function, knows_ties

    def __call__(self, table: pd.DataFrame) -> Any:
        return self._function(table)

    def rounds(
        self, table: pd.DataFrame, pool: AttemptPool, rng: np.random.Generator, train_mode: bool
    ) -> Generator[Round, None, None]:
        if train_mode:
            raise _needs_weights("Train mode")
        yield Round(self, table)

    def predict_after_training(
        self, training: pd.DataFrame, test: pd.DataFrame, seed: int, train_mode: bool
    ) -> np.ndarray:
        """[N] The predictions for `test` of a copy that was briefly trained."""
        raise _needs_weights("Severity")


def _needs_weights(option: str) -> InputError:
    return InputError(
        f"{option} needs the model's weights. Give from_pykt(model), from_padded(function, "
        "module=network), or a pktjax model. Train mode takes only a network that is not fitted."
    )


def run_rounds(
    model: Auditable,
    table: pd.DataFrame,
    pool: AttemptPool,
    rng: np.random.Generator,
    *,
    skip: Collection[str] = (),
    tolerance: float = 0.0,
    train_mode: bool = False,
) -> Audit:
    results = _Results(model, pool, rng, skip, tolerance)
    with closing(model.rounds(table, pool, rng, train_mode)) as rounds:
        for round_ in rounds:
            try:
                results.add(round_)
            except InputError as error:
                if round_.weights is None:
                    raise
                results.notes.append(f"No check ran {round_.condition}. {error}")
            if MEMORY in results.leaks:
                break
    return results.audit()


class _Results:
    """What the rounds have found so far. A check that has failed is not run again."""

    def __init__(
        self,
        model: Auditable,
        pool: AttemptPool,
        rng: np.random.Generator,
        skip: Collection[str],
        tolerance: float,
    ) -> None:
        self._model, self._pool, self._rng = model, pool, rng
        self._skip, self._tolerance = skip, tolerance
        self.leaks: dict[str, Leak] = {}
        self.notes: list[str] = []
        self._in_doubt: dict[str, bool] = {}  # for each check that has run
        self._read: set[str] = set()
        self._remarks: set[str] = set()
        self._calls, self._is_random = 0, False

    def add(self, round_: Round) -> None:
        caller = Caller(round_.function, is_real=self._pool.is_real)
        editor = Editor(round_.table, self._pool, self._rng)
        tolerance = max(self._tolerance, _SCALED_ROUNDING * (round_.weights in SCALED))
        arguments = caller, round_.table, self._pool, self._rng, tolerance
        judge = judge_for(*arguments)
        findings = self._find(judge, editor, round_)
        if isinstance(judge, Repeatable) and not all(map(judge.confirms, findings.values())):
            judge = judge_for(*arguments, is_random=True)
            findings = self._find(judge, editor, round_)
        self.leaks |= {x: leak_from(x, found, round_.condition) for x, found in findings.items()}

        if MEMORY not in findings and round_.weights not in SCALED:
            unread = [x for x in INPUTS if x not in {*self._read, *self._model.never_given}]
            self._read.update(x for x in unread if judge.notices(any_use_of(x, editor)))
        if not (self.leaks or self._read) and isinstance(judge, Repeatable):
            _refuse_a_cache(judge, editor)
        self._calls += caller.calls
        self._is_random |= not isinstance(judge, Repeatable)

    def _find(self, judge: Judge, editor: Editor, round_: Round) -> dict[str, Finding]:
        findings, is_scaled = {}, round_.weights in SCALED
        given = self._read if is_scaled else INPUTS.keys() - self._model.never_given
        for name, check in CHECKS.items():
            is_idle = (
                given.isdisjoint(check.inputs)
                if check.inputs
                else name == MEMORY and round_.weights
            )
            if name in {*self._skip, *self.leaks, *self._remarks} or is_idle:
                continue
            probes = (check.probe(editor, turn) for turn in round_.turns)
            # With other shapes come other rounding errors, which scaled weights can blow up.
            usable = [x for x in probes if x.is_usable and not (is_scaled and x.changes_shape)]
            if not usable:
                continue
            if name == TIES and not (self._pool.has_ties or self._model.knows_ties):
                self._in_doubt[name] = False
                if any(judge.notices(probe, judge.rounding.coarse) for probe in usable):
                    self._remarks.add(name)
                continue
            if finding := judge.find(usable, within_student=check.within_student):
                findings[name] = finding
            self._in_doubt[name] = self._in_doubt.get(name, False) or judge.is_in_doubt
            if MEMORY in findings:
                break
        return findings

    def audit(self) -> Audit:
        leaks = {name: self.leaks[name] for name in CHECKS if name in self.leaks}
        states = {name: REMARK if name in self._remarks else self._state(name) for name in CHECKS}
        reads = tuple(INPUTS[x] for x in ("answer", "code", "problem") if x in self._read)
        return Audit(states, leaks, self._calls, reads, self._is_random, (*self.notes,))

    def _state(self, name: str) -> str:
        if name in self._skip or name in self.leaks:
            return FAILED if name in self.leaks else "skipped"
        if MEMORY in self.leaks:
            return "not run, as calls affect each other"
        if self._in_doubt.get(name):
            return INCONCLUSIVE
        inputs = CHECKS[name].inputs
        if name not in self._in_doubt and not {*inputs} & {*self._model.never_given}:
            return "not run, as the data has no other value to try"
        if inputs and self._read.isdisjoint(inputs):
            ignored = INPUTS[inputs[0]] if len(inputs) == 1 else "these columns"
            return f"not counted, as the model ignores {ignored}"
        return PASSED


def _refuse_a_cache(judge: Judge, editor: Editor) -> None:
    """Tells a model that ignores its input from one that answers from a cache."""

    def as_new(table: pd.DataFrame, mark: int) -> np.ndarray:
        renamed = table.assign(student=table["student"] + "+" * mark)
        return judge.caller(renamed.iloc[:-mark])[: len(table) - 2]

    edited = editor.change(editor.half(), editor.open, [*OUTCOMES, "problem"]).after
    usual = judge.usual[0, :-2]
    same, other = (np.allclose(as_new(*x), usual) for x in ((editor.table, 1), (edited, 2)))
    if same and not other:
        raise InputError(
            "The model gives its first predictions again whatever the table now holds, so no "
            "audit can see what it reads. Turn its cache off."
        )
