"""Models of pktjax's contract, fitted models, and the dependence matrix."""

import dataclasses
import io
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pktjax
from pktjax.auditing import dependence_matrix, draw_dependence, gradient_matrix, severity
from pktjax.models import ECKT, Sizes, pack_attempts
from tests.auditing.torch_zoo import torch
from tests.auditing.zoo import causal, next_answer, noisy, only, plus
from tests.examples import course


@dataclasses.dataclass(frozen=True)
class Reads:
    """Its logits are whatever `take` finds in the batch, behind a weight that starts at zero."""

    take: Callable

    def init(self, key, batch):
        return {"weight": jnp.zeros(())}

    def apply(self, params, batch, dropout):
        return params["weight"] * self.take(batch) * jnp.ones(len(batch.correct))


def last_visible(batch):
    return jnp.append(batch.correct, False)[batch.latest_visible]


def row_before(batch):
    return jnp.roll(batch.correct, 1) & (batch.position > 0)


def own_answer(batch):
    return batch.correct


@dataclasses.dataclass(frozen=True)
class TeacherForced(Reads):
    take: Callable = last_visible

    def apply(self, params, batch, dropout):
        return Reads(self.take if dropout is None else own_answer).apply(params, batch, None)


@pytest.mark.parametrize(
    ("take", "checks"),
    [
        (last_visible, []),
        (row_before, ["tied-attempts"]),
        (lambda x: (~x.mask).mean(), ["padding", "other-students"]),
    ],
)
def test_a_model_of_the_contract(take, checks):
    options = only("tied-attempts", "padding", "other-students")
    assert list(pktjax.audit(Reads(take), longest=12, **options).leaks) == checks


def test_a_fitted_model_is_audited_through_predict(tmp_path):
    log, options = course(8), {"longest": 12, **only("tied-attempts", "length")}
    fitted = pktjax.fit(log, Reads(row_before), epochs=1, learning_rate=0.3)
    assert list(pktjax.audit(fitted, **options).leaks) == ["tied-attempts"]

    pktjax.save_model(pktjax.fit(log, Reads(last_visible), epochs=1, learning_rate=0.3), tmp_path)
    mended = pktjax.load_model(tmp_path, Reads(last_visible))
    result = pktjax.audit(mended, log, **options)
    assert (result.causal, result.reads) == (True, ("answers",))


def test_a_saved_model_of_skills(tmp_path):
    pktjax.save_model(pktjax.fit(course(8), "bkt"), tmp_path)
    result = pktjax.audit(tmp_path, longest=12, **only("own-answer"))
    assert (result.causal, result.reads) == (True, ("answers", "problems"))


def test_the_matrix_by_perturbation():
    honest = dependence_matrix(causal, length=6)
    leaky = dependence_matrix(plus(next_answer, 0.05), length=6)
    np.testing.assert_array_equal(honest > 0, np.tri(6, k=-1))
    np.testing.assert_allclose(np.triu(leaky), 0.05 * np.eye(6, k=1))
    with pytest.raises(pktjax.InputError, match="random"):
        dependence_matrix(noisy(causal))

    figure = draw_dependence(leaky, "$not_{math$")
    leaks, allowed = (image.get_array() for image in figure.axes[0].images)
    assert (leaks.count(), allowed.count()) == (5, 15)
    figure.savefig(io.BytesIO())


def test_the_matrix_by_gradients_in_pytorch():
    weights = torch.nn.Parameter(torch.arange(-4.0, 5.0).reshape(3, 3))
    matrix = gradient_matrix(lambda x: weights @ x @ torch.tensor([0.6, 0.8]), torch.ones(3, 2))
    np.testing.assert_allclose(matrix, weights.detach().abs(), rtol=1e-6)
    assert weights.grad is None


def test_the_matrix_by_gradients_through_the_recurrence():
    rng, model = np.random.default_rng(0), ECKT(axis="paths", hidden=4, embedding=2)
    attempts = pack_attempts(
        Sizes(2, 3, 3),
        *rng.integers(2, size=(2, 1, 5)),
        paths=np.ones((1, 5, 1, 3)),
        difficulty=[0, 1],
        knowledge=rng.normal(size=(1, 5, 3)),
    )
    shapes = jax.eval_shape(model.init, jax.random.key(0), attempts)
    params = jax.tree.map(lambda x: jnp.asarray(rng.normal(0, 0.3, x.shape), x.dtype), shapes)
    attempts = jax.device_put(attempts)
    matrix = gradient_matrix(
        lambda x: model.apply(params, attempts.replace(knowledge=x)), attempts.knowledge
    )
    np.testing.assert_array_equal(matrix > 0, np.tri(5, k=-1))


def test_the_severity_and_train_mode_of_a_network(monkeypatch):
    monkeypatch.setattr(severity, "TRAINING_STUDENTS", 640)
    monkeypatch.setattr(severity, "COURSES", {"coins": severity.COURSES["plain coins"]})
    options = {"longest": 12, **only("own-answer")}
    result = pktjax.audit(Reads(own_answer), severity=True, **options)
    assert result.severity["coins"].low > 0.99

    verdicts = [pktjax.audit(TeacherForced(), train_mode=x, **options) for x in (False, True)]
    assert [x.causal for x in verdicts] == [True, False]
