"""Leaks are caught by the right check, and rounding and randomness are not taken for leaks."""

import numpy as np
import pytest

import pktjax
from pktjax.auditing import CHECKS
from pktjax.probing.rounds import Auditable
from tests.auditing import zoo
from tests.auditing.torch_zoo import torch, torch_dkt
from tests.auditing.zoo import LEAKY, causal, in_float32, next_answer, noisy, only, plus
from tests.examples import course


@pytest.mark.parametrize("fault", LEAKY)
def test_a_leak_fails_its_checks_with_tables_that_show_it(fault):
    model, checks = LEAKY[fault]
    model = Auditable(model, knows_ties=True)
    result = pktjax.audit(model, **(only(*checks) if ... in checks else {}))
    assert result.leaks.keys() == {*checks} - {...}
    assert (result.causal, result.is_random) == (False, False)
    for leak in result.leaks.values():
        shown = model(leak.before)[leak.rows[0]], model(leak.after)[leak.rows[1]]
        assert tuple(map(float, shown)) == leak.predictions
        assert shown[0] != shown[1]


def test_every_check_has_a_model_that_fails_it():
    failed = {check for _, checks in LEAKY.values() for check in checks}
    assert CHECKS.keys() - failed == {"earlier-calls"}

    result = pktjax.audit(zoo.remembering())
    assert list(result.leaks) == ["earlier-calls"]
    assert "passed" not in result.checks.values()


def test_a_counter_example_is_smallest_and_in_plain_words():
    leak = pktjax.audit(plus(next_answer, 0.05), **only("later-answers")).leaks["later-answers"]
    old, new = (["wrong", "right"][x["correct"][1]] for x in (leak.before, leak.after))
    assert (len(leak.before), leak.rows) == (2, (0, 0))
    assert "the prediction for attempt 1 moved" in leak.story
    assert f"(by 0.05) when the answer of attempt 2 changed from {old} to {new}." in leak.story

    leak = pktjax.audit(zoo.last_window(100), **only("length")).leaks["length"]
    assert (len(leak.before), len(leak.after)) == (101, 100)


@pytest.mark.parametrize(
    ("fault", "source"),
    [
        ("time softmax", "normalisation over time"),
        ("batch norm", "whole batch"),
        ("off by one", "off by one"),
        ("left padding", "left padding"),
        ("time to the next", "gap to the next"),
        ("neighbour in the table", "across students"),
    ],
)
def test_one_cause_gets_one_paragraph(fault, source):
    (paragraph,) = pktjax.audit(LEAKY[fault][0], longest=12).diagnosis()
    assert source in paragraph.partition("Likely source")[2]


def test_two_causes_get_two_paragraphs():
    model = plus(lambda x: x["code"].str.len() / 200, base=LEAKY["left padding"][0])
    code, length = pktjax.audit(model, longest=12).diagnosis()
    assert (code.split(":")[0], length.split(":")[0]) == ("own-code", "length")


def test_reading_a_tie_fails_only_where_the_log_has_ties():
    apart = course(6).sort_values("student", ignore_index=True).assign(order=lambda x: x.index)
    tied = apart.assign(order=apart["order"].mask(apart.index == 1, 0))
    results = [pktjax.audit(zoo.ignores_ties, x, longest=12) for x in (None, apart, tied)]
    assert [x.checks["tied-attempts"] for x in results] == ["remark", "remark", "LEAK"]
    assert [x.causal for x in results] == [True, True, False]
    assert "Remark" in str(results[0])


def test_checks_of_inputs_that_the_model_ignores_are_not_counted():
    def earlier_code(table):
        lengths = table["code"].str.len().groupby(table["student"]).shift(fill_value=0) / 200
        return lengths.groupby([table["student"], table["order"]]).transform("first")

    without, with_code = (pktjax.audit(x, longest=12) for x in (causal, plus(earlier_code)))
    assert without.checks["later-code"] == "not counted, as the model ignores code"
    assert with_code.checks["later-code"] == with_code.checks["own-code"] == "passed"
    assert ("in 8 checks" in str(without), "in 10 checks" in str(with_code)) == (True, True)


