"""Follows a student for a network that `carries_state`."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.special import expit

from pktjax.code import extract_paths
from pktjax.errors import InputError
from pktjax.estimators.attempt import Attempt
from pktjax.estimators.fitted import Chance
from pktjax.estimators.fitted_network import FittedNetwork
from pktjax.features.attempts import NONE, Attempts
from pktjax.features.building import FeatureSettings, identities
from pktjax.features.evidence import evidence_of
from pktjax.features.padding import grown
from pktjax.features.vocabulary import encode_paths, encode_problems
from pktjax.models.contract import LIVE, needs_of
from pktjax.models.kernels.products import products_in


class Memory(NamedTuple):
    variables: dict[str, Any]  # the model's `LIVE` collection
    last_answers: dict[str, bool]  # at unseen items, for the fallback


class Stepper:
    def __init__(
        self, predictor: FittedNetwork, settings: FeatureSettings, width: int | None
    ) -> None:
        self._predictor, self._settings = predictor, settings
        self._params = jax.device_put(predictor.params)
        self._needs, self._width = needs_of(predictor.model), width or 0
        seen = np.flatnonzero(predictor.vocabulary.seen)
        self._ids = dict(zip(predictor.items[seen], seen.tolist(), strict=True))
        self._blank = self._with_outcomes(None)

    def start(self) -> Memory:
        return Memory({}, {})

    def update(self, memory: Memory, attempt: Attempt, is_tied: bool) -> Memory:
        row = self._with_outcomes(attempt).replace(**self._questions([attempt]))
        if (row.items == NONE).all():
            answers = memory.last_answers | {self._item(attempt): attempt.correct}
            return memory._replace(last_answers=answers)
        variables = _advance(self._predictor.model, self._params, memory.variables, row)
        return memory._replace(variables=variables)

    def chances(self, memory: Memory, questions: Sequence[Attempt]) -> list[Chance]:
        asked, model = self._questions(questions), self._predictor.model
        logits = _logits(model, self._params, memory.variables, self._blank, asked)
        known = (asked["items"] != NONE).sum(axis=1)
        situation = [1 + memory.last_answers.get(self._item(x), -1) for x in questions]
        chances = expit(np.asarray(logits, np.float64))
        chances = np.where(known > 0, chances, self._predictor.fallback[situation])
        unseen = known < [len(self._items(x)) for x in questions]
        unseen |= asked.get("problems", 0) == NONE
        return [*map(Chance, chances.tolist(), unseen.tolist())]

    def _item(self, attempt: Attempt) -> str:
        return attempt.label(self._settings.index or "problem")

    def _items(self, attempt: Attempt) -> list[str]:
        return attempt.skills if self._settings.index == "skill" else [attempt.problem]

    def _questions(self, attempts: Sequence[Attempt]) -> dict[str, np.ndarray]:
        """The fields of `Attempts` that are known before an answer."""
        ids = [[self._ids.get(name, NONE) for name in self._items(x)] for x in attempts]
        slots = max(map(len, ids))
        fields = {"items": np.array([x + [NONE] * (slots - len(x)) for x in ids], np.int32)}
        if "problems" in self._needs:
            problems = identities(x.problem for x in attempts)
            fields["problems"] = encode_problems(self._predictor.vocabulary, problems)
        return fields

    def _with_outcomes(self, attempt: Attempt | None) -> Attempts:
        """A history of one attempt, less its question. With None, its outcomes are blank."""
        settings, vocabulary = self._settings, self._predictor.vocabulary
        fields: dict[str, Any] = {}
        correct = np.array([attempt is not None and attempt.correct])
        if "evidence" in self._needs:
            given = {x: attempt.value(x) for x in settings.evidence or ()} if attempt else {}
            columns = {name: np.array([x], object) for name, x in given.items()}
            fields["evidence"] = evidence_of({"correct": correct, **columns}, list(columns))
        if "paths" in self._needs:
            stated = attempt and attempt.cells.get("language")
            source = attempt.value("code") if attempt else ""
            code = extract_paths([source], [stated or settings.language or ""], settings.paths)
            paths, table = encode_paths(vocabulary, code.parts, code.paths)
            fields |= {"paths": paths, "path_table": grown(table, 0, paths.size)}
        if "knowledge" in self._needs:
            vector = np.asarray(attempt.value("vector") if attempt else [0] * self._width, "f4")
            if vector.shape != (self._width,) or not np.isfinite(vector).all():
                raise InputError(f"An attempt's `vector` must be {self._width} finite numbers.")
            fields["knowledge"] = vector[None]
        return Attempts(
            sizes=self._predictor.sizes,
            lengths=np.ones(1, np.int32),
            items=None,
            correct=correct,
            visible=np.zeros(1, np.int32),
            difficulty=vocabulary.difficulty,
        ).replace(**fields)


@partial(jax.jit, static_argnums=0)
def _advance(model: Any, params: Any, variables: Any, attempt: Attempts) -> Any:
    with products_in("float32"):
        return model.apply(params | variables, attempt, None, mutable=LIVE)[1]


@partial(jax.jit, static_argnums=0)
def _logits(model: Any, params: Any, variables: Any, blank: Attempts, asked: Any) -> jax.Array:
    def logit(question: dict[str, jax.Array]) -> jax.Array:
        attempt = blank.replace(**{name: x[None] for name, x in question.items()})
        return model.apply(params | variables, attempt, None, mutable=LIVE)[0][0]

    with products_in("float32"):
        return jax.vmap(logit)(asked)
