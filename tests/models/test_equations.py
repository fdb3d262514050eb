"""Each model's equations for one sequence equal its fast form, and take any transformation."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pktjax.models import DKT, ECKT, CodeDKT, Sequence, SimpleKT, Sizes, pack_attempts
from tests.examples import shrink, variant_id

SIZES = Sizes(items=4, tokens=5, paths=6, problems=7)
MASK = np.arange(90) < np.c_[[3, 90, 0, 70]]  # enough for the fast forms to loop over blocks


def arrays_for(model):
    rng = np.random.default_rng(0)
    items, correct, problems, moves = (rng.integers(x, size=MASK.shape) for x in (4, 2, 7, 4))
    if not hasattr(model, "axis"):
        items = np.stack([items, np.where(problems % 3, -1, (items + 1) % 4)], axis=2)
    return {
        "items": items,
        "correct": correct,
        "mask": MASK,
        "moment": (moves > 0).cumsum(axis=1),
        "problems": problems,
        "paths": rng.integers([5, 3, 5], size=(*MASK.shape, 3, 3)),
        "difficulty": rng.permutation(4),
        "knowledge": rng.normal(size=(*MASK.shape, 3)),
    }


@pytest.mark.parametrize(
    "model",
    [
        shrink(DKT()),
        shrink(CodeDKT(axis="paths")),
        shrink(CodeDKT(axis="time", scorer="linear")),
        shrink(ECKT(axis="paths", w0=True, difficulty_width=3)),
        SimpleKT(width=8, heads=2, layers=2, window=20),
    ],
    ids=variant_id,
)
def test_equations_equal_the_fast_form_to_the_second_derivative(model):
    arrays, rng = arrays_for(model), np.random.default_rng(1)
    attempts = pack_attempts(SIZES, **arrays)
    shapes = jax.eval_shape(model.init, jax.random.key(0), attempts)
    params, direction = (
        jax.tree.map(lambda x: rng.normal(0, 0.3, x.shape).astype("f4"), shapes) for _ in range(2)
    )

    def moved(step):
        return jax.tree.map(lambda x, y: x + step * y, params, direction)

    def plain(step, arrays):
        packed = pack_attempts(SIZES, **arrays)  # traced
        sequences = jax.vmap(lambda x: Sequence.of(packed, x, 90))(jnp.arange(4))
        return jax.vmap(model.equations, (None, 0))(moved(step), sequences)[MASK]

    def fast(step):
        return model.apply(moved(step), attempts)[: MASK.sum()]

    logits, tangents = jax.jit(lambda x: jax.jvp(lambda s: plain(s, x), [0.0], [1.0]))(arrays)
    np.testing.assert_allclose(logits, jax.jit(fast)(0.0), atol=1e-5)
    untied = jax.jit(plain)(0.0, arrays | {"moment": None})
    assert not np.allclose(logits, untied, atol=1e-4)

    slope = jax.jit(jax.grad(lambda step: fast(step).sum()))
    assert tangents.sum() == pytest.approx(float(slope(0.0)), rel=1e-3)
    curvature = jax.jit(jax.hessian(lambda step, x: plain(step, x).sum()))(0.0, arrays)
    if isinstance(model, SimpleKT):  # the kinks of its ReLUs spoil a finite difference
        assert np.isfinite(curvature)
    else:
        assert curvature == pytest.approx(float(slope(1e-3) - slope(-1e-3)) / 2e-3, rel=0.02)
