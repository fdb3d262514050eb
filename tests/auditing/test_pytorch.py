"""PyTorch modules: other weights, dropout, train mode and severity. The user's are left alone."""

import copy
import random

import numpy as np
import pytest
import torch

import pktjax
from pktjax.auditing import from_padded, severity
from tests.auditing.torch_zoo import SOUND, Recurrent, TopK
from tests.auditing.zoo import only


def audit(network, *checks, **options):
    return pktjax.audit(from_padded(network), longest=32, **only(*checks), **options)


def as_function(network):
    """Hides the module from the audit."""
    return from_padded(lambda batch: network(batch), torch.as_tensor)


@pytest.mark.parametrize(
    ("make", "condition"),
    [(lambda: Recurrent(next_answer=0.0), "perturbed"), (TopK, "scaled")],
    ids=["a gate of zeros", "top-k attention"],
)
def test_a_leak_that_fresh_weights_hide(make, condition):
    torch.manual_seed(0)
    network = make()
    assert pktjax.audit(as_function(network), longest=32, **only("later-answers")).causal
    assert condition in audit(network, "later-answers").leaks["later-answers"].story


def test_a_leak_far_below_the_noise_of_dropout():
    torch.manual_seed(0)
    options = {"longest": 12, **only("own-answer", "later-answers")}
    leaky, sound = (as_function(Recurrent(next_answer=x, dropout=0.5)) for x in (1e-4, None))
    result = pktjax.audit(leaky, **options)
    assert (list(result.leaks), result.is_random) == (["later-answers"], True)
    assert abs(np.diff(result.leaks["later-answers"].predictions)) < 1e-3
    assert "No leak in 2 checks" in str(pktjax.audit(sound, **options))


def test_batch_normalisation_leaks_only_in_train_mode():
    network = Recurrent(norm=True)
    assert audit(network, "other-students").causal
    leak = audit(network, "other-students", train_mode=True).leaks["other-students"]
    assert "in train mode" in leak.story


@pytest.fixture
def few_students(monkeypatch):
    monkeypatch.setattr(severity, "TRAINING_STUDENTS", 1280)
    monkeypatch.setattr(severity, "TEST_STUDENTS", 640)


@pytest.mark.usefixtures("few_students")
@pytest.mark.parametrize(
    ("fault", "check", "harmful"),
    [
        ({"other_answer": 0.1}, "other-students", []),  # another student's coin says nothing
        ({"own_answer": 1e-3}, "own-answer", ["plain coins", "retries", "stopping at mastery"]),
        ({"next_is_retry": 1e-3}, "later-problems", ["retries"]),
        ({"is_last": 1e-3}, "length", ["stopping at mastery"]),
    ],
)
def test_severity(fault, check, harmful):
    torch.manual_seed(0)
    result = audit(Recurrent(**fault), check, severity=True)
    assert not result.causal
    bought = [course for course, x in result.severity.items() if x.is_harmful]
    assert bought == harmful
    assert ("can buy" in str(result)) == bool(bought)
    assert all(x.low < x.auc < x.high or x.auc == 1 for x in result.severity.values())


@pytest.mark.usefixtures("few_students")
def test_the_model_and_the_random_state_are_left_as_they_were():
    network = Recurrent(norm=True, dropout=0.1)
    network.norm.eval()
    network.output.weight.grad = grad = torch.ones_like(network.output.weight)
    kept, names = copy.deepcopy(network.state_dict()), set(vars(network))

    def states():
        return random.getstate(), str(np.random.get_state()), torch.get_rng_state().tolist()  # noqa: NPY002

    before = states()
    audit(network, "own-answer", train_mode=True, severity=True)
    assert states() == before
    torch.testing.assert_close(network.state_dict(), kept, rtol=0, atol=0)
    assert (network.training, network.norm.training, set(vars(network))) == (True, False, names)
    assert [x.grad for x in network.parameters() if x.grad is not None] == [grad]
    assert (grad == 1).all()


def test_weights_that_break_the_model_are_reported():
    network = Recurrent()
    usual = network.embedding.weight.abs().max().item()

    def fragile(batch):
        assert network.embedding.weight.abs().max() < 8 * usual
        return network(batch)

    result = pktjax.audit(from_padded(fragile, module=network), longest=12, **only("own-answer"))
    assert result.causal
    assert "No check ran with the embeddings scaled by 10" in str(result)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(SOUND)))
def test_no_sound_model_fails(seed, name):
    torch.manual_seed(seed)
    result = pktjax.audit(from_padded(SOUND[name]()), seed=seed, longest=12)
    assert result.causal, str(result)
