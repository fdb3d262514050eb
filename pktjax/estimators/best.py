"""`best`: a network that reads history features, which are fitted to each fold's training rows."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pktjax.estimators.fitted import Fitted, State
from pktjax.estimators.fitted_network import FittedNetwork
from pktjax.estimators.interface import Estimator, Job, Result, Task
from pktjax.estimators.network import Network
from pktjax.features.building import Features
from pktjax.features.earlier import Earlier
from pktjax.features.encoding import item_ids
from pktjax.features.history_features import Windows, history_features
from pktjax.features.planning import Fold, Prepared
from pktjax.features.shares import Shares
from pktjax.models.best import BestKT
from pktjax.sorting import first_of_run
from pktjax.sweep import Workers

_PIECE = 100  # attempts that the recurrence runs over; the features sum up all before them
_FEWEST_STEPS = 48  # of an epoch
_FARTHEST = 6  # standard deviations that a feature may be from its mean


class _Scaling(NamedTuple):
    """[D] each, from the training rows. A feature that never varied there is always 0."""

    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, features: pd.DataFrame) -> "_Scaling":
        spread = features.std(ddof=0).to_numpy()
        return cls(features.mean().to_numpy(), (spread > 1e-4) / spread.clip(min=0.05))

    def apply(self, features: pd.DataFrame) -> np.ndarray:
        scaled = (features.to_numpy() - self.mean) * self.scale
        return scaled.clip(-_FARTHEST, _FARTHEST).astype(np.float16)


class _Summarised(NamedTuple):
    summaries: np.ndarray  # [F, M, D]
    fits: list[tuple[Shares, _Scaling, pd.Index]]  # with the training problems, by fold


class _OnSummaries(Network):
    """Trains on pieces of histories, each attempt with its fold's features."""

    def prepare(self, task: Task, batch_size: int, epochs: int, **others: Any) -> Prepared:
        data = _in_pieces(task.data).only(self.inputs)
        prepared = super().prepare(dataclasses.replace(task, data=data), batch_size, epochs)
        attempts = prepared.data.attempts.replace(summaries=_summarised(task).summaries)
        return prepared._replace(data=prepared.data._replace(attempts=attempts))


@dataclasses.dataclass(frozen=True)
class Best(Estimator):
    """pktjax's strongest single model. Its hyperparameters are those of its `Network`."""

    network: Network = dataclasses.field(default_factory=lambda: _OnSummaries(BestKT()))
    stops_early = is_causal = True

    @property
    def inputs(self) -> frozenset[str]:
        return self.network.inputs | {"evidence"}

    def hyperparameters(self) -> dict[str, Any]:
        return self.network.hyperparameters()

    def changed(self) -> dict[str, Any]:
        return self.network.changed()

    def describe(self) -> dict[str, Any]:
        return self.network.describe()

    def replace(self, **values: Any) -> Self:
        return dataclasses.replace(self, network=self.network.replace(**values))

    def jobs_at_once(self, workers: Workers) -> int:
        return self.network.jobs_at_once(workers)

    def fit_jobs(self, task: Task, jobs: Sequence[Job]) -> Iterator[Result]:
        own: Any = jobs
        pieces = _in_pieces(task.data).table["student"][task.folds[0].train].nunique()
        alike: dict[Job, list[Job]] = {}  # several batch sizes may shrink to one
        for job in own:
            sized = job._replace(estimator=_sized(job.estimator.network, pieces))
            alike.setdefault(sized, []).append(job)
        for result in self.network.fit_jobs(task, [*alike]):
            if isinstance(fitted := result.fitted, FittedNetwork):
                fitted = FittedBest(fitted, *_summarised(task).fits[result.job.fold])
            yield from (result._replace(job=job, fitted=fitted) for job in alike[result.job])

    def load(self, entry: dict[str, Any], arrays: dict[str, Any]) -> "FittedBest":
        shares, scaling = Shares(**arrays["shares"]), _Scaling(**arrays["scaling"])
        network = self.network.load(entry, arrays)
        return FittedBest(network, shares, scaling, pd.Index(entry["trained_on"]))


@dataclasses.dataclass
class FittedBest(Fitted):
    network: FittedNetwork
    shares: Shares
    scaling: _Scaling
    problems: pd.Index

    reads_names = False

    def predict(self, data: Features) -> dict[str, np.ndarray]:
        """An `unseen` problem is predicted too, with the ease of its family or skill."""
        summaries = self.scaling.apply(history_features(Windows.of(data), self.shares)[0])
        network, pieces = self.network, _in_pieces(data).only(())
        ids = item_ids(pieces, network.items, network.vocabulary.seen)
        return {
            "p_correct": network.probabilities(pieces, ids, summaries=summaries[None]),
            "unseen": ~data.table["problem"].isin(self.problems).to_numpy(),
        }

    def known(self) -> dict[str, Sequence[str]]:
        return {"problem": list(self.problems)}

    def state(self) -> State:
        entry, arrays = self.network.state()
        arrays |= {"shares": self.shares._asdict(), "scaling": self.scaling._asdict()}
        return entry | {"trained_on": list(self.problems)}, arrays


def _sized(network: Network, pieces: int) -> Network:
    """For a small log: smaller batches, a lower rate to suit them, and more dropout."""
    given = network.hyperparameters()
    size = min(given["batch_size"], max(1, pieces // _FEWEST_STEPS))
    share = size / given["batch_size"]
    return network.replace(
        batch_size=size,
        learning_rate=given["learning_rate"] * share**0.5,
        dropout=1 - (1 - given["dropout"]) ** (2 - share),
    )


def _in_pieces(data: Features) -> Features:
    """With each piece of a history as a student. A cap on context makes its own windows."""
    if data.settings.context is not None:
        return data
    student, piece = pd.factorize(data.table["student"])[0], Earlier(data.table).count() // _PIECE
    return data._replace(table=data.table.assign(student=first_of_run(student, piece)))


def _summarised(task: Task) -> _Summarised:
    return task.once(_Summarised, lambda: _summarise(task.data, task.folds))


def _summarise(data: Features, folds: Sequence[Fold]) -> _Summarised:
    """For the rows that `prepare` encodes. A fold's other rows are zeros."""
    used = np.any([fold.train | fold.validation for fold in folds], axis=0)
    windows = Windows.of(data.where(used))
    source = data.table.index.get_indexer(windows.data.table.index)
    summaries, fits = np.zeros(0), []
    for number, fold in enumerate(folds):
        train, validation, _ = fold.where(source)
        features, shares = history_features(windows.where(train))
        scaling = _Scaling.of(features)
        if not number:
            summaries = np.zeros((len(folds), len(source), features.shape[1]), np.float16)
        summaries[number, train] = scaling.apply(features)
        if validation.any():
            features = history_features(windows.where(validation), shares)[0]
            summaries[number, validation] = scaling.apply(features)
        fits.append((shares, scaling, pd.Index(sorted(data.table["problem"][fold.train].unique()))))
    return _Summarised(summaries, fits)
