"""Any scikit-learn classifier, on causal history features or on the user's own."""

import dataclasses
import inspect
import pydoc
import re
import threading
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, Self

import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from threadpoolctl import threadpool_limits

from pktjax.errors import InputError, refusing
from pktjax.estimators.fitted import Fitted, State, smoothed_share
from pktjax.estimators.hyperparameters import RESULTS, TRAINING, spelled
from pktjax.estimators.interface import Estimator
from pktjax.features.building import Features
from pktjax.features.history_features import Windows, history_features
from pktjax.features.planning import Fold
from pktjax.features.shares import Shares
from pktjax.features.windows import call_apart
from pktjax.models.contract import Plain, needs_of

_PREFIX = "classifier__"  # for the parameters whose plain names mean a network's or a result's
_OF_SCIKIT_LEARN = re.compile(r"sklearn\.(?!.*(test|externals|datasets|_build))[\w.]+")
_ALSO_HELD = ("numpy.dtype", "functools.partial", "sklearn.utils.validation.check_array")
# Many classifiers swap the process's warning filters as they work. Two at once would lose them.
_ONE_AT_A_TIME = threading.Lock()


@dataclasses.dataclass(frozen=True, eq=False)
class Tabular(Estimator):
    """A classifier with `predict_proba`, which is cloned for each fit.

    It gets the weight seed where its `random_state` is None. A grid varies its parameters by name,
    with `classifier__` before one that a network or a result has too, such as `learning_rate`.

    Attributes:
        features: A function from a table of attempts to [N, D] features, in place of pktjax's.
            A row may read only its student's strictly earlier ones; `Earlier` sees to that.
        columns: The user's own, whose earlier values pktjax's features also sum up.
        known_in_advance: Those of `columns` that are no outcome, and so are features themselves.

    Example:
        >>> from sklearn.linear_model import LogisticRegression
        >>> tries = lambda table: pktjax.Earlier(table, "problem").count()[:, None]
        >>> fitted = pktjax.fit("log.csv", pktjax.Tabular(LogisticRegression(), tries))
    """

    classifier: Any
    features: Callable[[pd.DataFrame], Any] | None = None
    columns: Sequence[str] = ()
    known_in_advance: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not all(hasattr(self.classifier, x) for x in ("fit", "predict_proba", "get_params")):
            raise InputError(
                f"{self.name} is no scikit-learn classifier with `predict_proba`. "
                "CalibratedClassifierCV gives one to a classifier that lacks it."
            )
        if not (self.features is None or callable(self.features)):
            raise InputError("`features` is a function from a table of attempts to [N, D] values.")

    @property
    def model(self) -> Any:
        return self.classifier

    @property
    def inputs(self) -> frozenset[str]:
        return needs_of(self).union(() if self.features else ["evidence"])

    @property
    def is_causal(self) -> bool:  # type: ignore[override]
        return self.features is None

    def hyperparameters(self) -> dict[str, Any]:
        return {
            _PREFIX * (name in (*TRAINING, *RESULTS)) + name: x
            for name, x in self.classifier.get_params().items()
            if isinstance(x, Plain)
        }

    def changed(self) -> dict[str, Any]:
        def is_usual(name: str, value: Any) -> bool:
            *owner, own = name.removeprefix(_PREFIX).rsplit("__", 1)
            part = self.classifier.get_params()[owner[0]] if owner else self.classifier
            parameter = inspect.signature(type(part)).parameters.get(own)
            return parameter is None or repr(parameter.default) == repr(value)

        return {name: x for name, x in self.hyperparameters().items() if not is_usual(name, x)}

    def describe(self) -> dict[str, Any]:
        return self.changed()

    def replace(self, **values: Any) -> Self:
        from sklearn.base import clone

        self.check_names(values)
        own = {name.removeprefix(_PREFIX): x for name, x in values.items()}
        return dataclasses.replace(self, classifier=clone(self.classifier).set_params(**own))

    def fit(self, data: Features, fold: Fold, seed: int) -> "FittedTabular":
        data = data.where(fold.train)
        correct = data.table["correct"].to_numpy(np.int8)
        rows, shares = _rows_of(self, data, None)
        names: Any = {x: sorted(data.table[x].unique()) for x in ("problem", "skill")}
        # Few classifiers take one class, and none could learn from it.
        learned = self._learn(rows, correct, seed) if np.ptp(correct) else None
        return FittedTabular(self, learned, smoothed_share(correct), shares, names)

    def why_not_saved(self) -> str | None:
        try:
            self._trusted  # noqa: B018
        except Exception as error:  # a classifier and its saver may raise anything
            return f"skops cannot store it without pickle ({' '.join(str(error).split())[:200]})"
        return None

    def given_again(self) -> dict[str, Any]:
        return {x: spelled(getattr(self, x)) for x in ("features", "columns", "known_in_advance")}

    def load(self, entry: dict[str, Any], arrays: dict[str, Any]) -> "FittedTabular":
        learned, shares = self.unpacked(arrays["classifier"].tobytes()), arrays.get("shares")
        shares = Shares(**shares) if shares else None
        return FittedTabular(self, learned, entry["overall"], shares, entry["names"])

    def unpacked(self, content: bytes) -> Any:
        """A fitted classifier, if it holds only what such a one is made of."""
        from skops import io

        held = io.get_untrusted_types(data=content)
        if foreign := [x for x in held if x not in self._trusted and not _only_holds_data(x)]:
            hint = " Only the script that saved it has that. Define it in a module, and fit again."
            hint *= foreign[0].startswith("__main__.")
            raise InputError(f"{self.name} holds {foreign[0]}: not safe to load.{hint}")
        return io.loads(content, trusted=held)

    def _learn(self, rows: Any, correct: np.ndarray, seed: int) -> Any:
        unseeded = (name for name, x in self.hyperparameters().items() if x is None)
        seeds = {name: seed for name in unseeded if name.endswith("random_state")}
        threads = max(1, joblib.cpu_count() // 2)  # the other cores have other models' fits
        with (
            refusing(self.name, "cannot be fitted", ValueError),
            _ONE_AT_A_TIME,
            threadpool_limits(threads, "openmp"),
        ):
            return self.replace(**seeds).classifier.fit(rows, correct)

    @cached_property
    def _trusted(self) -> list[str]:
        """The types that such a classifier is made of, after a fit to made-up rows."""
        from skops import io

        rows = np.random.default_rng(0).random((200, 64), np.float32)
        try:
            with warnings.catch_warnings(action="ignore"):
                sample = self._learn(rows, np.arange(len(rows)) % 2, 0)
        except InputError:  # it wants the real columns
            sample = self.classifier
        trusted = io.get_untrusted_types(data=(content := io.dumps(sample)))
        io.loads(content, trusted=trusted)
        return trusted


@dataclasses.dataclass
class FittedTabular(Fitted):
    estimator: Tabular
    classifier: Any  # None if the training answers were of one class
    overall: float
    shares: Shares | None  # for pktjax's features
    names: dict[str, Sequence[str]]

    def __post_init__(self) -> None:
        self.reads_names = self.estimator.features is not None

    def predict(self, data: Features) -> dict[str, np.ndarray]:
        p_correct = np.full(len(data.table), self.overall)
        if self.classifier is not None:
            rows = _rows_of(self.estimator, data, self.shares)[0]
            with refusing(self.estimator.name, "cannot predict", ValueError), _ONE_AT_A_TIME:
                p_correct = self.classifier.predict_proba(rows)[:, 1]
        unseen = ~data.table["problem"].isin(self.names["problem"])
        return {"p_correct": p_correct, "unseen": unseen.to_numpy()}

    def known(self) -> dict[str, Sequence[str]]:
        return self.names

    def state(self) -> State:
        from skops import io

        self.estimator.unpacked(content := io.dumps(self.classifier))  # or it could not be loaded
        arrays = {"classifier": np.frombuffer(content, np.uint8)}
        shares = {"shares": self.shares._asdict()} if self.shares else {}
        return {"overall": self.overall, "names": self.names}, arrays | shares


def _only_holds_data(name: str) -> bool:
    """Which of scikit-learn's own classes a fit holds depends on its rows, as a KD-tree does."""
    found = pydoc.locate(name) if _OF_SCIKIT_LEARN.fullmatch(name) else None
    return name in _ALSO_HELD or (
        isinstance(found, type) and found.__module__.startswith("sklearn.")
    )


def _rows_of(
    estimator: Tabular, data: Features, shares: Shares | None
) -> tuple[Any, Shares | None]:
    """The features of each attempt. Without `shares`, those are counted here, for training."""
    windows = Windows.of(data)
    if not estimator.features:
        features, shares = history_features(windows, shares)
        return features.to_numpy()[windows.scored], shares
    table = windows.data.table
    own = table.loc[:, ~table.columns.str.startswith("\0")]
    calls = call_apart(partial(_own_rows, estimator.features), own, windows.history)
    places = np.argsort(np.concatenate([rows for rows, _ in calls]))[windows.scored]
    return _stacked([made for _, made in calls], places), None


def _stacked(parts: list[Any], places: np.ndarray) -> Any:
    if len({np.shape(x)[1] for x in parts}) > 1:
        raise InputError("`features` must give the same columns whichever attempts it is given.")
    if isinstance(parts[0], pd.DataFrame):
        kinds = dict.fromkeys(parts[0].select_dtypes("category"), "category")
        return pd.concat(parts).astype(kinds).iloc[places]
    return (sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.vstack(parts))[places]


def _own_rows(features: Callable[[pd.DataFrame], Any], table: pd.DataFrame) -> Any:
    with refusing("`features`", "reads a column that the attempts lack", KeyError):
        rows = features(table.reset_index(drop=True))
    if np.ndim(rows) != 2 or np.shape(rows)[0] != len(table):
        raise InputError(f"`features` gave shape {np.shape(rows)} for {len(table):,} attempts.")
    return rows
