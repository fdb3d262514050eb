import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit

from pktjax import bkt
from pktjax.bkt import BKTParams
from tests.bkt import oracle

LENGTH = 6
PARAMS = BKTParams(0.3, 0.2, 0.25, 0.1, 0.05)
chances = st.floats(0.01, 0.49)
parameters = st.builds(
    BKTParams, st.floats(0.01, 0.99), chances, chances, chances, st.just(0.0) | chances
)
answers = st.lists(st.booleans(), min_size=LENGTH, max_size=LENGTH).map(np.array)
examples = settings(max_examples=40, deadline=None)
forward, smooth = jax.jit(bkt.forward), jax.jit(bkt.smooth)


@examples
@given(parameters, answers)
def test_likelihood_predictions_and_posteriors_match_enumeration(params, correct):
    with jax.enable_x64(True):
        traced, posterior = jax.device_get((forward(params, correct), smooth(params, correct)))
    assert traced.log_likelihood == pytest.approx(oracle.log_likelihood(params, [correct]))
    np.testing.assert_allclose(traced.p_correct, oracle.p_correct(params, correct), atol=1e-12)
    np.testing.assert_allclose(posterior, oracle.posterior(params, correct), atol=1e-12)


def test_parameters_may_differ_between_answers():
    rng = np.random.default_rng(0)
    params, correct = BKTParams(*rng.uniform(0.05, 0.45, (5, LENGTH))), rng.random(LENGTH) < 0.5
    predicted = forward(params, correct).p_correct
    np.testing.assert_allclose(predicted, oracle.p_correct(params, correct), atol=1e-6)
    np.testing.assert_allclose(
        smooth(params, correct), oracle.posterior(params, correct), atol=1e-6
    )


@examples
@given(parameters, answers, st.integers(1, LENGTH - 1))
def test_predictions_are_causal_and_smoothing_is_not(params, correct, cut):
    changed = correct ^ (np.arange(LENGTH) >= cut)
    one, other = (forward(params, x) for x in (correct, changed))
    assert np.array_equal(one.p_correct[: cut + 1], other.p_correct[: cut + 1])
    assert np.array_equal(one.mastery_before[: cut + 1], other.mastery_before[: cut + 1])
    last = correct ^ (np.arange(LENGTH) == LENGTH - 1)
    assert smooth(PARAMS, correct)[-2] != smooth(PARAMS, last)[-2]


@examples
@given(parameters, answers, answers)
def test_padding_changes_nothing(params, correct, mask):
    with jax.enable_x64(True):
        traced, posterior = jax.device_get(
            (forward(params, correct, mask), smooth(params, correct, mask))
        )
    real = correct[mask]
    np.testing.assert_allclose(traced.p_correct[mask], oracle.p_correct(params, real), atol=1e-12)
    np.testing.assert_allclose(posterior[mask], oracle.posterior(params, real), atol=1e-12)
    assert traced.log_likelihood == pytest.approx(oracle.log_likelihood(params, [real]))


def test_histories_can_lie_end_to_end():
    correct = np.array([1, 1, 0, 1, 0, 0], bool)
    joined = forward(PARAMS, correct, first=np.arange(LENGTH) == 4).p_correct
    apart = [*oracle.p_correct(PARAMS, correct[:4]), *oracle.p_correct(PARAMS, correct[4:])]
    np.testing.assert_allclose(joined, apart, atol=1e-6)


def test_one_update_at_a_time_equals_the_scan():
    correct = np.array([0, 1, 1, 0, 1, 1], bool)
    traced, state = jax.device_get(forward(PARAMS, correct)), bkt.initial_log_odds(PARAMS)
    for t, answer in enumerate(correct):
        assert bkt.chance_correct(PARAMS, state) == pytest.approx(traced.p_correct[t], abs=1e-6)
        state = bkt.update(PARAMS, state, answer)
        assert expit(state) == pytest.approx(float(traced.mastery_after[t]), abs=1e-6)


def test_mastery_comes_back_down_after_a_long_run_of_right_answers():
    correct = np.arange(200_000) < 50_000
    traced = forward(PARAMS._replace(forget=0.0), correct)
    assert np.isfinite(traced.log_likelihood)
    assert traced.mastery_before[50_000] == 1
    assert traced.mastery_before[-1] < 0.3


def test_certain_parameters_give_no_nan():
    traced = forward(BKTParams(1.0, 0.0, 0.0, 0.0), np.array([1, 1, 0, 1, 0, 0], bool))
    assert traced.p_correct[:3].tolist() == [1, 1, 1]
    assert not np.isnan(traced.p_correct).any()


