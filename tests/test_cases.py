"""Kinds of input that trouble users of other tools, from the file to its predictions.

Odd names, unseen and degenerate skills and answers stored per skill are in evaluation/test_bkt.py.
"""

from dataclasses import asdict
from pathlib import Path

import pandas as pd
import pytest

import pktjax

CASES = Path(__file__).parent / "reading" / "cases"  # all invented
JUDGE = {"student": "User", "problem": "Problem"}
COLUMNS = {
    "one_day.csv": {
        **{"student": "StudentId", "problem": "QuestionId", "skill": "ObjectiveId"},
        **{"time": "Date", "correct": "IsCorrect"},
    },
    "durations.csv": JUDGE,
    "relative_time.csv": {
        **{"student": "user_id", "problem": "content_id", "correct": "answered_correctly"}
    },
    "max_points.csv": {
        **{"student": "UID", "problem": "Question"},
        **{"time": "Submission date", "score": "Question points"},
    },
    "skill_list.csv": {"skill": "tags"},
    "words.tsv": {"student": "Anon.Student.Id", "skill": "KC..Default.", "correct": "Outcome"},
    "verdicts.csv": JUDGE | {"correct": "Result", "time": "Submit Time"},
}


def case(name, columns=None, **options):
    columns = COLUMNS.get(name, {}) | (columns or {})
    log = pktjax.read_log(CASES / name, columns=columns, **options)
    assert log.rows_read == len(log.attempts) + sum(log.set_aside.values())
    return log


def bkt_auc(log):
    return pktjax.compare(log, ["bkt"], intervals=False).metrics["auc"].iloc[0]


@pytest.fixture(scope="module")
def model():
    """BKT with known parameters, for the one skill below."""
    known = pd.DataFrame({"student": "s", "skill": ["k"], "correct": 1})
    return pktjax.fit(known, "bkt+prior=0.5+learn=0.2+guess=0.2+slip=0.2")


@pytest.fixture
def predict(model, tmp_path):
    def predict(text, **options):
        (tmp_path / "log.csv").write_text(text)
        log = pktjax.read_log(tmp_path / "log.csv", **options)
        return pktjax.predict(model, log).table.set_index("row").sort_index()

    return predict


def test_times_with_different_offsets_are_put_in_order_and_keep_their_rows(predict):
    times = ["10:05:00+00:00", "05:30:00-05:00", "11:00:00+01:00", "10:10:00Z"]
    rows = [f"s,k,2026-03-01T{time},{row % 2}\n" for row, time in enumerate(times)]
    shuffled = predict("student,skill,time,correct\n" + "".join(rows))
    in_order = predict("student,skill,correct\ns,k,0\ns,k,0\ns,k,1\ns,k,1\n")
    assert shuffled["p_correct"][[2, 0, 3, 1]].tolist() == in_order["p_correct"].tolist()


def test_exercises_of_one_upload_do_not_see_each_other(predict):
    def p_correct(second, third):
        rows = f"s,k,1,0\ns,k,2,{second}\ns,k,2,{third}\ns,k,3,0\n"
        return predict("student,skill,order,correct\n" + rows)["p_correct"]

    both_right = p_correct(1, 1)
    for other in (p_correct(0, 1), p_correct(1, 0)):
        assert (other < both_right).tolist() == [False, False, False, True]
        assert other[1] == other[2] == both_right[1]


def test_marks_out_of_ten_need_the_full_mark(predict):
    text = "student,skill,order,score\ns,k,1,1\ns,k,2,7\ns,k,3,10\n"
    with pytest.raises(pktjax.InputError, match=r"--full-mark \(the highest here is 10\)"):
        predict(text)
    assert predict(text, full_mark=10)["correct"].tolist() == [0, 0, 1]


def test_a_spreadsheets_export_is_the_clean_file(predict):
    export = (
        "Week 3 export;;;\nStudent;Skill;Time;Score\ns1;k;24.02.2026 09:00;0,5\n;;;\n"
        "s1;k;24.02.2026 09:04;1,0\ns2;k;25.02.2026 14:30;1\n"
    )
    clean = "student,skill,correct\ns1,k,0\ns1,k,1\ns2,k,1\n"
    pd.testing.assert_frame_equal(predict(export), predict(clean))


def test_an_outcome_of_two_is_refused_with_its_line(predict):
    with pytest.raises(pktjax.InputError, match="line 3, column 'correct': '2' is not 0 or 1"):
        predict("student,skill,order,correct\na,k,1,1\na,k,2,2\n")


