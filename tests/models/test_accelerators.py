"""What differs on an accelerator. Without one, its code is run on the CPU."""

import re
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pktjax
from pktjax.models import DKT, ECKT, SimpleKT, attend, map_rows, read_rows
from pktjax.models.kernels.products import products_in
from pktjax.sweep import Workers
from pktjax.sweep.memory import free_memory
from tests.examples import course, pack, random_histories, shrink


@pytest.fixture
def as_a_gpu(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")


def summed(rows, values):
    return jax.vjp(lambda x: read_rows(x, rows), jnp.zeros((5, 3)))[1](jnp.asarray(values))[0]


@pytest.mark.parametrize(("precision", "is_fixed"), [("float32", True), ("fast", False)])
def test_a_tables_gradient_is_exact_to_rounding_in_any_order(as_a_gpu, precision, is_fixed):
    rng = np.random.default_rng(0)
    rows = rng.choice([-1, 0, 1, 2, 3, 5], 3000, p=[0.1, 0.7, 0.09, 0.005, 0.005, 0.1])
    scales = np.array([1, 1e-12, 1e12, 1e-3, 1, 1])  # a rare row's gradient may be tiny
    values = (rng.normal(size=(3000, 3)) * scales[rows, None]).astype("f4")
    with products_in(precision):
        forwards, backwards = summed(rows, values), summed(rows[::-1], values[::-1])
    exact = np.stack([values[rows == x].sum(axis=0, dtype="f8") for x in range(5)])
    np.testing.assert_allclose((forwards - exact) / scales[:5, None], 0, atol=5e-4)
    assert np.array_equal(forwards, backwards) == is_fixed


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_gradient_that_is_not_finite_stays_so(as_a_gpu, bad):
    gradient = summed(np.array([0, 0, 1]), jnp.ones((3, 3)).at[1].set(bad))
    assert np.isfinite(gradient).all(axis=1).tolist() == [False, True, True, True, True]


@pytest.mark.parametrize("count", [0, 4, 5, 10])
def test_more_rows_than_usual_are_all_computed(as_a_gpu, count):
    def function(scale, x):
        return jnp.tanh(scale * x)

    def ours(*inputs):
        return jnp.exp(map_rows(function, *inputs, jnp.int32(count), 2, usual=4)).sum()

    def masked(*inputs):
        return jnp.exp(function(*inputs) * (jnp.arange(10) < count)).sum()

    inputs = 0.3, jnp.linspace(-1, 2, 10)
    results = (jax.jit(jax.value_and_grad(f, (0, 1)))(*inputs) for f in (ours, masked))
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, atol=1e-5), *results)


@pytest.mark.parametrize(
    "model",
    [shrink(DKT()), shrink(ECKT(axis="paths")), SimpleKT(8)],
    ids=lambda x: type(x).__name__,
)
def test_products_are_float32_unless_a_faster_mode_is_named(as_a_gpu, model):
    attempts = pack(random_histories(0, [5, 9, 2]), rows=20)
    attempts = attempts.replace(
        problems=np.zeros(20, int), sizes=attempts.sizes._replace(problems=1)
    )
    params = jax.eval_shape(model.init, jax.random.key(0), attempts)

    def precisions():
        program = jax.make_jaxpr(jax.grad(lambda x: model.apply(x, attempts).sum()))(params)
        return set(
            re.findall(r"dot_general\[\s+\S+=.*\s+(?:precision=\(Precision.(\w+))?", str(program))
        )

    assert precisions() == {"HIGHEST"}
    with products_in("tf32"):
        assert "HIGH" in precisions()


def test_the_gradient_of_attention_holds_no_array_that_grows_with_the_square(as_a_gpu):
    def largest(rows):
        attempts, x = pack(random_histories(0, [5]), rows=rows), jnp.ones((rows, 64))
        program = jax.make_jaxpr(jax.grad(lambda x: attend(x, x, attempts, 1, 20).sum()))(x)
        shapes = re.findall(r"f32\[([\d,]+)\]", str(program))
        return max(np.prod([*map(int, x.split(","))]) for x in shapes)

    assert largest(4800) <= 10.5 * largest(480)


@pytest.mark.parametrize("precision", ["tf32", "bfloat16"])
def test_a_card_before_ampere_refuses_what_it_lacks(as_a_gpu, monkeypatch, precision):
    card = SimpleNamespace(device_kind="Tesla T4", compute_capability="7.5")
    monkeypatch.setattr(jax, "local_devices", lambda: [card])
    with pytest.raises(pktjax.InputError, match=f"Tesla T4.*no {precision}.*--precision"):
        Workers(precision=precision)


@pytest.mark.parametrize(
    ("stats", "attributes", "free"),
    [
        ({"bytes_limit": 900, "bytes_in_use": 200}, {}, 700),
        (None, {"device_memory_bytes_limit": 1000}, 1000),
        ({}, {}, 4e9),
    ],
)
def test_a_cards_memory_is_never_taken_from_the_hosts(stats, attributes, free):
    card = SimpleNamespace(platform="gpu", memory_stats=lambda: stats, **attributes)
    assert free_memory(card) == free


def test_a_seed_gives_the_same_predictions_again():
    """A CPU passes by nature. On a GPU, plain scatter-adds would fail this."""
    log = pktjax.read_log(course(30))

    def predictions(seed):
        seeds = pktjax.Seeds(weights=seed)
        fitted = pktjax.fit(log, "dkt+hidden=8", epochs=3, seeds=seeds)
        return pktjax.predict(fitted, log).table["p_correct"]

    first = predictions(0)
    assert first.equals(predictions(0))
    assert not first.equals(predictions(1))
