"""Padding as the published code has it, against dense PyTorch batches."""

import jax
import numpy as np
import pytest
import torch

from experiments import torch_baseline
from pktjax.flaws.wrappers import ShownPadding, _fill_path_slots
from pktjax.models import DKT, ECKT, CodeDKT
from pktjax.models.dropout import dropout_scale
from tests.examples import SIZES, pack, random_histories, shrink

LENGTHS, WINDOW = [3, 0, 7, 1, 9, 6], 7
ATTEMPTS = pack(random_histories(3, LENGTHS), rows=32)


def dense_logits(network, window, paths_count):
    """One student at a time: rows of zeros on the left, and the last row is not an input."""
    batch, logits = torch_baseline.pad(ATTEMPTS), []
    for student, length in enumerate(LENGTHS):
        if not length:
            continue
        extra = max(0, window - length)

        def row(x, student=student, length=length, extra=extra):
            padded = torch.cat([x.new_zeros(extra, *x.shape[2:]), x[student, :length]])
            return padded[:-1] if window else padded

        items, right = row(batch.items), row(batch.correct)[:, None]
        inputs = [torch.cat([items * right, items * (1 - right)], -1)]
        if encoder := network.encoder:
            start, path, end = row(batch.paths).unbind(-1)
            x = inputs[0][:, None].expand(-1, path.shape[1], -1)
            e = torch.cat([encoder.tokens(start), encoder.tokens(end), encoder.paths(path), x], -1)
            counted = (path != 0) | paths_count
            scores = encoder.query(torch.tanh(encoder.transform(e)))[..., 0]
            alpha = scores.masked_fill(~counted, -1e30).softmax(encoder.axis - 1) * counted
            inputs.append(encoder.w0((alpha[..., None] * e).sum(1)))
        if network.difficulty:
            inputs += [network.difficulty(row(batch.difficulty)), row(batch.knowledge)]
        states = torch.cat([network.start[None], network.recurrent(torch.cat(inputs, -1))[0]])
        outputs = network.output(states)[batch.visible[student, :length] + extra]
        logits.append((outputs * batch.items[student, :length]).sum(-1))
    return torch.cat(logits)


@pytest.mark.parametrize(
    ("model", "window", "paths"),
    [
        (DKT(), WINDOW, False),
        (CodeDKT(axis="paths"), 0, True),
        (ECKT(axis="time"), WINDOW, True),
    ],
    ids=["left", "paths", "both, over time"],
)
def test_padding_equals_a_dense_batchs(model, window, paths):
    model, count = shrink(model), sum(LENGTHS)
    padded, rng = ShownPadding(model, window, paths), np.random.default_rng(0)
    shapes = jax.eval_shape(padded.init, jax.random.key(0), ATTEMPTS)
    params = jax.tree.map(lambda x: rng.normal(0, 0.3, x.shape).astype(np.float32), shapes)
    logits = np.asarray(jax.jit(padded.apply)(params, ATTEMPTS, None))[:count]
    network = torch_baseline.Network(SIZES, model)
    network.load_state_dict(torch_baseline.as_state(params))
    expected = dense_logits(network, window, paths)
    np.testing.assert_allclose(logits, expected.detach(), atol=1e-5)
    assert not np.allclose(logits, dense_logits(network, 0, False).detach(), atol=1e-3)


def test_each_padding_slot_has_a_dropout_mask_of_its_own():
    @jax.jit
    def masks(attempts):
        filled = _fill_path_slots(attempts)
        return dropout_scale(np.uint32(1), 0.5, filled.path_table[filled.paths[0]], 64)

    no_code = ATTEMPTS.replace(paths=np.full_like(ATTEMPTS.paths, -1))
    assert len(np.unique(np.asarray(masks(no_code)), axis=0)) == no_code.paths.shape[1]
