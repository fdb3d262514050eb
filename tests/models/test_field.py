"""The published networks, against pyKT's with the same weights or a plain loop of the equations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from scipy.special import expit

import pktjax
from pktjax.models import (
    AKT,
    DKVMN,
    QIKT,
    SAKT,
    DKTPlus,
    Dropout,
    ReKT,
    Sizes,
    pack_attempts,
    per_sequence,
)
from pktjax.models.contract import logits_and_losses

B, T, SKILLS, PROBLEMS, D = 2, 12, 4, 6, 8
SIZES = Sizes(items=SKILLS, problems=PROBLEMS)
rng = np.random.default_rng(0)
SKILL, PROBLEM, RIGHT = (rng.integers(n, size=(B, T)) for n in (SKILLS, PROBLEMS, 2))
PLAIN = pack_attempts(SIZES, SKILL, RIGHT, problems=PROBLEM)
C, Q, R = map(torch.tensor, (SKILL, PROBLEM, RIGHT))

# With ties, and a second skill for some attempts.
MOMENT = np.tile([0, 0, 1, 2, 2, 2, 3, 4, 5, 5, 6, 7], (B, 1))
SEVERAL = np.dstack([SKILL, np.where(rng.random((B, T)) < 0.4, (SKILL + 1) % SKILLS, -1)])
TIED = pack_attempts(SIZES, SEVERAL, RIGHT, moment=MOMENT, problems=PROBLEM)
VISIBLE = np.searchsorted(MOMENT[0], MOMENT[0])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def run(model, params, attempts=PLAIN):
    """[B, T] probabilities and auxiliary losses, as in training at a dropout rate of 0."""
    still = Dropout(jax.random.key(0), jnp.float32(0))
    apply = jax.jit(logits_and_losses, static_argnums=0)
    logits, losses = apply(model, {"params": params}, attempts, still)
    return expit(np.reshape(logits, (B, T))), np.reshape(losses, (B, T))


def drawn(model):
    shapes = jax.eval_shape(model.init, jax.random.key(0), TIED)["params"]
    draw = np.random.default_rng(1).normal
    return jax.tree.map(lambda x: draw(0, 0.3, x.shape).astype("f4"), shapes)


def shaken(module):
    """So that no bias is 0 and no scale is 1."""
    for weight in module.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    return module.eval().requires_grad_(False)


def responses(embedding):
    """pyKT's table has wrong answers first."""
    return np.roll(embedding.weight.numpy(), SKILLS, axis=0)


def dense(layer):
    return {"kernel": layer.weight.numpy().T, "bias": layer.bias.numpy()}


def numbered(denses, norms):
    norms = [{"scale": x.weight.numpy(), "bias": x.bias.numpy()} for x in norms]
    layers = {"Dense": denses, "LayerNorm": norms}
    return {f"{kind}_{n}": x for kind in layers for n, x in enumerate(layers[kind])}


def assert_close(ours, theirs, atol=1e-5):
    assert np.ptp(np.asarray(theirs)) > 100 * atol
    np.testing.assert_allclose(ours, theirs, atol=atol, rtol=0)


@pytest.mark.parametrize("weights", [(0.5, 0, 0), (0, 2, 30)])
def test_dkt_plus_and_its_losses_equal_pykts(pykt, weights):
    theirs = shaken(pykt("dkt_plus").DKTPlus(SKILLS, D, *weights))
    lstm = {name: x.numpy() for name, x in theirs.lstm_layer.named_parameters()}
    params = {
        "response": responses(theirs.interaction_emb),
        "lstm_input_kernel": lstm["weight_ih_l0"].T,
        "lstm_input_bias": lstm["bias_ih_l0"] + lstm["bias_hh_l0"],
        "lstm_state_kernel": lstm["weight_hh_l0"].T,
        "lstm_start": np.zeros((1, D), "f4"),
        "output": np.c_[theirs.out_layer.weight, theirs.out_layer.bias],
    }
    p_correct, losses = run(DKTPlus(D, *weights), params)
    every = theirs(C, R)
    assert_close(p_correct[:, 1:], every[:, :-1].gather(2, C[:, 1:, None])[..., 0])

    # A perfect prediction of the next answer leaves only the extra losses.
    outputs = [R, every.gather(2, C[..., None])[..., 0], every]
    extra = pykt("train_model").cal_loss(theirs, outputs, R, R, torch.ones(B, T, dtype=bool))
    counted = losses if weights[0] else losses[:, 1:]
    assert counted.mean() == pytest.approx(float(extra), rel=1e-4)


