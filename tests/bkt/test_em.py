import jax
import numpy as np
import pytest
from scipy.optimize import minimize

from pktjax import bkt
from pktjax.bkt import BKT, BKTParams
from pktjax.bkt.em import Constraints, _log, m_step
from tests.bkt import oracle

pytestmark = pytest.mark.usefixtures("x64")

START = BKTParams(0.4, 0.2, 0.2, 0.15, 0.1)
FREE = dict(zip(("low", "high"), BKT(guess=True, slip=True, forget=True).bounds(), strict=True))
em_step, fit_em = jax.jit(bkt.em_step), jax.jit(bkt.fit_em)


def padded(seed):
    rng = np.random.default_rng(seed)
    correct, mask = oracle.simulate(rng, START, 12, 5), rng.random((12, 5)) < 0.8
    mask[0] = False
    return correct, mask


def sequences(correct, mask):
    return [answers[real] for answers, real in zip(correct, mask, strict=True) if real.any()]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("forget", [0.0, 0.1])
def test_one_step_matches_enumeration(seed, forget):
    start, data = START._replace(forget=forget), padded(seed)
    expected = oracle.em_step(start, sequences(*data))
    np.testing.assert_allclose(em_step(start, *data, **FREE)[:4], expected[:4], atol=1e-12)
    assert em_step(start, *data, **FREE).forget == pytest.approx(max(expected[4], 1e-6))


def test_a_weight_counts_a_student_that_many_times():
    (correct, mask), weight = padded(0), np.arange(12) % 3
    repeated = sequences(correct.repeat(weight, axis=0), mask.repeat(weight, axis=0))
    stepped = em_step(START, correct, mask, weight, **FREE)
    np.testing.assert_allclose(stepped, oracle.em_step(START, repeated), atol=1e-12)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("model", [BKT(), BKT(guess=True, slip=True, forget=True), BKT(slip=0.2)])
def test_likelihood_never_falls(seed, model):
    _, mask = padded(seed)
    # Answers that alternate push guess + slip and learn + forget against 1.
    correct = (np.random.default_rng(seed).random((12, 5)) < 0.2) ^ (np.arange(5) % 2 == seed % 2)
    low, high = model.bounds()
    params, values = BKTParams(*np.clip(START, low, high)), []
    for _ in range(25):
        values.append(oracle.log_likelihood(np.array(params), sequences(correct, mask)))
        params = em_step(params, correct, mask, low=low, high=high)
        assert max(params.guess + params.slip, params.learn + params.forget) <= 1 + 1e-12
    assert np.diff(values).min() > -1e-10
    assert values[-1] > values[0]


@pytest.mark.parametrize("seed", range(8))
def test_the_m_step_is_the_constrained_maximum(seed):
    rng = np.random.default_rng(seed)
    counts = rng.uniform(1, 10, (2, 2)) + np.array([[0, 8], [8, 0]]) * (seed % 2)
    low, high = rng.uniform(0.01, 0.4, 2), rng.uniform(0.5, 0.99, 2)

    def loss(x):
        return -np.sum(counts * np.log([[1 - x[0], x[0]], [x[1], 1 - x[1]]]))

    at_most_one = {"type": "ineq", "fun": lambda x: 1 - x.sum()}
    best = minimize(loss, low, bounds=np.c_[low, high], constraints=at_most_one, tol=1e-12).x
    found = m_step(counts[None], low[None], Constraints(low[None], high[None]))[0]
    np.testing.assert_allclose(found, best, atol=1e-5)


@pytest.mark.parametrize("forget", [0.0, 0.08])
def test_known_parameters_are_recovered(forget):
    truth = BKTParams(0.35, 0.15, 0.22, 0.08, forget)
    correct = oracle.simulate(np.random.default_rng(0), truth, 6000, 10)
    low, high = BKT(forget=bool(forget)).bounds()
    fit = fit_em(START, correct, low=low, high=high)
    assert fit.converged
    np.testing.assert_allclose(fit.params, truth, atol=0.02)


def test_a_batch_of_fits_equals_the_single_ones_and_each_stops_on_its_own():
    correct, mask = (np.stack(x) for x in zip(*map(padded, range(2)), strict=True))
    weights = (np.arange(12) % 3 != np.arange(3)[:, None]) * 1.0
    starts = BKTParams(*np.transpose([START, (0.7, 0.05, 0.3, 0.2, 0.0)]))
    over_starts = jax.vmap(bkt.fit_em, (0, None, None, None))
    over_folds = jax.vmap(over_starts, (None, None, None, 0))
    batch = jax.jit(jax.vmap(over_folds, (None, 0, 0, None)))(starts, correct, mask, weights)
    for skill, fold, start in np.ndindex(2, 3, 2):
        own = BKTParams(*np.array(starts)[:, start])
        alone = fit_em(own, correct[skill], mask[skill], weights[fold])
        assert alone.iterations == batch.iterations[skill, fold, start]
        np.testing.assert_allclose(alone.params, np.array(batch.params)[:, skill, fold, start])
        real = sequences(correct[skill], mask[skill] & (weights[fold, :, None] > 0))
        expected = oracle.log_likelihood(np.array(alone.params), real)
        assert alone.log_likelihood == pytest.approx(expected)
    assert len(np.unique(batch.iterations)) > 6


def test_a_fit_that_runs_out_of_iterations_says_so():
    fit = fit_em(START._replace(forget=0.0), *padded(0), max_iterations=1)
    assert (fit.iterations, fit.converged) == (1, False)
    np.testing.assert_allclose(fit.params, em_step(START._replace(forget=0.0), *padded(0)))


def test_a_step_and_a_whole_fit_can_be_differentiated():
    data = padded(1)

    def learned(prior):
        return bkt.em_step(START._replace(prior=prior), *data, **FREE).learn

    def fitted(prior):
        return bkt.fit_em(START._replace(prior=prior), *data, max_iterations=1, **FREE).params.learn

    up, down = (
        oracle.em_step(START._replace(prior=x), sequences(*data))[1] for x in (0.4001, 0.3999)
    )
    for slope in (jax.grad(learned), jax.jacfwd(fitted)):
        assert jax.jit(slope)(0.4) == pytest.approx((up - down) / 0.0002, rel=1e-5)


def test_float32_gives_nearly_the_same_fit():
    correct = oracle.simulate(np.random.default_rng(0), (0.35, 0.15, 0.22, 0.08, 0), 6000, 10)
    exact = np.array(fit_em(START, correct).params)
    with jax.enable_x64(False):
        rough = fit_em(START, correct)
        assert rough.converged
        assert rough.params.prior.dtype == np.float32
    np.testing.assert_allclose(rough.params, exact, atol=0.005)


def test_the_vectorised_logarithm_is_numpys():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.random(5000), 10 ** rng.uniform(-300, 0, 5000), [1, 0.5, 0.5**0.5]])
    np.testing.assert_allclose(jax.jit(_log)(x), np.log(x), rtol=1e-15, atol=1e-16)
