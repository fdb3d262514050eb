"""`Live`: a fitted model that takes a student's attempts as they come."""

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pktjax.errors import InputError
from pktjax.estimators.attempt import Attempt, Usual, in_tie_order, name_of
from pktjax.estimators.fitted import Chance, predict_rows
from pktjax.estimators.fitting import FittedModel
from pktjax.estimators.new_logs import features_for
from pktjax.features.attempts import COLUMN, KNOWN, named
from pktjax.reading import NO_SKILL, Log, Options
from pktjax.reading.table import as_text

Row = Mapping[Any, Any] | pd.Series


class State(NamedTuple):
    """One student's. It is never changed, so an earlier one can be kept and tried again."""

    memory: Any
    before_tie: Any  # the memory for an attempt that ties with the last
    last: Attempt | None
    tie: tuple[Attempt, ...] = ()  # the last attempt, and those that tie with it


class Live:
    """Gives the probabilities of `predict`, to rounding, one attempt at a time.

    Keep a state for each student. `update` leaves the old one alone, so you can ask what an
    answer would do. States are not saved: after a restart, feed the attempts again.

    An attempt is a dictionary or a DataFrame's row, in pktjax's columns or the training log's,
    and is read with that log's options. Give the columns that the model was fitted on: a problem
    alone gets its skills from training, and ECKT takes a `vector`. With `time` (a datetime or ISO
    text, in UTC if it has no zone) or `order`, ties are respected, and an attempt that is out of
    order is refused. Without them, each attempt comes after the last.

    A call takes constant time for BKT, the baselines and networks that carry a state. Other
    models, and any with a cap on context, read the whole history again. A network's first calls
    compile, so warm a server up with two updates and a `chance` before each.

    Args:
        assignment: Which of the fitted models, if there are several. For a pooled one, that of the
            attempts that name none; by default, their problem's in training.

    Attributes:
        unidentified: The skills whose BKT parameters the training log did not settle. A figure for
            one of them comes with a warning.

    Example:
        >>> live = pktjax.Live(pktjax.fit("log.csv", "pfa"))
        >>> problem = live.chances(live.start()).index[0]
        >>> state = live.update(live.start(), {"problem": problem, "correct": 1})
        >>> live.chance(state, problem).unseen
        False
    """

    def __init__(self, fitted: FittedModel, assignment: str | None = None) -> None:
        if not isinstance(fitted, FittedModel):
            raise InputError("Live takes the result of `fit` or `load_model`.")
        names, assignment = list(fitted.predictors), None if assignment is None else str(assignment)
        blanks, is_named = {"assignment": assignment or names[0]}, assignment is not None
        if fitted.pooled or (assignment is None and len(names) == 1):
            assignment = names[0]
        if assignment is None or assignment not in names:
            raise InputError(
                f"Give `assignment` as one of {', '.join(map(repr, names))}, not {assignment!r}."
            )
        self._assignment = None if fitted.pooled else assignment
        predictor, self._options = fitted.predictors[assignment], Options(**fitted.reading)
        column, known = next(iter(fitted.known(assignment).items()), ("problem", []))
        self._known = {name: {column: name} for name in known}
        if NO_SKILL in (*known, *fitted.skills_of.values()):
            blanks["skill"] = NO_SKILL
        assignment_of = fitted.assignment_of if fitted.pooled and not is_named else {}
        self._usual = Usual(self._options, fitted.skills_of, assignment_of, blanks)
        self._chosen_skills = fitted.skills
        own = predictor.follower(fitted.features, fitted.knowledge_width)
        is_whole = fitted.features.context is None
        self._follower = own if own and is_whole else _Replayer(fitted, assignment)
        fits = predictor.tables().get("parameters", pd.DataFrame({"skill": [], "identified": []}))
        self.unidentified = frozenset(fits["skill"][~fits["identified"].astype(bool)])

    def start(self) -> State:
        """The state of a student who has attempted nothing."""
        return State(self._follower.start(), None, None)

    def update(self, state: State, attempt: Row) -> State:
        """The state after one more attempt: a row in pktjax's columns, or the log's."""
        if not self._has_a_chosen_skill(made := self._read(attempt)):
            return state
        if self._ties(made, state):
            answers = ((x.problem, x.correct) for x in state.tie)
            if self._options.repeats == "merge" and (made.problem, made.correct) in answers:
                raise InputError(
                    "This looks like a copy of an attempt already given. The training log's copies "
                    "were merged, so give each attempt once, with all its skills."
                )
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
        if not self._has_a_chosen_skill(asked):
            raise InputError(f"The model was fitted on chosen skills, and not on {asked.skill!r}.")
        is_tied = self._ties(asked, state)
        self._warn_of(asked.skills)
        return self._follower.chances(state.before_tie if is_tied else state.memory, [asked])[0]

    def chances(self, state: State, **columns: Any) -> pd.Series:
        """`chance` for every problem that the model knows, or skill, where it goes by those.

        `columns` are those that a prediction needs beforehand, such as BKT's `prior_by`.
        """
        questions = [self._read(columns | row) for row in self._known.values()]
        chances = self._follower.chances(state.memory, questions)
        self._warn_of([*self._known])
        return pd.Series([x.p_correct for x in chances], list(self._known), name="p_correct")

    def mastery(self, state: State) -> pd.Series:
        """BKT's chance that each skill attempted so far is known."""
        if not hasattr(self._follower, "mastery"):
            raise InputError("Only BKT, with no cap on context, has a live mastery. Use `chances`.")
        self._warn_of([*state.memory])
        return self._follower.mastery(state.memory)

    def _ties(self, attempt: Attempt, state: State) -> bool:
        options = self._options
        if options.order == "file":
            return False
        return attempt.ties_with(state.last) and not (options.trust_ties or options.rows_in_order)

    def _warn_of(self, skills: Sequence[str]) -> None:
        if doubtful := sorted(self.unidentified.intersection(skills)):
            text = f"BKT's fit is not identified for {', '.join(map(repr, doubtful[:5]))}."
            warnings.warn(f"{text} See `Live.unidentified`.", stacklevel=3)

    def _read(self, row: Row) -> Attempt:
        attempt = Attempt.of(row, self._usual)
        if self._assignment and (given := attempt.label("assignment")) != self._assignment:
            raise InputError(f"This follows assignment {self._assignment!r}, not {given!r}.")
        if self._chosen_skills and (
            kept := [x for x in attempt.skills if x in self._chosen_skills]
        ):
            return dataclasses.replace(attempt, skills=kept)
        return attempt

    def _has_a_chosen_skill(self, attempt: Attempt) -> bool:
        return not self._chosen_skills or attempt.skills[0] in self._chosen_skills


