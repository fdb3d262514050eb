"""Order, ties, merged rows, and what `inspect` says of them."""

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pktjax.reading import inspect, read_log

attempts_in_a_file = st.lists(
    st.tuples(st.sampled_from("ba"), st.integers(0, 3), st.integers(0, 2), st.integers(0, 1)),
    min_size=1,
    max_size=12,
)


@settings(max_examples=12, deadline=None)
@given(attempts_in_a_file)
def test_moments_match_a_plain_sort_that_cannot_see_outcomes(rows):
    frame = pd.DataFrame(rows, columns=["student", "time", "order", "correct"]).assign(problem="p")
    expected = []
    for student in dict.fromkeys(row[0] for row in rows):
        own = sorted((row[1:3], number) for number, row in enumerate(rows) if row[0] == student)
        instants = sorted({instant for instant, _ in own})
        expected += [[number, instants.index(instant)] for instant, number in own]
    attempts = read_log(frame, time_unit="s", keep_ties=True).attempts
    assert sorted(attempts[["row", "moment"]].to_numpy().tolist()) == sorted(expected)
    assert attempts["moment"].tolist() == [moment for _, moment in expected]
    again = read_log(attempts).attempts
    pd.testing.assert_frame_equal(again, attempts.assign(row=range(len(rows))))


UPLOADS = "student,problem,order,correct\ns,p3,3,0\ns,p1,2,1\ns,p2,2,0\ns,p1,1,0\n"


@pytest.mark.parametrize(
    ("options", "rows", "moments", "flaws"),
    [
        ({}, [3, 1, 2, 0], [0, 1, 1, 2], ()),
        ({"trust_ties": True}, [3, 1, 2, 0], [0, 1, 2, 3], ("trust-ties",)),
        ({"order": "file"}, [0, 1, 2, 3], [0, 1, 2, 3], ("file-order",)),
    ],
)
def test_only_a_flaw_breaks_a_tie(read, options, rows, moments, flaws):
    log = read(UPLOADS, **options)
    assert (log.attempts["row"].tolist(), log.attempts["moment"].tolist()) == (rows, moments)
    assert log.flaws == flaws
    assert any("tie with another" in note for note in log.notes) == (not flaws)
    assert inspect(log).assignments["out_of_order"].tolist() == [3]


@pytest.mark.parametrize(("last", "moments"), [("3", [0, 1, 2]), ("", [0, 0, 0])])
def test_a_missing_order_ties_with_everything_at_its_time(read, last, moments):
    log = read(f"student,skill,time,order,correct\ns,k,5,1,1\ns,k,5,2,1\ns,k,5,{last},1\n")
    assert log.attempts["moment"].tolist() == moments


@pytest.mark.parametrize(
    "text", ["student,skill,correct\n{0}\n{0}\n", "student,skill,correct,time\n{0},\n{0},\n"]
)
def test_without_a_clock_file_order_is_used_and_nothing_is_merged(read, text):
    log = read(text.format("s,k,1"))
    assert log.attempts["moment"].tolist() == [0, 1]
    assert (log.flaws, len(log.notes)) == ((), 1)
    assert "file order is used" in log.notes[0]


EVENTS = """\
event_id,student,skill,correct
10,u,loops,1
11,u,loops,0
10,u,arrays ~~ loops,1
12,u,arrays,1
12,u,arrays,1
10,v,loops,0
,v,loops,0
,v,loops,0
"""


def test_rows_of_one_event_are_one_attempt(read):
    log = read(EVENTS)
    assert log.attempts["row"].tolist() == [0, 1, 3, 5, 6, 7]
    assert log.attempts["skill"].tolist() == ["loops~~arrays", "loops", "arrays", *["loops"] * 3]
    assert list(log.set_aside.values()) == [2]


def test_rows_of_one_event_must_agree(refusal):
    assert "line 10, column 'correct': '0' contradicts line 2" in refusal(EVENTS + "10,u,io,0\n")


def test_inspect(read):
    log = read(
        "student,assignment,problem,order,correct,code\n"
        "a,A,p,2,1,x\na,A,q,1,0,\na,A,q,2,1,y\nb,A,p,1,1,z\na,B,r,1,0,\nb,B,r,3,,\n"
    )
    rows, assignments = inspect(log)
    assert rows.to_numpy().tolist() == [["read", 6], ["attempts", 5], ["set aside: no outcome", 1]]
    assert assignments.to_dict("list") == {
        "assignment": ["A", "B"],
        "students": [2, 1],
        "problems": [2, 1],
        "attempts": [4, 1],
        "share_correct": [0.75, 0],
        "length_p50": [2, 1],
        "length_p75": [2.5, 1],
        "length_p95": [2.9, 1],
        "length_max": [3, 1],
        "out_of_order": [1, 0],
        "tied": [2, 0],
        "with_code": [3, 0],
    }