def test_only_a_window_shorter_than_the_longest_history_is_found():
    model = zoo.last_window(300)
    assert pktjax.audit(model, **only("length")).causal
    assert not pktjax.audit(model, longest=320, **only("length")).causal


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_bidirectional_layer_in_pytorch(dtype):
    options = {"longest": 30, **only("later-answers", "length", "padding")}
    assert pktjax.audit(torch_dkt(dtype=dtype), **options).causal
    assert (
        "later-answers" in pktjax.audit(torch_dkt(bidirectional=True, dtype=dtype), **options).leaks
    )


def rounded_by_shape(dtype, error):
    """As if each size of batch had its own kernel."""

    def model(table):
        errors = np.random.default_rng(len(table)).uniform(-error, error, len(table))
        return torch.tensor(0.9 * causal(table) + 0.05 + errors).to(dtype)

    return model


def mutating(table):
    result = causal(table)
    table["correct"] = 1 - table["correct"]
    del table["problem"]
    return result


def reordered(table):
    return table.assign(p=causal(table)).sort_values("problem")["p"]


CAUSAL = {
    "NumPy": causal,
    "attention": zoo.attention(zoo.masked_softmax),
    "PyTorch": torch_dkt(),
    "ids numbered per call": zoo.numbered_per_call,
    "float32 by shape": rounded_by_shape(torch.float32, 2e-6),
    "bfloat16 by shape": rounded_by_shape(torch.bfloat16, 1e-3),
    "rounding that the future moves": zoo.by_fourier_transform,
    "mutates its input": mutating,
    "returns a reordered Series": reordered,
    "reads its own time": plus(lambda x: x["time"].dt.minute / 60),
}


@pytest.mark.parametrize(("seed", "name"), list(enumerate([*CAUSAL, *[*CAUSAL][:6]])))
def test_no_false_alarm(seed, name):
    result = pktjax.audit(CAUSAL[name], seed=seed, longest=60)
    assert {x.partition(",")[0] for x in result.checks.values()} == {"passed", "not counted"}, (
        result
    )
    assert (result.reads, result.is_random) == (("answers", "problems"), False)


def sampling(table, rng=np.random.default_rng(0)):  # noqa: B008
    return rng.random(len(table)) < causal(table)


@pytest.mark.parametrize("model", [torch_dkt(dropout=0.2), sampling], ids=["dropout", "sampling"])
def test_randomness_is_no_leak_and_a_pass_is_exact_only_if_it_can_be_seeded(model):
    result = pktjax.audit(model, longest=30, **only("earlier-calls", "own-answer"))
    assert (result.causal, result.is_random) == (True, True)
    assert result.is_inconclusive == ("Inconclusive" in str(result)) == (model is sampling)
    assert "random, which is no leak" in str(result)


def test_a_random_model_that_leaks_is_caught():
    options = only("own-answer", "later-answers")
    result = pktjax.audit(noisy(plus(next_answer, 0.05), 0.02), longest=30, **options)
    assert (list(result.leaks), result.is_random) == (["later-answers"], True)
    before, after = result.leaks["later-answers"].predictions
    assert abs(after - before) == pytest.approx(0.05, abs=0.03)


def test_randomness_that_the_first_calls_miss_is_no_leak():
    calls, rng = iter(range(10**6)), np.random.default_rng(0)

    def model(table):
        return 0.9 * causal(table) + 0.1 * rng.random() * (next(calls) > 2)

    result = pktjax.audit(model, longest=30, **only("own-answer"))
    assert (result.causal, result.is_random) == (True, True)


def test_a_tolerance_accepts_smaller_moves():
    model, options = in_float32(plus(next_answer, 1e-3)), only("later-answers")
    assert [pktjax.audit(model, tolerance=x, **options).causal for x in (5e-4, 2e-3)] == [
        False,
        True,
    ]
