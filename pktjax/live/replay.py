"""Follows a student for any other model, by keeping the history and calling `predict`."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pktjax.arrays.attempts import COLUMN, KNOWN, named
from pktjax.evaluation.fitting import FittedModel
from pktjax.evaluation.predicting import predict
from pktjax.live.attempt import Attempt
from pktjax.live.follower import Chance
from pktjax.models.contract import needs_of
from pktjax.reading import read_own_table
from pktjax.reading.table import plain

History = tuple[dict[str, Any], ...]  # rows of a log


class Replayer:
    def __init__(self, fitted: FittedModel, assignment: str) -> None:
        self._fitted, self._assignment = fitted, assignment
        model = fitted.predictors[assignment].model
        needs = needs_of(model)
        self._columns = ["correct", *(fitted.features.evidence or ())]
        self._columns += ["code"] * ("paths" in needs) + ["vector"] * ("knowledge" in needs)
        self._known = named(KNOWN, needs)
        self._columns += [x for x in named(COLUMN, needs) if x not in self._known]
        by = (getattr(model, f"{name}_by", None) for name in ("guess", "learn", "prior"))
        self._classes = [column for column in by if column]
        self._blank: dict[str, Any] = dict.fromkeys([*self._columns, "order"], 0) | {
            "code": "",
            "time": pd.Timestamp("2000-01-01"),
            "vector": np.ones(fitted.knowledge_width or 0),
        }

    def start(self) -> History:
        return ()

    def update(self, memory: History, attempt: Attempt, is_tied: bool) -> History:
        outcomes = {name: attempt.value(name) for name in self._columns}
        order = memory[-1]["order"] + (not is_tied) if memory else 0
        return *memory, self._names(attempt) | outcomes | {"order": order}

    def chances(self, memory: History, questions: Sequence[Attempt]) -> list[Chance]:
        # The questions tie, so each is predicted from the history alone.
        last = memory[-1] if memory else self._blank
        outcomes = {name: last[name] for name in self._columns} | {"order": last["order"] + 1}
        asked = [self._names(question) | outcomes for question in questions]
        table = pd.DataFrame([*memory, *asked]).assign(student="s")
        vectors = np.stack(table.pop("vector").tolist()) if "vector" in table else None
        log = read_own_table(table)
        # `Live` has put each tie in order already, by the real student and clock.
        log = dataclasses.replace(log, attempts=log.attempts.sort_values("row", ignore_index=True))
        made = predict(self._fitted, log, vectors=vectors).table
        return [*map(Chance, *(made[x][len(memory) :].tolist() for x in Chance._fields))]

    def _names(self, attempt: Attempt) -> dict[str, Any]:
        names = {x: attempt.cells.get(plain(x)) for x in (*self._classes, "language")}
        names |= {x: attempt.value(x) for x in self._known}
        assignment = attempt.cells.get("assignment", self._assignment)
        return names | {
            "problem": attempt.problem,
            "skill": attempt.skill,
            "assignment": assignment,
        }
