"""With equal weights, the packed models equal a dense PyTorch implementation."""

import jax
import numpy as np
import pytest
import torch

from experiments import torch_baseline
from pktjax.models import DKT, ECKT, CodeDKT
from pktjax.models.contract import batch_loss
from pktjax.models.kernels import fused
from tests.examples import EVERY_VARIANT, SIZES, pack, random_histories, shrink, variant_id

# Enough rows, paths and pairs for several blocks each, the last of them partly filled.
LENGTHS = [31, 1, 0, 17, 44, 3, 9, 26, 2, 12, 5]
ATTEMPTS = pack(random_histories(1, LENGTHS), rows=170, paths=12, table=300)


def both(model, attempts, baseline_model=None):
    """Logits and gradients, from pktjax and from the baseline."""
    weight = np.zeros(len(attempts.correct), np.float32)
    weight[: sum(LENGTHS)] = 1 / np.repeat(LENGTHS, LENGTHS)

    @jax.jit
    def run(attempts):
        # Shifted, so that what starts at zero is tested too.
        params = jax.tree.map(lambda x: x + 0.01, model.init(jax.random.key(0), attempts))
        gradient = jax.grad(batch_loss)(params, model, attempts, weight, None)
        return params, model.apply(params, attempts, None), gradient

    params, logits, gradient = run(attempts)
    network = torch_baseline.Network(SIZES, baseline_model or model)
    network.load_state_dict(torch_baseline.as_state(params))
    batch = torch_baseline.pad(attempts)
    network.loss(batch).backward()
    ours = {"logits": logits[: sum(LENGTHS)], **torch_baseline.as_state(gradient)}
    theirs = {name: weights.grad for name, weights in network.named_parameters()}
    return ours, {"logits": network(batch)[batch.real].detach(), **theirs}


def assert_agree(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name in theirs:
        assert np.abs(np.asarray(theirs[name])).max() > 1e-4, f"{name} is too small to test"
        np.testing.assert_allclose(ours[name], theirs[name], rtol=0, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("model", EVERY_VARIANT, ids=variant_id)
def test_outputs_and_gradients(model):
    assert_agree(*both(model, ATTEMPTS))


def test_at_the_papers_widths():
    assert_agree(*both(CodeDKT(axis="paths"), ATTEMPTS))


@pytest.mark.parametrize(
    ("backend", "model"),
    [("gpu", ECKT(axis="paths", w0=True)), ("gpu", DKT()), ("tpu", CodeDKT(axis="paths"))],
    ids=["the GRU's kernel", "the LSTM's kernel", "the loop"],
)
def test_as_an_accelerator_computes(monkeypatch, backend, model):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    assert fused.can_run(shrink(model).hidden) == (backend == "gpu")
    assert_agree(*both(shrink(model), ATTEMPTS))


def test_several_skills_are_multi_hot_in_and_mean_out():
    second = np.where(np.arange(170)[:, None] % 3, -1, (ATTEMPTS.items + 1) % SIZES.items)
    attempts = ATTEMPTS.replace(items=np.hstack([ATTEMPTS.items, second]).astype(np.int32))
    assert_agree(*both(shrink(DKT()), attempts))


def test_the_other_axis_does_not_agree():
    ours, theirs = both(shrink(CodeDKT(axis="paths")), ATTEMPTS, shrink(CodeDKT(axis="time")))
    with pytest.raises(AssertionError, match="logits"):
        assert_agree(ours, theirs)


def test_initial_weights_are_spread_as_pytorchs_are():
    model, sizes = CodeDKT(axis="paths", w0=True), SIZES._replace(items=40)
    params = jax.jit(model.init)(jax.random.key(0), ATTEMPTS.replace(sizes=sizes))
    torch.manual_seed(0)
    theirs = torch_baseline.Network(sizes, model).state_dict()
    for name, ours in torch_baseline.as_state(params).items():
        assert ours.std() == pytest.approx(theirs[name].std(), rel=0.25), name