class _Replayer:
    """Follows a student for any model, by keeping the rows and predicting them all again."""

    def __init__(self, fitted: FittedModel, assignment: str) -> None:
        self._fitted, self._predictor = fitted, fitted.predictors[assignment]
        inputs = fitted.estimator.inputs
        self._known = named(KNOWN, inputs)
        self._outcomes = ["correct", *(fitted.features.evidence or ())]
        self._outcomes += ["code"] * ("paths" in inputs) + ["vector"] * ("knowledge" in inputs)
        self._outcomes += [x for x in named(COLUMN, inputs) if x not in self._known]
        self._blank: dict[str, Any] = dict.fromkeys([*self._outcomes, "moment"], 0) | {
            "code": "",
            "time": pd.Timestamp("2000-01-01", tz="UTC"),
            "vector": np.ones(fitted.knowledge_width or 0),
        }

    def start(self) -> tuple[dict[str, Any], ...]:
        return ()

    def update(self, memory: Any, attempt: Attempt, is_tied: bool) -> Any:
        outcomes = {name: attempt.value(name) for name in self._outcomes}
        moment = memory[-1]["moment"] + (not is_tied) if memory else 0
        return *memory, self._names(attempt) | outcomes | {"moment": moment}

    def chances(self, memory: Any, questions: Sequence[Attempt]) -> list[Chance]:
        # The questions tie, so each is predicted from the history alone.
        last = memory[-1] if memory else self._blank
        outcomes = {name: last[name] for name in self._outcomes} | {"moment": last["moment"] + 1}
        table = pd.DataFrame([*memory, *(self._names(x) | outcomes for x in questions)])
        student = next(filter(None, table["student"]), "s")
        table = table.assign(
            student=student, row=table.index, correct=table["correct"].astype("i1")
        )
        table["language"] = as_text(table.get("language", pd.Series("", table.index)))
        vectors = np.stack(table.pop("vector").tolist()) if "vector" in self._outcomes else None
        log = Log(table, "the attempts", rows_read=len(table))
        made = predict_rows(self._predictor, features_for(self._fitted, log, table, vectors))
        return [*map(Chance, *(made[x][len(memory) :].tolist() for x in Chance._fields))]

    def _names(self, attempt: Attempt) -> dict[str, Any]:
        names = {x: attempt.label(x) for x in ("problem", "skill", "assignment")}
        names["student"] = name_of(attempt.cells.get("student"))
        known = {x: attempt.value(x) for x in self._known}
        known |= {"time": attempt.time} if attempt.time else {}
        return {str(name): x for name, x in attempt.row.items()} | names | known
