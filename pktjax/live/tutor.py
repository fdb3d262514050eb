"""`Live`: a fitted model that takes a student's attempts as they come."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd
from scipy.special import expit

from pktjax.arrays.attempts import COLUMN, named
from pktjax.baselines import Regression
from pktjax.errors import InputError
from pktjax.evaluation.fitting import FittedModel, known_names
from pktjax.evaluation.predictor import Predictor
from pktjax.live.attempt import Attempt, in_tie_order, name_of
from pktjax.live.counting import Counter
from pktjax.live.follower import Chance, Follower
from pktjax.live.mastery import MasteryTracker
from pktjax.live.network import Stepper
from pktjax.live.replay import Replayer
from pktjax.models.contract import needs_of
from pktjax.reading import NO_SKILL
from pktjax.skills import SkillModel

Row = Mapping[Any, Any] | pd.Series


class State(NamedTuple):
    """One student's. It is never changed, so an earlier one can be kept and tried again."""

    memory: Any
    before_tie: Any  # the memory for an attempt that ties with the last
    last: Attempt | None
    tie: tuple[Attempt, ...] = ()  # the last attempt, and those that tie with it


class Live:
    """Gives the probabilities of `predict`, one attempt at a time.

    A call takes constant time for BKT, the baselines and networks that carry a state. Other
    models, and any with a cap on context, read the whole history again.

    Args:
        assignment: Which of the fitted models, if there are several.
    """

    def __init__(self, fitted: FittedModel, assignment: str | None = None) -> None:
        if not isinstance(fitted, FittedModel):
            raise InputError("Live takes the result of `fit` or `load_model`.")
        names, assignment = list(fitted.predictors), None if assignment is None else str(assignment)
        if fitted.pooled or (assignment is None and len(names) == 1):
            assignment = names[0]
        if assignment is None or assignment not in names:
            raise InputError(
                f"Give `assignment` as one of {', '.join(map(repr, names))}, not {assignment!r}."
            )
        self._assignment = None if fitted.pooled else assignment
        self._known = _questions(fitted, assignment)
        self._defaults = {"assignment": assignment}
        if any(row.get("skill") == NO_SKILL for row in self._known.values()):
            self._defaults["skill"] = NO_SKILL
        self._follower = _follower(fitted, assignment)

    def start(self) -> State:
        """The state of a student who has attempted nothing."""
        return State(self._follower.start(), None, None)

    def update(self, state: State, attempt: Row) -> State:
        """The state after one more attempt: a row of a log, in pktjax's columns."""
        made = self._read(attempt)
        if made.ties_with(state.last):
            before, tie = state.before_tie, in_tie_order([*state.tie, made])
        else:
            before, tie = state.memory, (made,)
        memory = before
        for place, each in enumerate(tie):
            memory = self._follower.update(memory, each, place > 0)
        return State(memory, before, made, tie)

    def chance(self, state: State, question: Row | str) -> Chance:
        """The chance of success on a problem or skill, or on a row, whose outcomes are not read."""
        if pd.api.types.is_scalar(question):
            name = name_of(question)
            question = self._known.get(name, {"problem": name})
        asked = self._read(question)  # type: ignore[arg-type]
        is_tied = asked.ties_with(state.last)
        return self._follower.chances(state.before_tie if is_tied else state.memory, [asked])[0]

    def chances(self, state: State, **columns: Any) -> pd.Series:
        """`chance` for every problem that the model knows, or skill, where it goes by those."""
        questions = [self._read(columns | row) for row in self._known.values()]
        chances = self._follower.chances(state.memory, questions)
        return pd.Series([x.p_correct for x in chances], list(self._known), name="p_correct")

    def mastery(self, state: State) -> pd.Series:
        """BKT's chance that each skill attempted so far is known."""
        if not isinstance(self._follower, MasteryTracker):
            raise InputError("Only BKT, with no cap on context, has a live mastery. Use `chances`.")
        return pd.Series(expit([*state.memory.values()]), [*state.memory], name="mastery")

    def _read(self, row: Row) -> Attempt:
        attempt = Attempt.of(row, self._defaults)
        if self._assignment and (given := attempt.label("assignment")) != self._assignment:
            raise InputError(f"This follows assignment {self._assignment!r}, not {given!r}.")
        return attempt


def _questions(fitted: FittedModel, assignment: str) -> dict[str, dict[str, str]]:
    """A row for each name that the model knows."""
    predictor = fitted.predictors[assignment]
    if isinstance(predictor, Regression) and len(predictor.problems):
        pairs = zip(predictor.problems, predictor.skills_of, strict=True)
        return {problem: {"problem": problem, "skill": skill} for problem, skill in pairs}
    by_problem = isinstance(predictor, Predictor) and fitted.features.index == "problem"
    return {name: {"problem" if by_problem else "skill": name} for name in known_names(predictor)}


def _follower(fitted: FittedModel, assignment: str) -> Follower:
    predictor = fitted.predictors[assignment]
    if fitted.features.context is None:
        if isinstance(predictor, SkillModel):
            return MasteryTracker(predictor)
        if isinstance(predictor, Regression):
            return Counter(predictor)
        if getattr(predictor.model, "carries_state", False) and not named(
            COLUMN, needs_of(predictor.model)
        ):
            return Stepper(fitted, predictor)
    return Replayer(fitted, assignment)