def test_dkvmn_equals_pykts(pykt):
    theirs = shaken(pykt("dkvmn").DKVMN(SKILLS, D, 3))
    params = {
        "skill": theirs.k_emb_layer.weight.numpy(),
        "response": responses(theirs.v_emb_layer),
        "keys": {"kernel": theirs.Mk.numpy().T},
        "memory": theirs.Mv0.numpy(),
        "erase": dense(theirs.e_layer),
        "add": dense(theirs.a_layer),
        "summary": dense(theirs.f_layer),
        "output": dense(theirs.p_layer),
    }
    assert_close(run(per_sequence(DKVMN(D, 3), 16), params)[0], theirs(C, R))


def test_sakt_equals_pykts(pykt):
    theirs = shaken(pykt("sakt").SAKT(SKILLS, 16, D, 2, 0.0, num_en=2))
    denses, norms = [], []
    for block in theirs.blocks:
        kernels, biases = block.attn.in_proj_weight.chunk(3), block.attn.in_proj_bias.chunk(3)
        for kernel, bias in zip(kernels, biases, strict=True):
            denses.append({"kernel": kernel.numpy().T, "bias": bias.numpy()})
        denses += map(dense, [block.attn.out_proj, *block.FFN.FFN[::3]])
        norms += block.attn_layer_norm, block.FFN_layer_norm
    params = numbered([*denses, dense(theirs.pred)], norms) | {
        "skill": theirs.exercise_emb.weight.numpy(),
        "response": responses(theirs.interaction_emb),
        "position": theirs.position_emb.weight.numpy(),
    }
    p_correct, _ = run(per_sequence(SAKT(D, layers=2, heads=2), 16), params)
    assert_close(p_correct[:, 1:], theirs(C[:, :-1], R[:, :-1], C[:, 1:]))


def test_akt_and_its_penalty_equal_pykts(pykt):
    sizes = {"final_fc_dim": 256, "num_attn_heads": 2, "l2": 0.1}
    theirs = shaken(pykt("akt").AKT(SKILLS, PROBLEMS, D, 2, 0.0, **sizes))
    blocks, denses, norms = [*theirs.model.blocks_1, *theirs.model.blocks_2], [], []
    for block, has_mlp in zip(blocks, [1, 1, 0, 1, 0, 1], strict=True):
        head = block.masked_attn_head
        denses += head.k_linear, head.v_linear, head.out_proj
        denses += [block.linear1, block.linear2] * has_mlp
        norms += [block.layer_norm1] + [block.layer_norm2] * has_mlp
    params = numbered([*map(dense, [*denses, *theirs.out[::3]])], norms) | {
        "skill": theirs.q_embed.weight.numpy(),
        "variation": theirs.q_embed_diff.weight.numpy()[:SKILLS],
        "answer": theirs.qa_embed.weight.numpy(),
        "answer_variation": theirs.qa_embed_diff.weight.numpy()[:2],
        "difficulty": theirs.difficult_param.weight.numpy()[:PROBLEMS],
        "decay": np.stack([x.masked_attn_head.gammas for x in blocks]),
    }
    p_correct, losses = run(per_sequence(AKT(D, 2, 2, inner=256, penalty=0.1), 16), params)
    expected, penalty = theirs(C, R, Q)
    assert_close(p_correct, expected, atol=2e-4)  # pyKT takes the root of a rounding error
    assert losses.sum() == pytest.approx(float(penalty), rel=1e-4)


def skills_of(b, t):
    return [k for k in SEVERAL[b, t] if k >= 0]


