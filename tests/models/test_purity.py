"""The models are pure functions that work under JAX's transformations."""

import dataclasses
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pktjax import InputError
from pktjax.estimators.interface import Estimator
from pktjax.estimators.registry import variant_of
from pktjax.models import DKT, ECKT, CodeDKT, Dropout
from pktjax.models.dropout import dropout_scale, salt_of
from pktjax.models.kernels.rows import map_rows
from tests.estimators.test_own_models import Bias
from tests.examples import pack, random_histories, shrink

ATTEMPTS = pack(random_histories(0, [5, 9, 2]), rows=20)


def test_importing_starts_no_backend_and_changes_no_setting():
    script = """
import sys, jax
from jax._src import xla_bridge
before = dict(jax.config.values)
import pktjax.metrics, pktjax.models, pktjax.training
assert "pandas" not in sys.modules
import pktjax, pktjax.cli
[getattr(pktjax, name) for name in pktjax.__all__]
assert "pandas" in sys.modules and not {"torch", "dask", "distributed"} & sys.modules.keys()
assert not xla_bridge.backends_are_initialized()
assert all(jax.config.values[name] == value for name, value in before.items())
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize("model", [shrink(DKT()), shrink(ECKT(axis="paths"))], ids=["dkt", "eckt"])
def test_x64_mode_changes_nothing(model):
    def run():
        def total(params):
            return model.apply(params, ATTEMPTS, Dropout(jax.random.key(1), 0.25)).sum()

        both = jax.jit(lambda key: jax.value_and_grad(total)(model.init(key, ATTEMPTS)))
        return jax.tree.leaves(jax.device_get(both(jax.random.key(0))))

    with jax.enable_x64(True):
        wide = run()
    for ours, theirs in zip(wide, run(), strict=True):
        assert ours.dtype == np.float32
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_vmap_over_batches_of_different_lengths_equals_a_loop():
    model = shrink(CodeDKT(axis="paths"))
    batches = [
        pack(random_histories(i, x), rows=40) for i, x in enumerate([[30, 2], [1, 4], [0, 0]])
    ]
    params = jax.jit(model.init)(jax.random.key(0), batches[0])
    run = jax.value_and_grad(lambda params, batch: jnp.sin(model.apply(params, batch)).sum())
    stacked = jax.tree.map(lambda *x: np.stack(x), *batches)
    together = jax.tree.leaves(jax.jit(jax.vmap(run, (None, 0)))(params, stacked))
    for i, batch in enumerate(batches):
        for ours, alone in zip(together, jax.tree.leaves(jax.jit(run)(params, batch)), strict=True):
            np.testing.assert_allclose(ours[i], alone, atol=1e-5)


@pytest.mark.parametrize("count", [0, 1, 4, 9, 10])
def test_map_rows_equals_masking(count):
    def function(shared, rows):
        return jnp.tanh(rows[0] @ shared[0]) * shared[1][rows[1]]

    rng = np.random.default_rng(count)
    floats = [rng.normal(size=shape).astype("f4") for shape in [(3, 2), (5, 2), (10, 3)]]
    ids, real = rng.integers(5, size=10), np.arange(10)[:, None] < count

    def blocked(kernel, table, x):
        return jnp.exp(map_rows(function, (kernel, table), (x, ids), jnp.int32(count), 4)).sum()

    def masked(kernel, table, x):
        return jnp.exp(function((kernel, table), (x, ids)) * real).sum()

    ours, theirs = (jax.jit(jax.value_and_grad(f, (0, 1, 2)))(*floats) for f in (blocked, masked))
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, rtol=1e-5, atol=1e-5), ours, theirs)


@pytest.mark.parametrize("rate", [0.0, 0.1, 0.5])
def test_dropout_drops_independently_at_its_rate(rate):
    ids = np.stack([np.arange(2000) % 7, np.arange(2000), np.arange(2000) % 5], axis=1)
    salts = (salt_of(Dropout(jax.random.key(seed), rate)) for seed in (0, 1))
    scale, next_step = (np.asarray(dropout_scale(x, jnp.float32(rate), ids, 300)) for x in salts)
    np.testing.assert_allclose(scale[scale > 0], 1 / (1 - rate), rtol=1e-6)
    dropped = scale == 0
    assert dropped.mean() == pytest.approx(rate, abs=0.003)
    for neighbour in (np.roll(dropped, 1, 0), np.roll(dropped, 1, 1), next_step == 0):
        assert (dropped & neighbour).mean() == pytest.approx(rate**2, abs=0.003)


def test_eckt_without_vectors_says_so():
    with pytest.raises(InputError, match="knowledge"):
        ECKT(axis="paths").init(jax.random.key(0), ATTEMPTS.replace(knowledge=None))


def test_a_name_gives_its_variant():
    variant = variant_of("Code-DKT+w0+axis=time+embedding=50")
    assert variant.estimator.model == CodeDKT(axis="time", w0=True, embedding=50)
    assert variant_of(variant.estimator.model) == variant._replace(
        name="code-dkt+axis=time+w0+embedding=50"
    )
    assert variant.pinned == {"w0", "axis", "embedding"}
    assert (variant.estimator.model.flaws, variant_of("code-dkt").estimator.model.flaws) == (
        ("time-softmax",),
        (),
    )


def test_a_users_object_is_named_by_its_settings_and_may_not_take_the_grids_names():
    own = dataclasses.make_dataclass("Own", [("width", int, 4)], frozen=True, bases=(Estimator,))
    assert [variant_of(x).name for x in (own(), own(9))] == ["Own", "Own+width=9"]
    for field, base in (("patience", Bias), ("loss", Estimator)):
        taken = dataclasses.make_dataclass("Own", [(field, int, 5)], frozen=True, bases=(base,))
        with pytest.raises(InputError, match=f"has a field '{field}'"):
            variant_of(taken())


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("dtk", "no model 'dtk'"),
        ("dkt+w0", "no setting 'w0'"),
        ("code-dkt+axis=space", "must be one of"),
        ("code-dkt+w0=maybe", "true or false"),
        ("dkt+hidden=0", "whole number"),
        ("no_such_module:model", "Cannot load"),
        ("math:pi", "not a model"),
    ],
)
def test_a_bad_name_is_explained(name, message):
    with pytest.raises(InputError, match=message):
        variant_of(name)