@pytest.mark.parametrize(
    ("name", "given", "named"),
    [
        ("one_day.csv", {}, ["'Date'", "--rows-in-order", "--keep-ties"]),
        ("durations.csv", {}, ["duration", '--column "time=Submit Time"']),
        ("durations_ms.csv", {}, ["duration", "--column time=date"]),
        ("relative_time.csv", {}, ["--time-unit ms"]),
        ("newest_first.csv", {}, ["--column order=attempt", "--rows-in-order"]),
        ("skill_rows.csv", {}, ["line 3 does of line 2", "--repeats merge", "--repeats keep"]),
        ("max_points.csv", {}, ['--column "max_score=Max points"']),
        ("max_points.csv", {"full_mark": 10}, ['--column "max_score=Max points"']),
        ("max_points.csv", {"full_mark": 10, "columns": {"max_score": "Max points"}}, ["--full"]),
        ("skill_list.csv", {}, ["'4;19'", '--skill-separator ";"', "--skill-separator none"]),
        ("disagree.csv", {}, ["--column correct=correct", "--column score=score"]),
        ("words.tsv", {}, ["'STUDY'", "--no-outcome"]),
        ("verdicts.csv", {}, ["'Accepted'", "--right"]),
        ("verdicts.csv", {"right": ["AC"]}, ["'AC'", "'Accepted'"]),
        ("verdicts.csv", {"right": ["Accepted"], "rows_in_order": True}, ["line 3", "not true"]),
        ("minus_one.csv", {}, ["'-1'", "--no-outcome"]),
    ],
)
def test_a_refusal_names_the_cause_and_what_settles_it(name, given, named):
    with pytest.raises(pktjax.InputError) as caught:
        case(name, **given)
    assert [words for words in named if words not in str(caught.value)] == []


@pytest.mark.parametrize(
    ("name", "given", "correct"),
    [
        ("durations.csv", {"columns": {"time": "Submit Time"}}, [0, 0, 1, 0, 1]),
        ("durations_ms.csv", {"columns": {"time": "date"}}, [0, 1]),
        ("relative_time.csv", {"time_unit": "ms"}, [1, 0, 1, 1, 0, 1, 0]),
        ("newest_first.csv", {"columns": {"order": "attempt"}}, [0, 0, 1]),
        ("max_points.csv", {"columns": {"max_score": "Max points"}}, [1, 0, 1, 0, 1, 1]),
        ("disagree.csv", {"columns": {"correct": "correct"}}, [0, 1, 0]),
        ("disagree.csv", {"columns": {"score": "score"}}, [1, 0]),
        ("words.tsv", {"no_outcome": ["STUDY"]}, [0, 1, 1, 0, 1]),
        ("verdicts.csv", {"right": ["Accepted"]}, [0, 0, 1, 0, 1, 0]),  # u2 is listed first
        ("minus_one.csv", {"no_outcome": [-1]}, [0, 1, 1, 0]),
        ("unanswered.csv", {}, [1, 0, 0, 1]),
    ],
)
def test_once_settled_a_file_is_read_as_meant_and_stays_so(name, given, correct):
    log = case(name, **given)
    assert log.attempts["correct"].tolist() == correct
    assert pktjax.read_log(CASES / name, **asdict(log.options)).attempts.equals(log.attempts)
    again = pktjax.read_log(log.attempts).attempts
    pd.testing.assert_frame_equal(again.drop(columns="row"), log.attempts.drop(columns="row"))


def test_a_time_that_never_changes_is_no_time():
    log = case("zero_time.tsv")
    assert ("time" in log.attempts, log.flaws) == (False, ())
    assert bkt_auc(log) == pytest.approx(0.855, abs=0.01)


def test_dates_alone_need_the_users_word():
    in_order, tied = case("one_day.csv", rows_in_order=True), case("one_day.csv", keep_ties=True)
    assert (in_order.flaws, [*in_order.findings]) == ((), ["rows-in-order"])
    assert bkt_auc(in_order) == pytest.approx(0.815, abs=0.01)
    assert "100% are predicted with no history" in tied.findings["little-history"]


def test_a_clock_may_count_milliseconds_from_zero():
    times = case("relative_time.csv", time_unit="ms").attempts["time"]
    assert (times[1] - times[0]).total_seconds() == 48.211


def test_the_order_of_tied_rows_changes_no_prediction(predict):
    header, one, other, last = (CASES / "tie_order.csv").read_text().splitlines(keepends=True)
    listed, swapped = predict(header + one + other + last), predict(header + other + one + last)
    assert listed["p_correct"].tolist() == swapped["p_correct"].tolist()


def test_coin_flips_stored_once_for_each_skill_are_coin_flips():
    merged, kept = case("skill_rows.csv", repeats="merge"), case("skill_rows.csv", repeats="keep")
    assert (len(merged.attempts), merged.attempts["skill"][0]) == (800, "k1~~k4")
    assert ([*merged.findings], [*kept.findings]) == (
        ["no-time", "repeats-merged"],
        ["repeats-kept", "no-time"],
    )
    assert pktjax.compare(merged, ["best-lr"], intervals=False).metrics["auc"].iloc[0] < 0.58


def test_a_list_of_skills_is_split_or_kept_whole():
    def skills(separator):
        return case("skill_list.csv", skill_separator=separator).attempts["skill"].tolist()

    assert skills(";") == ["4~~19", "19", "19~~4~~33", "4~~19", "33"]
    assert skills("none") == ["4;19", "19", "19;4;33", "4;19", "33"]


def test_an_id_written_as_a_decimal_is_the_same_id():
    assert (
        case("float_ids.csv").attempts[["student", "problem"]].to_numpy().tolist()
        == [["1", "7"]] * 2
    )


def test_unanswered_rows_follow_the_attempts_that_they_may_read():
    rows = case("unanswered.csv").unanswered[["row", "student", "problem", "moment"]]
    assert rows.to_numpy().tolist() == [[2, "u1", "q2", 2], [5, "u2", "q1", 2]]
