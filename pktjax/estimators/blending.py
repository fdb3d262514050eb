"""A fitted ensemble: a weighted mean of logits, and how its weights are chosen."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit, log_softmax, logit, softmax

from pktjax.estimators.attempt import Attempt
from pktjax.estimators.fitted import Chance, Fitted, Follower, State, check_sizes, predict_rows
from pktjax.estimators.interface import state_of
from pktjax.features.building import Features, FeatureSettings
from pktjax.features.planning import Fold

_SUREST = 1e-6  # or one member's 0 or 1 would overrule all the others


def logits_of(p_correct: Any) -> np.ndarray:
    return logit(np.clip(np.asarray(p_correct, float), _SUREST, 1 - _SUREST))


def choose_weights(logits: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """[K] weights that sum to 1 and have the least log-loss, for [K, N] logits.

    A Dirichlet(2) prior makes the answer unique, and keeps it near equal where rows are few.
    """
    from scipy.optimize import minimize

    margins, count = logits * (2.0 * correct - 1), len(logits)

    def loss(free: np.ndarray) -> tuple[float, np.ndarray]:
        weights = softmax(free)
        margin = weights @ margins
        slope = -weights * (margins @ expit(-margin)) - 1
        value = -log_expit(margin).sum() - log_softmax(free).sum()
        return value, slope - weights * slope.sum()

    return softmax(minimize(loss, np.zeros(count), jac=True).x)


@dataclasses.dataclass
class Blend(Fitted):
    fits: Mapping[str, Sequence[Fitted]]  # by member, one for each fold
    inputs: Mapping[str, Collection[str]]  # by member
    weights: np.ndarray  # [members]
    settings: dict[str, Any]  # the ensemble's own hyperparameters
    held_out: "HeldOut | None" = None

    def __post_init__(self) -> None:
        check_sizes(members=(len(self.fits), len(self.weights)))
        self.reads_names = any(x.reads_names for own in self.fits.values() for x in own)

    def predict(self, data: Features) -> dict[str, np.ndarray]:
        fits = ((name, fitted) for name, own in self.fits.items() for fitted in own)
        made = [self.chances_of(name, fitted, data) for name, fitted in fits]
        return dict(zip(Chance._fields, self.mix(made), strict=True))

    def chances_of(self, member: str, fitted: Fitted, data: Features) -> np.ndarray:
        """[N, 2] The `Chance`s of one of its fits."""
        made = predict_rows(fitted, data.only(self.inputs[member]))
        return made[list(Chance._fields)].to_numpy(float)

    def mix(self, chances: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        """Of each fit's [N, 2] `Chance`s. A row is unseen if a member saw it in no fold."""
        made = np.asarray(chances, float)
        p_correct, unseen = np.moveaxis(made.reshape(len(self.fits), -1, *made.shape[1:]), -1, 0)
        return expit(self.weights @ logits_of(p_correct).mean(axis=1)), unseen.all(1).any(0)

    def for_validation(self) -> Fitted:
        return self.held_out or self

    def known(self) -> dict[str, Sequence[str]]:
        found: dict[str, Sequence[str]] = {}
        for fitted in (x for own in self.fits.values() for x in own):
            for column, names in fitted.known().items():
                found[column] = sorted({*found.get(column, ()), *names})
        return found

    def state(self) -> State:
        entries: dict[str, list[dict[str, Any]]] = {name: [] for name in self.fits}
        settings, arrays = dict(self.settings), dict[str, Any](weights=self.weights)
        for name, own in self.fits.items():
            for number, fitted in enumerate(own):
                entry, arrays[f"{name} {number}"] = state_of(fitted)
                entries[name].append(entry)
            # They can decide what a member reads, which is settled before any fit is loaded.
            settings |= {f"{name}.{k}": x for k, x in entry["settings"].items()}
        return {"settings": settings, "fits": entries}, arrays

    def follower(self, settings: FeatureSettings, knowledge_width: int | None) -> Follower | None:
        each = [x.follower(settings, knowledge_width) for own in self.fits.values() for x in own]
        followers = [x for x in each if x is not None]
        return _Followers(self, followers) if len(followers) == len(each) else None


class HeldOut(Fitted):
    """A blend for its own validation rows, on which it also chooses its `weights`.

    A row is predicted only by the fits that it validated, with the weights that the other half of
    the students would choose.
    """

    def __init__(self, blend: Blend, data: Features, folds: Sequence[Fold]) -> None:
        self._blend, self.reads_names = blend, blend.reads_names
        validates = np.stack([fold.validation for fold in folds])
        is_used = validates.sum(axis=0) > 0
        data = data.where(is_used)
        half = pd.factorize(data.table["student"], sort=True)[0] % 2
        places = {"fold": validates.argmax(axis=0)[is_used], "half": half}
        self._places = pd.DataFrame(places, pd.Index(data.table["row"]))
        logits, correct = self._members(data)[0], data.table["correct"].to_numpy()
        self.weights = choose_weights(logits, correct)
        self._by_half = [choose_weights(logits[:, half != k], correct[half != k]) for k in (0, 1)]

    def predict(self, data: Features) -> dict[str, np.ndarray]:
        (logits, unseen), half = self._members(data), self._places["half"].loc[data.table["row"]]
        first, second = (weights @ logits for weights in self._by_half)
        return {"p_correct": expit(np.where(half, second, first)), "unseen": unseen}

    def _members(self, data: Features) -> tuple[np.ndarray, Any]:
        """[members, N] logits, and [N] true where any has not seen the problem."""
        fold, blend = self._places["fold"].loc[data.table["row"]].to_numpy(), self._blend
        made = np.empty((len(blend.fits), len(fold), 2))
        for k in np.unique(fold):
            own, fits = data.where(fold == k), blend.fits.items()
            made[:, fold == k] = [blend.chances_of(x, y[k].for_validation(), own) for x, y in fits]
        return logits_of(made[..., 0]), made[..., 1].any(axis=0)


@dataclasses.dataclass
class _Followers:
    blend: Blend
    each: Sequence[Follower]

    def start(self) -> tuple[Any, ...]:
        return tuple(x.start() for x in self.each)

    def update(self, memory: Any, attempt: Attempt, is_tied: bool) -> tuple[Any, ...]:
        pairs = zip(self.each, memory, strict=True)
        return tuple(x.update(own, attempt, is_tied) for x, own in pairs)

    def chances(self, memory: Any, questions: Sequence[Attempt]) -> list[Chance]:
        chances = [x.chances(own, questions) for x, own in zip(self.each, memory, strict=True)]
        return [*map(Chance, *(x.tolist() for x in self.blend.mix(chances)))]
