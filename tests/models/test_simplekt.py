"""simpleKT's banded attention against PyTorch's dense attention, one student at a time."""

import ast
import inspect

import jax
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from pktjax import models
from pktjax.models import SimpleKT, Sizes, pack_attempts, simplekt
from pktjax.models.kernels import attention

MODEL = SimpleKT(width=8, heads=2, layers=2, window=20)
LENGTHS = [3, 90, 0, 41]


def dense(params, items, problems, correct, moment, window):
    def linear(number, x):
        return x @ params[f"Dense_{number}"]["kernel"] + params[f"Dense_{number}"]["bias"]

    def norm(number, x):
        return F.layer_norm(x, [8], *(params[f"LayerNorm_{number}"][k] for k in ("scale", "bias")))

    def heads(x):
        return x.reshape(-1, 2, 4).transpose(0, 1)

    earlier = (moment[None] < moment[:, None]).sum(1)
    row = torch.arange(len(items))
    allowed = (row < earlier[:, None]) & (row >= earlier[:, None] - window)
    angle = earlier[:, None] / 10_000 ** (torch.arange(0, 8, 2) / 8)
    place = torch.stack([angle.sin(), angle.cos()], dim=-1).flatten(1)
    question = params["skill"][items] + params["difficulty"][problems] * params["variation"][items]
    x, y = question + place, params["skill"][items] + params["answer"][correct] + place
    for layer in range(2):
        keys, values = heads(linear(5 * layer, x)), heads(linear(5 * layer + 1, y))
        read = F.scaled_dot_product_attention(keys, keys, values, allowed)
        x = norm(2 * layer, x + linear(5 * layer + 2, read.transpose(0, 1).flatten(1)))
        x = norm(2 * layer + 1, x + linear(5 * layer + 4, linear(5 * layer + 3, x).relu()))
    return linear(12, linear(11, linear(10, torch.cat([x, question], 1)).relu()).relu())[:, 0]


@pytest.mark.parametrize(("backend", "tie_ends"), [("cpu", 75), ("cpu", 25), ("gpu", 75)])
def test_outputs_and_gradients_match_dense_attention(backend, tie_ends, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    monkeypatch.setattr(attention, "_MOST_BLOCKS", 3)
    rng = np.random.default_rng(0)
    items, problems, correct = (rng.integers(size, size=(4, 90)) for size in (4, 7, 2))
    moves = rng.random((4, 90)) > 0.2
    moves[1, 25:tie_ends] = False  # a tie that is longer than a block and than the window, or none
    moment, mask = moves.cumsum(axis=1), np.arange(90) < np.c_[LENGTHS]
    attempts = pack_attempts(
        Sizes(4, problems=7), items, correct, mask, moment=moment, problems=problems
    )
    shapes = jax.eval_shape(MODEL.init, jax.random.key(0), attempts)
    params = jax.tree.map(lambda x: rng.normal(0, 0.5, x.shape).astype("f4"), shapes)
    weights = rng.normal(size=mask.sum()).astype("f4")

    def total(params):
        logits = MODEL.apply(params, attempts, None)[: mask.sum()]
        return logits @ weights, logits

    gradient, logits = jax.jit(jax.grad(total, has_aux=True))(params)
    own = jax.tree.map(lambda x: torch.tensor(x, requires_grad=True), params["params"])

    def expected(window):
        columns = torch.tensor(np.stack([items, problems, correct, moment], axis=1))
        students = (x[:, :n] for x, n in zip(columns, LENGTHS, strict=True) if n)
        return torch.cat([dense(own, *student, window) for student in students])

    (expected(20) @ torch.tensor(weights)).backward()
    np.testing.assert_allclose(logits, expected(20).detach(), atol=2e-5)
    assert not np.allclose(logits, expected(21).detach(), atol=2e-5)
    for found, leaf in zip(jax.tree.leaves(gradient), jax.tree.leaves(own), strict=True):
        assert np.asarray(found) == pytest.approx(leaf.grad.numpy(), abs=5e-4)


def test_it_uses_only_public_names():
    imports = [
        x for x in ast.parse(inspect.getsource(simplekt)).body if isinstance(x, ast.ImportFrom)
    ]
    used = {(x.module, y.name) for x in imports for y in x.names if x.module.startswith("pktjax")}
    public = {("pktjax.models", name) for name in models.__all__}
    assert used
    assert used <= public