def rekt_by_loop(p, b):
    """One student's logits. The weights are PyTorch's tensors, so that it has a gradient too."""

    def linear(name, x):
        return x @ p[name]["kernel"] + p[name]["bias"]

    def keys(n, t):
        return [{0}, {PROBLEM[b, t]}, {*skills_of(b, t)}][n]

    def recalled(n, t, limit):
        uses = [s for s in range(limit) if keys(n, s) & keys(n, t)]
        state = states[n][uses[-1]] if uses else p["start"][n]
        gap = p["gap"][limit - uses[-1] if uses else 0] @ p["gap_kernel"][n] + p["gap_bias"][n, 0]
        return state * torch.sigmoid(state @ p["forget_kernel"][n] + gap)

    states, logits = [[], [], []], []
    for t in range(T):
        skill, variation = (p[name][skills_of(b, t)].mean(0) for name in ("skill", "variation"))
        e = p["problem"][PROBLEM[b, t]] + skill + p["difficulty"][PROBLEM[b, t]] * variation
        read = torch.cat([*(recalled(n, t, VISIBLE[t]) for n in range(3)), e])
        logits.append(linear("output", linear("hidden", read).relu()))
        for n in range(3):
            kept = recalled(n, t, t)
            given = (e + p["answer"][RIGHT[b, t]]) @ p["input_kernel"][n] + p["input_bias"][n, 0]
            states[n].append(kept + torch.tanh(kept @ p["update_kernel"][n] + given))
    return torch.cat(logits)


def test_rekt_and_its_gradient_equal_a_loop():
    model = per_sequence(ReKT(D), 16)
    params = drawn(model)
    tensors = jax.tree.map(lambda x: torch.tensor(x, requires_grad=True), params)
    expected = torch.cat([rekt_by_loop(tensors, b) for b in range(B)])
    expected.sin().sum().backward()

    def total(params):
        logits = model.apply({"params": params}, TIED)
        return jnp.sin(logits).sum(), logits

    gradient, logits = jax.jit(jax.grad(total, has_aux=True))(params)
    assert_close(logits, expected.detach())
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y.grad, atol=1e-4), gradient, tensors)


def qikt_by_loop(p, b):
    """[T, 3] One student's scores."""

    def lstm(name, inputs):
        h, c = np.zeros((2, D))
        for x, right in zip(inputs, RIGHT[b], strict=True):
            placed = np.r_[0 * x, x] if right else np.r_[x, 0 * x]
            sums = placed @ p[f"{name}_input_kernel"] + p[f"{name}_input_bias"]
            i, f, g, o = np.split(sums + h @ p[f"{name}_state_kernel"], 4)
            c = expit(f) * c + expit(i) * np.tanh(g)
            yield (h := expit(o) * np.tanh(c))

    def mlp(name, x):
        return p[name] @ np.r_[(x @ p[f"{name}_kernel"] + p[f"{name}_bias"]).clip(min=0), 1]

    k = np.array([p["skill"][skills_of(b, t)].mean(0) for t in range(T)])
    e = np.c_[p["problem"][PROBLEM[b]], k]
    a, g = ([p[f"{x}_start"][0], *lstm(x, y)] for x, y in [("problems", e), ("skills", k)])
    return [
        [
            mlp("acquisition", a[seen])[PROBLEM[b, t]],
            mlp("mastery", g[seen])[skills_of(b, t)].mean(),
            mlp("solving", np.r_[e[t], g[seen]])[skills_of(b, t)].mean(),
        ]
        for t, seen in enumerate(VISIBLE)
    ]


def test_qikt_and_its_losses_equal_a_loop():
    model = QIKT(D, auxiliary=0.7)
    params = drawn(model)
    scores = np.array([qikt_by_loop(params, b) for b in range(B)])
    p_correct, losses = run(model, params, TIED)
    assert_close(p_correct, expit(scores.sum(axis=2)))
    assert_close(losses, -0.7 * np.log(expit(scores * (2 * RIGHT[..., None] - 1))).sum(axis=2))


def test_a_second_layer_of_sakt_reads_nothing_of_a_tie():
    assert pktjax.audit("sakt+width=8+layers=2+window=16", longest=24).causal