@pytest.mark.parametrize("forget", [0.0, 0.1])
def test_gradients_under_vmap_match_finite_differences(x64, forget):
    params = np.array(PARAMS._replace(forget=forget))
    batch = np.random.default_rng(0).random((3, LENGTH)) < 0.6

    def total(values):
        return jax.vmap(bkt.forward, (None, 0))(BKTParams(*values), batch).log_likelihood.sum()

    gradient = np.array(jax.jit(jax.grad(total))(params))
    up, down = (
        [oracle.log_likelihood(params + x, batch) for x in np.eye(5) * h] for h in (1e-6, -1e-6)
    )
    free = slice(5 if forget else 4)
    np.testing.assert_allclose(gradient[free], ((np.array(up) - down) / 2e-6)[free], rtol=1e-6)
    assert forget or gradient[4] == 0


def test_samples_have_the_enumerated_distribution():
    keys = jax.random.split(jax.random.key(0), 100_000)
    correct, known = jax.jit(jax.vmap(lambda key: bkt.sample(key, PARAMS, 3)))(keys)
    drawn = np.bincount(np.hstack([correct, known]) @ 2 ** np.arange(5, -1, -1)) / len(keys)
    exact = [p for given in np.ndindex(2, 2, 2) for _, p in oracle.paths(PARAMS, given)]
    np.testing.assert_allclose(drawn, exact, atol=0.004)


def after_steps(params, steps, condition, **options):
    right, wrong = sum(steps), len(steps) - sum(steps)
    return bkt.predict_after_steps(params, 0.4, right, wrong, condition=condition, **options)


def observe_then_learn(params, steps, power=1):
    """Bayes' rule on probabilities, one step at a time."""
    known = expit(0.4)
    for step in steps:
        if_known = (1 - params.slip if step else params.slip) ** power
        if_unknown = (params.guess if step else 1 - params.guess) ** power
        known = known * if_known / (known * if_known + (1 - known) * if_unknown)
    known = known * (1 - params.forget) + (1 - known) * params.learn
    return known * (1 - params.slip) + (1 - known) * params.guess


@examples
@given(parameters, st.lists(st.booleans(), min_size=1, max_size=5), st.randoms())
def test_conditions_match_bayes_rule_with_the_steps_in_any_order(params, steps, random):
    shuffled = random.sample(steps, len(steps))
    expected = {
        "terminal": observe_then_learn(params, [False]),
        "sequential": observe_then_learn(params, shuffled),
        "length_normalized": observe_then_learn(params, shuffled, 1 / len(steps)),
    }
    for condition, value in expected.items():
        assert after_steps(params, steps, condition) == pytest.approx(value, abs=1e-5)
    counted = after_steps(params, steps, "sequential", count_failure=True)
    assert counted == pytest.approx(observe_then_learn(params, [False, *steps]), abs=1e-5)


@examples
@given(parameters, st.booleans())
def test_with_one_step_sequential_equals_length_normalized(params, step):
    assert after_steps(params, [step], "sequential") == after_steps(
        params, [step], "length_normalized"
    )
    two = [step, step]
    assert after_steps(PARAMS, two, "sequential") != after_steps(PARAMS, two, "length_normalized")


@examples
@given(parameters, st.lists(st.booleans(), min_size=1, max_size=3), st.integers(2, 4))
def test_repeating_every_step_moves_only_sequential(params, steps, times):
    once, often = (after_steps(params, x, "length_normalized") for x in (steps, steps * times))
    assert once == often
    assert after_steps(PARAMS, steps, "sequential") != after_steps(
        PARAMS, steps * times, "sequential"
    )


def test_step_evidence_works_under_jit_vmap_and_grad():
    def evidence(guess):
        return bkt.step_evidence(PARAMS._replace(guess=guess), 3, 1, condition="length_normalized")

    guess = jnp.array([0.1, 0.3])
    slope = jax.jit(jax.vmap(jax.grad(evidence)))(guess)
    np.testing.assert_allclose(slope, -0.75 / guess + 0.25 / (1 - guess), rtol=1e-5)
    assert bkt.initial_log_odds(PARAMS) == pytest.approx(logit(0.3))
    with pytest.raises(ValueError, match="condition must be one of"):
        bkt.step_evidence(PARAMS, 1, 1, condition="mean")


def test_importing_it_loads_no_pandas_and_starts_no_backend():
    check = (
        "import sys, jax, pktjax.bkt; from jax._src import xla_bridge; "
        "assert not ('pandas' in sys.modules or xla_bridge._backends or jax.config.jax_enable_x64)"
    )
    subprocess.run([sys.executable, "-c", check], check=True)
