"""What is asked of a fitted model, and the one way in which it predicts."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from pktjax.errors import InputError
from pktjax.estimators.attempt import Attempt
from pktjax.features.building import Features, FeatureSettings
from pktjax.features.earlier import Earlier
from pktjax.features.segments import strictly_earlier
from pktjax.features.windows import call_apart, windows_of
from pktjax.tables import MARKS

State = tuple[dict[str, Any], dict[str, Any]]  # for JSON, and nested dictionaries of arrays
_KEYS = ["row", "student", "problem", "correct", "assignment"]
_ADDED_COLUMNS = {
    *_KEYS,
    *MARKS,
    "model",
    "fold",
    "position",
    "seen",
    "first_attempt",
    "pooled_from",
}


class Chance(NamedTuple):
    p_correct: float
    unseen: bool  # training never saw the problem or skill, so a fallback is used


class Follower(Protocol):
    """Follows one student in constant time. A memory is never changed in place."""

    def start(self) -> Any:
        """The memory of no attempts."""

    def update(self, memory: Any, attempt: Attempt, is_tied: bool) -> Any:
        """The memory after an attempt, which may tie with the one before."""

    def chances(self, memory: Any, questions: Sequence[Attempt]) -> list[Chance]:
        """For each question, if it were the next."""


class Fitted:
    """A model that has been fitted. Only `predict` is required."""

    reads_names = True  # of students; False saves a second call under a cap on context

    def predict(self, data: Features) -> Mapping[str, Any]:
        """[N] `p_correct` for each row of `data.table`, from its student's strictly earlier rows.

        `unseen`, true where a fallback was used, and any other arrays become columns too. Under a
        cap on context, it is given windows of the histories.
        """
        raise NotImplementedError

    def for_validation(self) -> "Fitted":
        """What predicts its fold's validation rows, if it was itself trained on some of them."""
        return self

    def known(self) -> dict[str, Sequence[str]]:
        """The names that it was trained on, under "problem" and "skill", the main one first.

        "item" stands for whichever of the two `FeatureSettings.index` names.
        """
        return {}

    def tables(self) -> dict[str, pd.DataFrame]:
        """Its "parameters" and "class_parameters", if people can read them."""
        return {}

    def state(self) -> State:
        """All that `Estimator.load` needs, which is called with this fit's hyperparameters."""
        raise InputError(f"{type(self).__name__} cannot be saved: it has no `state`.")

    def follower(self, settings: FeatureSettings, knowledge_width: int | None) -> Follower | None:
        """With None, `Live` keeps the history and calls `predict`."""
        return None


def predict_rows(fitted: Fitted, data: Features, rows: np.ndarray | None = None) -> pd.DataFrame:
    """Predictions for the [N] `rows`, or all, under their index. No later row is even passed."""
    if rows is not None:
        backwards = pd.Series(rows, data.table.index)[::-1]
        needed = backwards.groupby(data.table["student"][::-1].array).cummax().to_numpy()[::-1]
        return predict_rows(fitted, data.where(needed))[rows[needed]]
    table = data.table
    start, end = strictly_earlier(table["moment"].to_numpy(), pd.factorize(table["student"])[0])
    if data.settings.context is None:
        columns, seen = _checked(fitted, data), end - start
    else:
        windows, history, scored = windows_of(table, data.settings.context)
        columns = predict_apart(_checked, fitted, data._replace(table=windows), history)[scored]
        seen = Earlier(windows, None, history).count()[scored].astype(int)
    position = np.arange(len(table)) - start
    return table[_KEYS].assign(**columns.set_axis(table.index), position=position, seen=seen)


def predict_apart(
    predict: Callable[[Fitted, Features], pd.DataFrame],
    fitted: Fitted,
    data: Features,
    history: np.ndarray,
) -> pd.DataFrame:
    """Where a student has several histories, which must not read each other. In `data`'s order."""

    def call(table: pd.DataFrame) -> pd.DataFrame:
        return predict(fitted, data._replace(table=table)).drop(columns="student", errors="ignore")

    calls = call_apart(call, data.table, history, fitted.reads_names)
    return pd.concat(made for _, made in calls).sort_index()


def _checked(fitted: Fitted, data: Features) -> pd.DataFrame:
    made = fitted.predict(data._replace(table=data.table.reset_index(drop=True)))
    size, method = len(data.table), f"{type(fitted).__name__}.predict"
    is_named = isinstance(made, Mapping | pd.DataFrame)
    made = {name: _in_order(x) for name, x in made.items()} if is_named else {}
    p_correct = np.asarray(made.pop("p_correct", None), float)
    if p_correct.shape != (size,) or not ((p_correct >= 0) & (p_correct <= 1)).all():
        raise InputError(
            f"{method} must give a dictionary whose `p_correct` has a probability for each of the "
            f"{size:,} rows."
        )
    if taken := made.keys() & _ADDED_COLUMNS:
        raise InputError(f"{method} gives {min(taken)!r}, which is a column of results. Rename it.")
    return pd.DataFrame({"p_correct": p_correct, "unseen": False} | made, data.table.index)


def _in_order(values: Any) -> Any:
    """A Series that bears the rows' labels, as one from a `groupby` does, is put in their order."""
    if not isinstance(values, pd.Series):
        return values
    labels, rows = values.index.get_level_values(-1), pd.RangeIndex(len(values))
    if labels.dtype.kind == "i" and not labels.equals(rows) and labels.sort_values().equals(rows):
        values = values.iloc[labels.argsort()]
    return values.array


def smoothed_share(correct: np.ndarray) -> float:
    """The share correct, with half an answer each way, which keeps one class finite."""
    return (correct.sum() + 0.5) / (len(correct) + 1)


def check_sizes(**sizes: tuple[int, int]) -> None:
    """For `load`: each name has the size that the description gives, and that of the arrays."""
    for name, (described, held) in sizes.items():
        if described != held:
            raise ValueError(f"it describes {described:,} {name}, but its arrays hold {held:,}")
