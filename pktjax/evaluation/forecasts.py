"""Which attempts a scored forecast reads, and which it is scored on."""

import dataclasses

import numpy as np
import pandas as pd

from pktjax.errors import InputError, check_whole
from pktjax.estimators.runs import (
    GROUP,
)
from pktjax.features.building import Features
from pktjax.features.earlier import Earlier


@dataclasses.dataclass(frozen=True)
class Forecast:
    """Scores first attempts at later problems from a student's first part, and nothing between."""

    after: int | None = None  # so many attempts; a share would tell how many are still to come
    assignment: str | None = None  # or, what came before the student began this one

    def __post_init__(self) -> None:
        if (self.after is None) == (self.assignment is None):
            raise InputError("Give --forecast-after or --forecast-assignment, not both.")
        if self.after is not None:
            check_whole("--forecast-after", self.after, 0)

    @property
    def source(self) -> str:
        """Completes "from a student's ..."."""
        before = f"attempts before {self.assignment}"
        return f"first {self.after} attempts" if self.assignment is None else before

    def check(self, table: pd.DataFrame, pool: bool) -> None:
        if self.assignment is None:
            groups = (own for _, own in table.groupby(GROUP))
            if not any(self._parts(own)[1].any() for own in groups):
                raise InputError(f"Nobody tries a new problem after their {self.source}.")
            return
        if not pool:
            raise InputError("--forecast-assignment reads other assignments, so it needs --pool.")
        if self.assignment not in (names := sorted(table["assignment"].unique())):
            raise InputError(
                f"There is no assignment {self.assignment!r} to forecast among {', '.join(names)}."
            )
        began = table["student"][table["assignment"] == self.assignment]
        if not table["student"][self._parts(table)[0]].isin(began).any():
            raise InputError(
                f"Nobody has an attempt before {self.assignment!r} to forecast it from. If you "
                "give --assignment, give it for the earlier assignments too."
            )

    def _parts(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """[N] each: true for the first parts, and for the attempts to forecast."""
        is_wanted = ~table.duplicated(["student", "problem"])
        if self.assignment is None:
            is_past = Earlier(table).count() < (self.after or 0)
        else:
            own = table["moment"].where(table["assignment"] == self.assignment, np.inf)
            is_past = (table["moment"] < own.groupby(table["student"]).transform("min")).to_numpy()
            is_wanted &= own < np.inf
        return is_past, is_wanted.to_numpy() & ~is_past

    def hide(self, data: Features, rows: np.ndarray) -> tuple[Features, np.ndarray]:
        """Each first part, then its targets among `rows` as one tie; and a mask of the targets."""
        table, moment = data.table, data.table["moment"].to_numpy()
        student, (is_past, is_target) = pd.factorize(table["student"])[0], self._parts(table)
        is_target &= rows
        # By name, since the order in which a student took the problems says how they went.
        order = np.lexsort(
            [pd.factorize(table["problem"], sort=True)[0] * is_target, is_target, student]
        )
        order = order[(is_past | is_target)[order]]
        tied = table.assign(moment=np.where(is_target, moment.max() + 1, moment))
        return data._replace(table=tied.iloc[order]), is_target[order]
