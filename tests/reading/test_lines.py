import gzip
from itertools import groupby

import pytest

from pktjax.errors import InputError
from pktjax.reading import read_log

LOG = "3\n7,7,2,\n0,1,1,\n1\n2,\n0,\n"


def test_students_and_answers_keep_their_order(read):
    log = read(LOG)
    attempts = log.attempts
    assert (log.layout, log.has_skills, log.notes) == ("three lines per student", True, ())
    assert attempts["student"].str.split("-").str[1].tolist() == ["1", "1", "1", "2"]
    assert attempts[["row", "skill", "correct", "moment"]].to_dict("list") == {
        "row": [0, 1, 2, 3],
        "skill": ["7", "7", "2", "2"],
        "correct": [0, 1, 1, 0],
        "moment": [0, 1, 2, 0],
    }


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bare.txt", LOG.replace(",\n", "\n").strip()),
        ("windows.csv", "\ufeff" + LOG.replace("\n", "\r\n")),
        ("padded.csv", "3;;\n7;7;2\n0;1;1\n1;;\n2;;\n0;;\n"),
        ("spaced.csv", LOG.replace(",", ", ").replace("\n", "\n\n")),
        ("empty_student.csv", f"0\n\n\n{LOG}"),
        ("titled.csv", f"Answers by skill\nExported,2026\n\n{LOG}"),
        ("log.csv.gz", gzip.compress(LOG.encode())),
    ],
    ids=lambda value: value if "." in str(value) and isinstance(value, str) else "",
)
def test_saved_another_way(read, name, content):
    assert read(content, name=name).attempts.equals(read(LOG).attempts)


def test_two_files_share_no_student(read):
    other = read(LOG.replace("0,1,1", "0,1,0")).attempts
    assert set(read(LOG).attempts["student"]).isdisjoint(other["student"])


def test_lines_longer_than_the_part_that_is_recognised(read):
    attempts = read(f"300000\n{'1234,' * 300_000}\n{'0,1,' * 150_000}\n{LOG}").attempts
    assert attempts.groupby("student").size().tolist() == [300_000, 3, 1]


def test_a_number_above_a_header_is_a_title(read):
    assert read("2026\nstudent,skill,correct\n1,2,1\n").layout == "pktjax table"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("7,7,2,", "7,7", "line 2: 2 skills, but line 1 announces 3"),
        ("\n0,\n", "\n0,1\n", "line 6: 2 answers, but line 4 announces 1"),
        ("\n0,\n", "\n", "line 4: the file ends before this student's answers"),
        ("\n1\n", "\n", "line 5: 1 skills, but line 4 announces 2"),
        ("\n1\n", "\nann\n", "line 4: 'ann' is not a number of answers"),
        ("0,1,1", "0,2,1", "line 3, cell 2, column 'correct': '2' is not 0 or 1"),
        ("7,7,2", "7,,2", "line 2, cell 2, column 'skill': an empty cell"),
        (LOG, "0\n", "every student has 0 answers"),
    ],
)
def test_refusals(refusal, old, new, message):
    assert message in refusal(LOG.replace(old, new))


def test_the_real_split_against_plain_python(real_file):
    path = real_file("piech2015/builder_test.csv")
    attempts = read_log(path).attempts
    lines = [line.rstrip(",") for line in path.read_text().splitlines()]
    lengths = attempts.groupby("student", sort=False).size()
    assert lengths.tolist() == list(map(int, lines[::3]))
    assert ",".join(attempts["skill"]) == ",".join(lines[1::3])
    assert ",".join(attempts["correct"].astype(str)) == ",".join(lines[2::3])


def test_nameless_students_on_both_sides_of_a_split_are_refused(write):
    def history(seed):
        answers = ",".join(str(n % seed % 2) for n in range(40))
        return f"40\n{'7,' * 40}\n{answers}\n{LOG}"

    folder = write({"train.csv": history(3) + history(5), "test.csv": history(7)})
    assert len(read_log(folder).splits) == 9  # short histories are alike by chance
    with pytest.raises(InputError, match="1 long histories are in both"):
        read_log(write({"test.csv": history(5)}))


def test_six_lines(cases):
    log = read_log(cases / "six_lines.txt")
    attempts = log.attempts
    assert log.layout == "pyKT's six lines"
    assert attempts["correct"].tolist() == [0, 1, 1, 1, 1, 0, 1]
    assert attempts["student"].tolist() == ["7001"] * 4 + ["7002"] * 3
    assert attempts["problem"].tolist() == ["11", "12", "15", "16", "11", "15", "12"]
    assert attempts["skill"].tolist() == ["3", "3~~4", "4", "4", "3", "4", "3~~4"]
    assert attempts["time"].diff()[1].total_seconds() == 30
    assert "duration" not in attempts


def test_a_title_is_skipped_but_a_faulty_first_student_is_not(read, refusal, cases):
    text = (cases / "six_lines.txt").read_text()
    assert read(f"Exported,2026\n{text}").attempts.equals(read(text).attempts)
    assert "line 4, cell 2" in refusal(f"ann,2\nq,r\na,b\n0,2\nNA\nNA\n{text}")


def test_six_lines_with_absent_lines_and_named_skills(read):
    attempts = read("u_1,2\nNA\nsine_rule,a;b\n1,0\nNA\nNA\n").attempts
    assert attempts["skill"].tolist() == ["sine_rule", "a;b"]
    assert (attempts["moment"].tolist(), "time" in attempts) == ([0, 1], False)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("7002,3", "7001,3", "line 7: student '7001' is listed again"),
        ("900,800,700,650", "900", "line 6: 1 durations, but line 1 announces 4"),
        ("1,0,1\n", "1,-1,1\n", "line 10, cell 2"),
        ("\nNA", "", "ends before this student's durations"),
        ("11,15,12", "11,,12", "line 8, cell 2, column 'problem'"),
    ],
)
def test_six_line_refusals(refusal, cases, old, new, message):
    assert message in refusal((cases / "six_lines.txt").read_text().replace(old, new))


def test_four_lines_merge_skills_and_keep_retries(read, refusal):
    text = "0,77\n5,5,5,5,6,6,6,8\n1,2,1,2,1,1,1,2\n0,0,0,0,0,0,1,1\n1,78\n8\n1\n1\n"
    attempts = read(text).attempts
    assert attempts["student"].tolist() == ["77"] * 6 + ["78"]
    assert attempts["skill"].tolist() == ["1~~2", "1~~2", "1", "1", "1", "2", "1"]
    assert attempts["moment"].tolist() == [0, 1, 2, 3, 4, 5, 0]
    assert "line 6: has 2 values, but the student has 1" in refusal(text.replace("8\n8", "8\n8,9"))


@pytest.mark.parametrize(("name", "size"), [("three", 3), ("four", 4)])
def test_akts_real_files_against_plain_python(real_file, name, size):
    path = real_file(f"akt/{name}_lines_20_students.csv")
    lines = [line.split(",") for line in path.read_text().splitlines()]
    expected = []
    for start in range(0, len(lines), size):
        skills, answers = lines[start + size - 2 : start + size]
        problems = lines[start + 1] if size == 4 else range(len(skills))
        for _, rows in groupby(zip(problems, skills, answers, strict=True), lambda row: row[0]):
            _, tags, outcomes = zip(*rows, strict=True)
            expected.append([lines[start][1], "~~".join(tags), int(outcomes[0])])
    log = read_log(path)
    assert log.layout == f"AKT's {name} lines"
    assert log.attempts[["student", "skill", "correct"]].to_numpy().tolist() == expected
