"""Each check of the pipeline audit, against a pipeline that must fail it and one that must pass."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import pktjax
from pktjax.auditing import PIPELINE_CHECKS, audit_pipeline
from pktjax.auditing.pipeline import coin_flip
from pktjax.auditing.pipeline.auditor import hazards_of
from pktjax.auditing.pipeline.course import invent_course
from pktjax.reading.repeats import originals
from tests.auditing.pipelines import counting, cross_validated
from tests.examples import course


def only(*checks):
    return {"skip": set(PIPELINE_CHECKS) - set(checks)}


def test_a_sound_pipeline_passes_every_check():
    for seed in range(6):
        states = dict(audit_pipeline(counting, seed=seed).checks)
        assert states.pop("hidden-repeats") == "not run, as no row seems to be a copy"
        assert set(states.values()) == {"passed"}
    assert audit_pipeline(cross_validated, **only("split", "fitted-on-test", "coin-flip")).causal


@pytest.mark.parametrize(
    ("fault", "check", "others"),
    [
        ("by-row", "split", []),
        ("difficulty", "fitted-on-test", []),
        ("vocabulary", "fitted-on-test", []),
        ("last-answer", "later-outcomes", ["length"]),
        ("length", "length", []),
        ("ties", "tied-attempts", []),
        ("unsorted", "row-order", []),
        ("unmerged", "repeats", ["tied-attempts"]),
        ("own-score", "coin-flip", ["later-outcomes"]),
        ("own-verdicts", "coin-flip", ["later-outcomes"]),  # an AUC far below 0.5
    ],
)
def test_a_fault_fails_its_own_check(fault, check, others):
    pipeline = partial(counting, fault=fault)
    leaks = audit_pipeline(pipeline).leaks
    assert set(leaks) == {*others, check}
    for leak in (x for x in leaks.values() if x.rows):
        tables = (x.reset_index(names="row") for x in (leak.before, leak.after))
        again = [pipeline(x)["p_correct"][row] for x, row in zip(tables, leak.rows, strict=True)]
        assert tuple(again) == leak.predictions
    for seed in range(1, 5):
        assert not audit_pipeline(pipeline, seed=seed, **only(check)).causal


def test_the_coin_flip_keeps_its_false_alarm_rate(monkeypatch):
    """At a level that a test can measure, for predictions that depend on each other."""
    monkeypatch.setattr(coin_flip, "FALSE_ALARM", 0.2)
    monkeypatch.setattr(coin_flip, "FLIPS", 1)
    monkeypatch.setattr(
        coin_flip, "flipped", lambda x, rng: x.assign(correct=rng.integers(2, size=len(x)))
    )
    rng, table = np.random.default_rng(0), pd.DataFrame({"student": np.arange(200) // 50})

    def alarms(lag, times):
        def pipeline(table):
            return table["correct"].shift(lag, fill_value=0).rolling(20, min_periods=1).mean()

        earlier = pipeline(coin_flip.flipped(table, rng))
        flips = (coin_flip.flip_coins(pipeline, table, earlier, rng) for _ in range(times))
        return np.mean([not x.passed for x in flips])

    assert alarms(1, 80) < 0.2 < alarms(0, 20)


def test_coins_keep_an_attempts_outcomes_together():
    rng = np.random.default_rng(0)
    table = invent_course(rng).assign(year=pd.col("student"), note=pd.col("correct"))
    noise = coin_flip.flipped(table, rng)
    agreeing = noise["score"] == 1, ~noise["tests"].str.contains("Wrong"), noise["note"] == 1
    assert all(x.equals(noise["correct"] == 1) for x in agreeing)
    assert abs(noise["correct"].corr(table["correct"])) < 0.1
    kept = ["student", "problem", "skill", "time", "order", "event_id", "year"]
    assert noise[kept].equals(table[kept])


def answers(seed):
    """Thirty students' answers on one skill, with the streaks of real retries."""
    rng = np.random.default_rng(seed)
    runs = rng.geometric(0.4, 240)
    table = pd.DataFrame({"student": np.arange(240) // 8, "correct": np.arange(240) % 2})
    table = table.take(np.repeat(np.arange(240), runs)).reset_index(drop=True)
    return table.reset_index(names="answer").assign(skill="a")


def stored(table, how):
    other = table.assign(skill="b")
    return {
        "in turn": pd.concat([table, other]).sort_values("answer", kind="stable"),
        "skill by skill": pd.concat([table, other]).sort_values("student", kind="stable"),
        "many times": table.take(np.repeat(np.arange(len(table)), 20)),
    }[how]


@pytest.mark.parametrize("how", ["in turn", "skill by skill", "many times"])
def test_copies_are_told_from_retries_with_no_event_id(how):
    for seed in range(5):
        table = stored(answers(seed), how)
        if how == "in turn":  # so that no two skills have the same sequence
            table = pd.concat([table, answers(9).assign(answer=-1)]).sort_values(
                "student", kind="stable"
            )
        found, answer = originals(table), table["answer"].to_numpy()
        is_copy = table.duplicated("answer").to_numpy() & (answer >= 0)
        assert (
            np.mean(answer[found][is_copy] == answer[is_copy]) > 0.9 < np.mean(found[is_copy] >= 0)
        )
        retries = pd.concat([answers(seed), answers(seed + 1).assign(skill="b")])
        assert originals(retries.sort_values(["student", "answer"])).max() == -1


def test_hazards_are_reported_but_only_hidden_copies_fail():
    table = stored(answers(0), "in turn").assign(problem="p")
    with_id = table.assign(event_id=table["answer"], order=table["answer"])[::-1]
    result = audit_pipeline(counting, with_id)
    assert (result.causal, result.checks["repeats"]) == (True, "passed")
    late, repeated = result.hazards
    assert late.startswith(f"{len(table) // 2 - 30} (")
    assert repeated == f"{len(table) // 2} (50.0%) repeat an answer under its event id"
    assert repeated in str(result)
    assert list(audit_pipeline(counting, table).leaks) == ["hidden-repeats"]


def test_on_real_logs(real_data):
    piech, cpack = (
        " ".join(hazards_of(pktjax.read_log(real_data / name)))
        for name in ("piech2015/builder_test.csv", "cpack/submissions.csv.gz")
    )
    assert ("no event id" in piech, "no event id" in cpack, "tie" in cpack) == (True, False, True)


def test_pktjaxs_own_pipeline_passes_until_a_flaw_is_switched_on():
    assert audit_pipeline("bkt").causal
    result = audit_pipeline("bkt", flaws="file-order,last-window", **only("length", "row-order"))
    assert list(result.leaks) == ["length", "row-order"]


def split_by_answers(table):
    rank = table.groupby("student")["correct"].transform("mean")
    return counting(table.assign(student=rank.astype(str) + table["student"]))


def test_a_split_that_reads_the_answers_is_not_taken_for_a_leak():
    result = audit_pipeline(split_by_answers, **only("fitted-on-test"))
    assert result.checks["fitted-on-test"] == "not run, as its edit changed who is tested"


@pytest.mark.parametrize(
    ("pipeline", "options", "message"),
    [
        (lambda x: counting(x)["p_correct"], {}, "returned a Series"),
        (lambda x: counting(x).drop(columns="row"), {}, "no single column `row`"),
        (lambda x: counting(x).assign(row=-1), {}, "`row` holds values"),
        (lambda x: counting(x).assign(p_correct="high"), {}, "got nan, which is no probability"),
        (lambda x: counting(x)[:0], {}, "at least 2 test students, not 0"),
        (lambda x: x.assign(p_correct=0.5), {}, "nearly every student"),
        (lambda x: counting(x).assign(p_correct=0.5), {}, "stay the same"),
        (lambda x: counting(x).sample(frac=0.9), {}, "Fix its seeds"),
        (
            lambda x: {}[x["code"][0]],
            {"data": course(8)},
            r"test_pipeline.py, line \d+ \(KeyError\)",
        ),
        (counting, {"flaws": "trust-ties"}, "only in pktjax's own"),
        (counting, {"skip": "padding"}, "no check 'padding'"),
        (counting, {"data": pktjax.read_log(course(8), trust_ties=True)}, "--flaw trust-ties"),
        ("bkt", {"flaws": "left-padding"}, "left-padding is not used here"),
    ],
)
def test_a_wrong_call_is_refused(pipeline, options, message):
    with pytest.raises(pktjax.InputError, match=message):
        audit_pipeline(pipeline, **options)
