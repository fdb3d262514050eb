"""`per_sequence`: its windows against a loop over attempts, and a user's models end to end."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import pktjax
from pktjax import InputError
from pktjax.auditing import CHECKS
from pktjax.estimators.registry import variant_of
from pktjax.features.building import build_features
from pktjax.models import Dropout, Sizes, pack_attempts, per_sequence, sequence
from pktjax.models.contract import batch_loss, hyperparameters_of, replace_hyperparameters
from tests.examples import course, graded_course

KEY = jax.random.key(0)
LENGTHS = np.array([3, 150, 0, 41, 1, 16, 17, 60])
MASK = np.arange(150) < LENGTHS[:, None]
ITEMS, CORRECT, HINTS = (
    np.random.default_rng(0).integers([4, 2, 9], size=(8, 150, 3)).T.swapaxes(1, 2)
)
MOVES = np.random.default_rng(1).random((8, 150)) > 0.2
MOVES[1, 30:110] = MOVES[7, :55] = False  # ties that are longer than a window
MOMENT = MOVES.cumsum(axis=1)
ATTEMPTS = pack_attempts(Sizes(4), ITEMS, CORRECT, MASK, moment=MOMENT, columns={"hints": HINTS})
WEIGHT = np.float32(ATTEMPTS.mask * np.linspace(0.5, 1, MASK.size))


class SAKT(nn.Module):
    width: int = 8
    dropout: float = 0.25
    columns = ("hints", "position")
    known_in_advance = ("position",)

    @nn.compact
    def __call__(self, sequence, train):
        asked = nn.Embed(sequence.num_items, self.width)(sequence.item)
        asked += nn.Dense(self.width)(sequence.columns["position"][:, None] / 9)
        past = nn.Embed(2 * sequence.num_items, self.width)(2 * sequence.item + sequence.correct)
        past += nn.Dense(self.width)(jnp.log1p(sequence.columns["hints"])[:, None])
        attend = nn.MultiHeadDotProductAttention(2)
        x = asked + attend(asked, sequence.with_start(past), mask=sequence.attention_mask)
        x = nn.Dropout(self.dropout, deterministic=not train)(x)
        self.sow("losses", "size", 0.01 * jnp.mean(x**2, axis=1))
        return nn.Dense(1)(x)[:, 0]


class Undeclared(SAKT):
    known_in_advance = ()


class Recurrent(nn.Module):
    @nn.compact
    def __call__(self, sequence, train):
        x = nn.Embed(2 * sequence.num_items, 4)(2 * sequence.item + sequence.correct)
        state = sequence.before(nn.RNN(nn.GRUCell(4))(x))
        return nn.Dense(sequence.num_items)(state)[jnp.arange(len(x)), sequence.item]


def model_of(function, window=200, **attributes):
    members = {
        "__call__": nn.compact(lambda self, sequence, train: function(self, sequence, train))
    }
    return per_sequence(type("Own", (nn.Module,), members | attributes), window)


def sum_of_past(self, sequence, train):
    past = sequence.before(jnp.cumsum(sequence.columns["hints"]))
    return self.param("scale", nn.initializers.ones, ()) * past + sequence.item / 4


@pytest.mark.parametrize(("window", "device"), [(48, "cpu"), (48, "gpu"), (5, "cpu"), (2, "cpu")])
def test_each_attempt_reads_the_latest_of_its_past_and_no_tie(window, device, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: device)
    monkeypatch.setattr(sequence, "_ACCELERATOR_ROWS", 500)
    reach, past = window - max(1, window // 8), []
    for student, t in zip(*np.nonzero(MASK), strict=True):
        earlier = HINTS[student, MOMENT[student] < MOMENT[student, t]]
        while len(earlier) > reach:
            earlier = earlier[window // 2 :]
        past.append(earlier.sum())
    model = model_of(sum_of_past, window)

    def total(params):
        logits = model.apply(params, ATTEMPTS)[: MASK.sum()]
        return logits.sum(), logits

    gradient, logits = jax.jit(jax.grad(total, has_aux=True))(model.init(KEY, ATTEMPTS))
    np.testing.assert_array_equal(logits, past + ITEMS[MASK] / 4)
    assert gradient["params"]["scale"] == sum(past)


@pytest.mark.parametrize("window", [48, 5])
def test_training_scores_every_attempt_once_and_weighs_losses_as_cross_entropy(window):
    def function(self, sequence, train):
        size = self.param("size", nn.initializers.ones, ())
        self.sow("losses", "one", size * sequence.mask.sum() / sequence.mask.sum())
        self.sow("losses", "each", size * sequence.columns["hints"])
        return jnp.zeros(len(sequence.item))

    model = model_of(function, window)
    params = model.init(KEY, ATTEMPTS)
    assert list(params) == ["params"]
    learn = jax.jit(jax.value_and_grad(batch_loss), static_argnums=1)
    loss, gradient = learn(params, model, ATTEMPTS, WEIGHT, Dropout(KEY, 0.0))
    auxiliary = WEIGHT @ (1 + ATTEMPTS.columns["hints"])
    assert gradient["params"]["size"] == pytest.approx(auxiliary, rel=1e-5)
    assert loss == pytest.approx(auxiliary + np.log(2) * WEIGHT.sum(), rel=1e-5)


@pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.float32, 1e-4), (jnp.bfloat16, 0.05)])
def test_the_loss_in_one_pass_is_that_of_the_logits(dtype, tolerance):
    def function(self, sequence, train):
        table = self.param("table", nn.initializers.normal(1), (sequence.num_items,), dtype)
        return table[sequence.item] * (1 + sequence.before(sequence.correct.astype(dtype)))

    def from_logits(params, model, attempts, weight, dropout):
        logits = model.apply(params, attempts, dropout)
        return weight @ (nn.softplus(logits) - logits * attempts.correct)

    model = model_of(function, 8)
    arguments = model.init(KEY, ATTEMPTS), model, ATTEMPTS, WEIGHT, Dropout(KEY, 0.0)
    found, expected = (
        jax.tree.leaves(jax.jit(jax.value_and_grad(x), static_argnums=1)(*arguments))
        for x in (batch_loss, from_logits)
    )
    assert found[1].dtype == dtype
    for ours, plain in zip(found, expected, strict=True):
        np.testing.assert_allclose(
            np.float32(ours), np.float32(plain), atol=tolerance * abs(plain).max().item()
        )


def test_dropout_differs_between_students_and_is_only_for_training():
    def function(self, sequence, train):
        return nn.Dropout(0.25, deterministic=not train)(jnp.ones(len(sequence.item)))

    model = model_of(function, 50)
    attempts = pack_attempts(Sizes(1), *np.zeros((2, 200, 40)))
    apply = jax.jit(model.apply)
    dropped = np.reshape(apply({}, attempts, Dropout(KEY, 0.0)) == 0, (200, 40))
    assert dropped.mean() == pytest.approx(0.25, abs=0.02)
    for axis in (0, 1):
        assert (dropped & np.roll(dropped, 1, axis)).mean() == pytest.approx(0.25**2, abs=0.01)
    assert (apply({}, attempts, None) == 1).all()


def test_a_parameter_may_have_a_row_for_each_attempt():
    model = model_of(lambda self, x, _: self.param("p", jax.random.normal, (len(x.item),)))
    params = model.init(KEY, ATTEMPTS)
    np.testing.assert_array_equal(
        jax.jit(model.apply)(params, ATTEMPTS)[:3], params["params"]["p"][:3]
    )


def own_mask(attend):
    def function(self, sequence, train):
        x = nn.Embed(2, 4)(sequence.correct.astype(int))
        mask = jnp.arange(len(x)) < sequence.visible[:, None]
        return attend(x, mask).reshape(len(x), -1).mean(axis=1)

    return model_of(function, 20)


@pytest.mark.parametrize(
    ("model", "leaks"),
    [
        (per_sequence(SAKT(), 20), set()),
        (per_sequence(Undeclared(), 20), {"own-columns"}),
        (per_sequence(Recurrent(), 20), set()),
        (own_mask(lambda x, mask: nn.MultiHeadDotProductAttention(2)(0 * x, x, mask=mask)), set()),
        (
            own_mask(
                lambda x, m: nn.dot_product_attention(0 * x[:, None], *[x[:, None]] * 2, mask=m)
            ),
            {"own-answer"},
        ),
    ],
    ids=["declared", "undeclared", "recurrent", "empty-past", "averaged-future"],
)
def test_the_audit(model, leaks):
    checks = {"own-answer", "own-columns", "later-columns", "tied-attempts", "length"}
    skip = CHECKS.keys() - checks
    result = pktjax.audit(model, longest=50, skip=skip)
    assert result.leaks.keys() >= leaks
    assert result.causal == (not leaks), str(result)
    assert "answers" in result.reads


def with_columns(table):
    hints = np.random.default_rng(0).integers(3, size=len(table))
    return table.assign(Hints=hints.astype(str), position=table["order"] * 0.5)


def test_it_is_fitted_saved_loaded_and_followed_live(tmp_path):
    table = with_columns(course(12)).sort_values(["student", "order"], ignore_index=True)
    fitted = pktjax.fit(table, f"{__name__}:MODEL+dropout=0.5+window=8", epochs=2)
    pktjax.save_model(fitted, tmp_path / "model")
    loaded = pktjax.load_model(tmp_path / "model", MODEL)
    assert loaded.model == per_sequence(SAKT(dropout=0.5), 8)
    with pytest.raises(InputError, match="not Recurrent"):
        pktjax.load_model(tmp_path / "model", per_sequence(Recurrent))

    own = table[table["student"] == table["student"].mode()[0]]
    expected = pktjax.predict(fitted, own).table["p_correct"].to_numpy()
    live = pktjax.Live(loaded)
    state, found = live.start(), []
    for row in own.to_dict("records"):
        found.append(live.chance(state, {x: row[x] for x in ("problem", "order", "position")})[0])
        state = live.update(state, row)
    np.testing.assert_allclose(found, expected, atol=1e-6)
    changed = pktjax.predict(fitted, own.assign(Hints=7)).table["p_correct"]
    assert changed.iloc[0] == expected[0]
    assert changed.iloc[-1] != expected[-1]
    with pytest.raises(InputError, match="`position`"):
        live.chance(state, "p0")


MODEL = per_sequence(SAKT)


def test_no_skill_is_lost():
    def embedded(self, sequence, train):
        return sequence.embed(self.param("table", nn.initializers.zeros, (sequence.num_items, 1)))[
            :, 0
        ]

    table = graded_course(12).drop(columns="code")
    for needs, items in [((), "lists~~loops"), (("skills",), "lists")]:
        fitted = pktjax.fit(table, model_of(embedded, 20, needs=needs), epochs=1)
        assert list(pktjax.Live(fitted).chances(pktjax.Live(fitted).start()).index) == [
            items,
            "loops",
            "strings",
        ]
    with pytest.raises(InputError, match="several skills"):
        per_sequence(Recurrent).init(KEY, ATTEMPTS.replace(items=np.tile(ATTEMPTS.items, 2)))


def test_the_modules_fields_are_hyperparameters_and_clash_with_nothing():
    class Band(nn.Module):
        window: int = 3
        num_items: int = 5
        dropout_rate: float = 0.1

        def __call__(self, sequence, train):
            return jnp.zeros(len(sequence.mask))

    model = replace_hyperparameters(per_sequence(Band), {"window": 4, "sequence_window": 50})
    assert model == per_sequence(Band(window=4), window=50)
    assert hyperparameters_of(model) == {
        "window": 4,
        "num_items": 5,
        "dropout_rate": 0.1,
        "sequence_window": 50,
    }
    assert variant_of(per_sequence(SAKT(dropout=0.5), 99)).name == "SAKT+dropout=0.5+window=99"


@pytest.mark.parametrize(
    ("function", "attributes", "message"),
    [
        (lambda _, x, train: nn.BatchNorm(not train)(x.item[:, None] * 1.0), {}, "batch_stats"),
        (lambda _, x, train: x.item[:, None] * 1.0, {}, "a logit for each attempt"),
        (lambda _, x, train: x.columns["seconds"], {}, "give the model columns"),
        (lambda _, x, train: x.problem, {}, "give the model needs"),
        (lambda _, x, train: x.drop(x.items * 1.0, 0), {}, "uses_dropout"),
        (lambda self, x, _: self.sow("losses", "a", jnp.ones(3)) * 1.0 * x.item, {}, "of shape"),
        (None, {"needs": ("hints",)}, "none of skills"),
        (None, {"columns": ("Score",), "known_in_advance": ("Score",)}, "is an outcome"),
        (None, {"loss_per": "answers"}, "must be one of"),
        (None, {"columns": "correct"}, "one of pktjax's columns"),
        (None, {"known_in_advance": ("position",)}, "not in `columns`"),
    ],
)
def test_a_mistake_is_explained(function, attributes, message):
    def run():
        model = model_of(function, **attributes)
        return model.apply(model.init(KEY, ATTEMPTS), ATTEMPTS)

    with pytest.raises(InputError, match=message):
        jax.eval_shape(run)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", " 2"], [1.5, 2]),
        (["TRUE", "false"], [1, 0]),
        (pd.array([True, False], "boolean"), [1, 0]),
        (["1", ""], "an empty cell is not a number"),
        ([1, np.nan], "an empty cell is not a number"),
        (["1", "many"], "'many' is not a number"),
        ([1, 1e300], "is not a number"),
    ],
)
def test_a_column_is_numbers_or_refused(cells, expected):
    table = pd.DataFrame({"student": "s", "problem": "p", "order": [1, 2], "correct": [0, 1]})
    log = pktjax.read_log(table.assign(hints=cells))
    arguments = log, log.attempts, {"column:hints"}, pktjax.FeatureSettings()
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            build_features(*arguments)
    else:
        assert build_features(*arguments).arrays["column:hints"].tolist() == expected


class Packed(nn.Module):
    """On the contract of `Attempts`."""

    @nn.compact
    def __call__(self, attempts, dropout=None):
        size = self.param("size", nn.initializers.zeros, ())
        self.sow("losses", "pull", (size - 1) ** 2)
        return jnp.zeros(len(attempts.correct))


def test_a_packed_models_loss_is_honoured_and_its_undeclared_dropout_refused():
    class Drops(Packed):
        def __call__(self, attempts, dropout=None):
            return pktjax.models.drop(attempts.items * 1.0, dropout, attempts, 0)[:, 0]

    params = pktjax.fit(course(6), Packed(), epochs=30, learning_rate=0.1).predictors["a"].params
    assert params == {"params": {"size": pytest.approx(1, abs=0.2)}}
    with pytest.raises(InputError, match="uses_dropout"):
        batch_loss({}, Drops(), ATTEMPTS, WEIGHT, Dropout(KEY, 0.5))
