"""Every registered model reads only what it may. `tests/auditing` shows that leaks are caught."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings

import pktjax
from pktjax.auditing import CHECKS, as_function, assert_causal, assert_ignores
from pktjax.auditing.strategies import cases
from pktjax.estimators.registry import MODELS, variant_of
from pktjax.models import Dropout, Model, attention_weights
from pktjax.models.contract import needs_of
from tests.examples import shrink


@dataclasses.dataclass(frozen=True)
class InTraining:
    """With dropout on, so that the properties hold in training too."""

    model: Model

    @property
    def needs(self):
        return needs_of(self.model)

    def init(self, key, attempts):
        return self.model.init(key, attempts)

    def apply(self, params, attempts, dropout):
        return self.model.apply(params, attempts, Dropout(jax.random.key(1), jnp.float32(0.3)))


def small(name):
    model = variant_of(name).estimator.model
    return InTraining(shrink(model)) if hasattr(model, "apply") else name


@pytest.mark.parametrize("name", [*MODELS, "code-dkt+w0+scorer=linear"])
def test_a_model_reads_the_past_and_nothing_else(name):
    function = as_function(small(name))
    result = pktjax.audit(function)
    assert {x.partition(",")[0] for x in result.checks.values()} <= {"passed", "not counted"}, (
        result
    )
    needs = variant_of(name).estimator.inputs
    reads = {"answers", "problems", *["code"] * bool({"paths", "evidence"} & needs)}
    assert set(result.reads) == ({"problems"} if name == "item-mean" else reads)

    @settings(max_examples=15, deadline=None, derandomize=True)
    @given(cases(longest=5))
    def ignores(case):
        assert_ignores(function, case)

    ignores()


def test_attention_over_time_reads_later_code():
    skip = CHECKS.keys() - {"later-code"}
    with pytest.raises(AssertionError, match=r"history of 3 attempts.*code of attempt 3 changed"):
        assert_causal("code-dkt+axis=time+hidden=8+embedding=5", skip=skip)


@pytest.mark.parametrize("axis", ["paths", "time"])
def test_attention_without_paths_is_zero_and_has_finite_gradients(axis):
    mask, history = jnp.array([[True, False], [False, False]]), jnp.zeros(2, int)

    def weights(scores):
        return attention_weights(scores, mask, history, axis=axis)

    scores = jnp.array([[500.0, 900.0], [-900.0, 3.0]])
    np.testing.assert_array_equal(weights(scores), [[1, 0], [0, 0]])
    assert np.isfinite(jax.jacrev(weights)(scores)).all()
