import shutil

import pandas as pd
import pytest

from pktjax.errors import InputError
from pktjax.reading import inspect, read_log

SIGNS = {"Accepted": "+", "Wrong Answer": "-", "Presentation Error": "!"}


def submission(year, problem, student, counter, verdicts, code="int x;\r\n", top="all_submissions"):
    exercise = problem.split("/")[1]
    stem = f"{student}/sub_{counter:03}/{exercise}-{student}-sub_{counter:03}"
    stem = f"{top}/year-{year}/{problem}/{stem}"
    lines = [
        f"{SIGNS.get(verdict, '@@')} {exercise}_{number}: {verdict}"
        for number, verdict in enumerate(verdicts)
    ]
    block = "\n".join(lines or ["- Compile Time Error"])
    return {f"{stem}.c": code, f"{stem}.md": f"# student: {student}\n\n```diff\n{block}\n```\n"}


CRASH = "Command terminated by signal (11: SIGSEGV)"
TREE = {
    **submission(1, "lab02/ex01", "stu_002", 1, []),
    **submission(1, "lab03/ex01", "stu_001", 2, ["Accepted", CRASH]),
    **submission(1, "lab02/ex02", "stu_001", 2, ["Accepted"], code=""),
    **submission(2, "lab02/ex01", "stu_001", 3, ["Accepted", "Accepted"]),
    **submission(2, "lab02/ex01", "stu_001", 3, ["Accepted"], top="correct_submissions"),
    "tests/lab02/ex01/ex01_0.in": "1",
    "results.csv": "a,b\n",
}


@pytest.mark.parametrize("as_zip", [False, True])
def test_tree(write, as_zip):
    folder = write(TREE)
    log = read_log(shutil.make_archive(str(folder), "zip", folder) if as_zip else folder)
    assert log.attempts.drop(columns="skill").to_dict("list") == {
        "row": [0, 1, 2, 3],
        "student": ["stu_001", "stu_001", "stu_001", "stu_002"],
        "assignment": ["lab02", "lab03", "lab02", "lab02"],
        "problem": ["lab02/ex02", "lab03/ex01", "lab02/ex01", "lab02/ex01"],
        "correct": [1, 0, 1, 0],
        "moment": [0, 0, 1, 0],
        "order": [2, 2, 3, 1],
        "score": [1, 0.5, 1, 0],
        "code": ["", "int x;\r\n", "int x;\r\n", "int x;\r\n"],
        "language": ["c"] * 4,
        "tests": ["Accepted", f"Accepted;{CRASH}", "Accepted;Accepted", ""],
        "year": ["1", "1", "2", "1"],
        "compile_error": ["0", "0", "0", "1"],
    }
    assert (log.layout, log.rows_read, len(log.inputs)) == ("C-Pack-IPAs", 4, 1)


def test_a_counter_that_restarts_does_not_put_next_year_first(write):
    files = submission(1, "lab02/ex01", "stu_001", 5, []) | submission(
        2, "lab02/ex01", "stu_001", 1, ["Accepted"]
    )
    attempts = read_log(write(files)).attempts
    assert attempts[["year", "moment"]].to_numpy().tolist() == [["1", 0], ["2", 1]]


def test_a_submission_without_verdicts_is_counted(write):
    files = submission(1, "lab02/ex01", "stu_009", 1, [])
    log = read_log(write(TREE | {name: "" for name in files if name.endswith(".c")}))
    assert (log.rows_read, log.set_aside) == (5, {"no outcome": 1})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("! ex01_1", "? ex01_1", "sub_001.md, line 5: '\\? ex01_1: Presentation Error' is not"),
        ("! ex01_1", "+ ex01_1", "line 5"),
        ("Error\n```\n", "Error\n", "cut short"),
        ("Error\n```\n", "Error\n```\n#incorrect=2\n#correct=1\n", "do not add up"),
        ("sub_001.c", "sub_001 copy.c", "copy.c is not named as a submission is"),
    ],
)
def test_nothing_that_is_not_understood_is_skipped(write, old, new, message):
    files = submission(1, "lab02/ex01", "stu_001", 1, ["Accepted", "Presentation Error"])
    assert read_log(write(files)).attempts["score"].tolist() == [0.5]
    files = {name.replace(old, new): text.replace(old, new) for name, text in files.items()}
    with pytest.raises(InputError, match=message):
        read_log(write(files, "changed"))


def test_two_copies_are_refused(write):
    with pytest.raises(InputError, match="same submission"):
        read_log(write({f"{copy}/{name}": text for copy in "ab" for name, text in TREE.items()}))


def test_a_linked_year_is_not_silently_left_out(write):
    folder = write(TREE)
    (folder / "all_submissions/year-3").symlink_to(write(TREE, "other") / "all_submissions/year-2")
    with pytest.raises(InputError, match="year-3 is a link"):
        read_log(folder)


def test_the_fingerprint_follows_the_content(write):
    first, same = (read_log(write(TREE, folder)).inputs[0]["sha256"] for folder in "ab")
    edited = TREE | submission(1, "lab02/ex01", "stu_002", 1, [], code="int y;\r\n")
    assert first == same != read_log(write(edited, "c")).inputs[0]["sha256"]


def test_real_table_has_its_documented_counts(real_data):
    log = read_log(real_data / "cpack/submissions.csv.gz")
    counts = inspect(log).assignments[["assignment", "attempts", "students", "problems"]]
    assert counts.to_numpy().tolist() == [
        ["lab02", 3080, 184, 10],
        ["lab03", 2553, 172, 7],
        ["lab04", 1800, 154, 8],
    ]
    assert log.attempts["correct"].sum() == 3045
    assert log.attempts.duplicated(["student", "moment"], keep=False).sum() == 1648


def test_the_real_tree_gives_the_real_table(real_file):
    expected = read_log(real_file("cpack/submissions.csv.gz")).attempts
    pd.testing.assert_frame_equal(read_log(real_file("cpack/tree.zip")).attempts, expected)
