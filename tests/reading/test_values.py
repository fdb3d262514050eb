"""Times, numbers and outcomes, in the spellings that exports use."""

import pandas as pd
import pytest

from pktjax.errors import InputError


def log_of(column, values):
    cells = {"student": "s", "problem": "p", **({} if column == "score" else {"correct": 1})}
    return pd.DataFrame({**cells, column: values}).to_csv(index=False)


def in_file_order(log, column):
    return log.attempts.sort_values("row")[column].tolist()


@pytest.mark.parametrize(
    "spelling",
    [
        "2026-02-24T14:05:00",
        "2026-02-24T14:05:00.000Z",
        "2026-02-24 09:05-05:00",
        "2026-02-24 19:35:00 +0530",
        "2026-02-24 15:05:00 Europe/Berlin",
        "2026-02-24 14:05:00 UTC",
        "2026/2/24 14:05",
        "24.02.2026 14:05",
        "24/02/2026, 14:05:00",
        "2/24/26 2:05\u202fPM",
        "24-Feb-2026 14:05",
        "February 24th, 2026 at 2:05 p.m.",
        "Tue, 24 Feb 2026 14:05:00 GMT",
        "Tue Feb 24 14:05:00 2026",
        "Tue Feb 24 2026 15:05:00 GMT+0100 (Central European Standard Time)",
        "20260224140500",
        "1771941900",
        "1771941900.0",
        "1,771,941,900",
        "1771941900000",
        "1771941900000000000",
    ],
)
def test_time_spellings(read, spelling):
    times = read(log_of("time", [spelling])).attempts["time"]
    assert times.tolist() == [pd.Timestamp("2026-02-24 14:05", tz="UTC")]


def test_a_spreadsheets_day_numbers_are_explained(read):
    log = read(log_of("time", ["46077,375"]))
    assert log.attempts["time"].tolist() == [pd.Timestamp("2026-02-24 09:00", tz="UTC")]
    assert "day numbers" in log.notes[0]


@pytest.mark.parametrize("numbers", [["90", "12"], ["900000000", "0", "5"], ["45000", "31000"]])
def test_small_numbers_are_times_only_with_a_unit(read, refusal, numbers):
    assert "--time-unit" in refusal(log_of("time", numbers))
    assert read(log_of("time", numbers), time_unit="ms").attempts["row"][0] == 1


def test_durations_beside_a_timestamp_are_not_sorted_by(read, refusal):
    text = "student,problem,correct,Time,timestamp\ns,p,0,90,2026-02-24\ns,p,1,12,2026-02-25\n"
    assert "--column time=timestamp" in refusal(text)
    assert "--column time=x" in refusal(text.replace("timestamp", "x"))
    assert read(text, columns={"time": "timestamp"}).attempts["row"].tolist() == [0, 1]


def test_twelve_o_clock(read):
    log = read(log_of("time", ["2/24/2026 12:10 PM", "2/24/2026 1:00 AM", "2/24/2026 12:10 AM"]))
    assert log.attempts["time"].dt.hour.tolist() == [0, 1, 12]


@pytest.mark.parametrize(
    ("dates", "day_first", "months"),
    [
        (["01/02/2024", "13/02/2024"], None, [2, 2]),
        (["01/02/2024", "02/13/2024"], None, [1, 2]),
        (["01/02/2024", "2024-03-04"], True, [2, 3]),
        (["01/02/2024", "2024-03-04"], False, [1, 3]),
        (["Thu 01/02/2024 at 9:00", "Tue 13/02/2024 at 9:00"], None, [2, 2]),
        (["Thu 01/02/2024"], True, [2]),
        (["01.01.2024", "02.02.2024"], None, [1, 2]),
    ],
)
def test_day_or_month_first(read, dates, day_first, months):
    times = in_file_order(read(log_of("time", dates), day_first=day_first), "time")
    assert [time.month for time in times] == months


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        (["01/02/2024", "03/02/2024"], {}, "--day-first or --month-first"),
        (["24.02.26"], {}, "--day-first or --month-first"),
        (["13/02/2024", "02/13/2024"], {}, "the other way round"),
        (["13/02/2024"], {"day_first": False}, "not a date when read with --month-first"),
        (["2024-01-01", "now"], {}, "line 3, column 'time': 'now' is not a readable time"),
        (["2024-02-30 10:00"], {}, "not a readable time"),
        (["2024-02-03 25:00"], {}, "not a readable time"),
        (["24 Feb 2026 0905 -0500"], {}, "not a readable time"),
        (["1771941900", "0"], {}, "line 3.*stands for a missing time"),
        (["2026-02-24", "1900-01-01"], {}, "line 3.*stands for a missing time"),
        (["31.12.9999 23:59 America/New_York"], {}, "stands for a missing time"),
        (["10:30"], {}, "not a readable time"),
        (["Feb 24 10:30"], {}, "not a readable time"),
        (["2024-01-01", ""], {}, "line 3, column 'time': an empty cell"),
        (["2024-01-01 10:00+01:00", "2024-01-01 10:00"], {}, "has no time zone"),
        (["2024-10-27 02:30 Europe/Berlin"], {}, "clock change"),
        (["1771941900", "1771941901", "1771941900000"], {}, "line 4.*not in seconds"),
        (["1771941900", "1771941901", "soon"], {}, "line 4.*not a number"),
    ],
)
def test_unreadable_times(read, times, options, message):
    with pytest.raises(InputError, match=message):
        read(log_of("time", times), **options)


@pytest.mark.parametrize(
    ("written", "order"),
    [
        (["10", "9"], [10, 9]),
        (["9007199254740993", "9007199254740992"], [9007199254740993, 9007199254740992]),
        (["1,5", "-2", "1,250"], [1.5, -2, 1.25]),
        (["1,000", "1,000,000", "999"], [1000, 1000000, 999]),
    ],
)
def test_order_is_a_number(read, written, order):
    assert in_file_order(read(log_of("order", written)), "order") == order


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("order", ["999", "1,000"], "decimal mark or a thousands separator"),
        ("order", ["1", "first"], "'first' is not a number"),
        ("order", ["1", ""], "gives no order"),
        ("correct", ["1", "0.5"], "'0.5' is not 0 or 1"),
        ("correct", ["1", "-1"], "'-1' is not 0 or 1"),
        ("correct", ["maybe"], "'maybe' is not 0 or 1"),
        ("score", ["1", "7", "10"], "line 3, column 'score': '7' is above the full mark"),
        ("score", ["-0.1"], "below 0"),
        ("score", ["inf"], "not a number"),
    ],
)
def test_bad_values(refusal, column, values, message):
    assert message in refusal(log_of(column, values))


def test_outcome_spellings(read):
    log = read(log_of("correct", ["TRUE", "false", "1.0", "0,0", " 1 ", "NA", ""]))
    assert log.attempts["correct"].tolist() == [1, 0, 1, 0, 1]
    assert log.set_aside == {"no outcome": 2}


def test_full_mark(read, refusal):
    attempts = read(log_of("score", ["1", "7,500", "10"]), full_mark=10).attempts
    assert attempts[["score", "correct"]].to_numpy().tolist() == [[0.1, 0], [0.75, 0], [1, 1]]
    assert "above the full mark, 10" in refusal(log_of("score", ["11"]), full_mark=10)


def test_correct_outranks_score(read):
    log = read("student,problem,correct,score\ns,p,1,0.8\ns,p,0,0.5\ns,p,,1\n")
    assert log.attempts["correct"].tolist() == [1, 0, 1]
