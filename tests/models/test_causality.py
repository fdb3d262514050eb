"""A prediction reads only what it may. Each property is paired with a model that breaks it."""

import dataclasses
from collections.abc import Callable
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from pktjax.models import Dropout, attention_weights
from pktjax.models.registry import MODELS, variant_named
from tests.examples import SIZES, Attempt, pack, shrink

ROWS, SLOTS = 48, 5
ROUNDING = 1e-6

attempts = st.builds(
    Attempt,
    item=st.integers(0, SIZES.items - 1),
    correct=st.booleans(),
    code=st.integers(0, 50),
    tied=st.booleans(),
)
histories = st.lists(attempts, max_size=6)
classmates = st.lists(histories, max_size=2)


@cache
def compiled(model):
    params = jax.jit(model.init)(jax.random.key(0), pack([], ROWS, slots=SLOTS))
    # With dropout on, so that the properties hold in training too.
    dropout = Dropout(jax.random.key(1), jnp.float32(0.3))
    return jax.jit(lambda batch: model.apply(params, batch, dropout))


def logits(model, history, before=(), after=(), rows=ROWS, filler=0):
    batch = pack([*before, history, *after], rows, slots=SLOTS, filler=filler)
    return np.asarray(compiled(model)(batch))[sum(map(len, before)) :][: len(history)]


def redrawn(draw, attempt, *fields):
    other = draw(attempts)
    return attempt._replace(**{field: getattr(other, field) for field in fields})


def changing_later(*fields):
    def change(draw, model):
        past, future = draw(histories), draw(histories)
        other = [redrawn(draw, attempt, *fields) for attempt in future]
        return [logits(model, past + x)[: len(past)] for x in (future, other)]

    return change


def changing_own(*fields):
    def change(draw, model):
        past, own = draw(histories), draw(attempts)
        return [logits(model, [*past, x])[-1] for x in (own, redrawn(draw, own, *fields))]

    return change


def changing_a_tied_attempt(draw, model):
    past, first, own = draw(histories), draw(attempts), draw(attempts)._replace(tied=True)
    other = redrawn(draw, first, "item", "correct", "code")
    return [logits(model, [*past, x, own])[-1] for x in (first, other)]


def changing_the_length(draw, model):
    past = draw(histories)
    return logits(model, past), logits(model, past + draw(histories))[: len(past)]


def changing_the_padding(draw, model):
    history = draw(histories)
    return logits(model, history), logits(
        model, history, rows=ROWS + 9, filler=draw(st.integers(1))
    )


def changing_other_students(draw, model):
    history = draw(histories)
    return logits(model, history), logits(model, history, draw(classmates), draw(classmates))


@dataclasses.dataclass(frozen=True)
class Reads:
    """A stand-in whose logits are whatever `leak` takes from the batch."""

    leak: Callable

    def init(self, key, batch):
        return {}

    def apply(self, params, batch, dropout):
        return self.leak(batch) * jnp.ones(len(batch.correct))


TIME_AXIS = [shrink(variant_named(f"{name}+axis=time").model) for name in ("code-dkt", "eckt")]
# Each change that a prediction must ignore, with models that do not.
CHANGES = {
    "later answers": (changing_later("correct"), TIME_AXIS),
    "later code": (changing_later("code"), TIME_AXIS),
    "later problems": (changing_later("item"), TIME_AXIS),
    "total length": (changing_the_length, TIME_AXIS),
    "own answer": (changing_own("correct"), TIME_AXIS),
    "own code": (changing_own("code"), TIME_AXIS),
    "tied attempts": (changing_a_tied_attempt, [Reads(lambda x: jnp.roll(x.correct, 1))]),
    "padding": (changing_the_padding, [Reads(lambda x: (~x.mask).sum())]),
    "other students": (changing_other_students, [Reads(lambda x: (x.correct & x.mask).sum())]),
}
CAUSAL = [*MODELS, "code-dkt+w0", "code-dkt+scorer=linear"]


def assert_ignores(model, change):
    @settings(max_examples=150, deadline=None, derandomize=True, phases=[Phase.generate])
    @given(st.data())
    def check(data):
        np.testing.assert_allclose(*change(data.draw, model), rtol=0, atol=ROUNDING)

    check()


@pytest.mark.parametrize("what", CHANGES)
@pytest.mark.parametrize("name", CAUSAL)
def test_a_prediction_ignores(name, what):
    assert_ignores(shrink(variant_named(name).model), CHANGES[what][0])


@pytest.mark.parametrize("what", CHANGES)
def test_a_leaky_model_is_caught_reading(what):
    change, leaky_models = CHANGES[what]
    for model in leaky_models:
        with pytest.raises(AssertionError, match="Not equal to tolerance"):
            assert_ignores(model, change)


@pytest.mark.parametrize("name", CAUSAL)
@pytest.mark.parametrize("change", [{"correct": True}, {"item": 2}, {"code": 9}], ids=str)
def test_a_prediction_does_read_the_past(name, change):
    model, first = shrink(variant_named(name).model), Attempt(item=0, correct=False, code=3)
    before, after = (
        logits(model, [x, first, first])[-1] for x in (first, first._replace(**change))
    )
    reads_it = "code" not in change or name != "dkt"
    assert (abs(before - after) > 100 * ROUNDING) == reads_it


@pytest.mark.parametrize("axis", ["paths", "time"])
def test_attention_without_paths_is_zero_and_has_finite_gradients(axis):
    mask, history = jnp.array([[True, False], [False, False]]), jnp.zeros(2, int)

    def weights(scores):
        return attention_weights(scores, mask, history, axis=axis)

    scores = jnp.array([[500.0, 900.0], [-900.0, 3.0]])
    np.testing.assert_array_equal(weights(scores), [[1, 0], [0, 0]])
    assert np.isfinite(jax.jacrev(weights)(scores)).all()
