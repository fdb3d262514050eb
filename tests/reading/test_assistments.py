import io

import pandas as pd
import pytest

from pktjax.reading import NO_SKILL, read_log

HEADER = "order_id,user_id,assistment_id,problem_id,original,correct,skill_id,skill_name"
LOG = f"""\
{HEADER},template_id,hint_count,answer_text
30,u2,8,80,1,1,2,Area,6,0,9
10,u1,7,70,1,0,1.0,Angles,5,2,"90°, or
so"
100,u1,9,90,1,1,NA,,5,0,½
12,u1,7,72,0,0,,,5,1,
11,u1,7,71,0,1,1,Angles,5,0,
11,u1,7,71,0,1,2,Area,5,0,
10,u1,7,70,1,0,2,Area,5,2,
30,u2,8,80,1,1,2,Area,6,0,9
13,u1,6,60,1,1,1,Angles,5,0,é
9,u0,7,71,0,1,,,5,0,
"""
ATTEMPTS = {
    "row": [0, 1, 8, 2],
    "student": ["u2", "u1", "u1", "u1"],
    "assignment": ["all"] * 4,
    "problem": ["80", "70", "60", "90"],
    "skill": ["2", "1~~2", "1", NO_SKILL],
    "correct": [1, 0, 1, 1],
    "moment": [0, 0, 1, 2],
    "order": [30, 10, 13, 100],
    "assistment_id": ["8", "7", "6", "9"],
    "skill_name": ["Area", "Angles~~Area", "Angles", ""],
    "template_id": ["6", "5", "5", "5"],
}
SCAFFOLDS = {
    "row": [9, 4, 3],
    "student": ["u0", "u1", "u1"],
    "assistment_id": ["7"] * 3,
    "problem": ["71", "71", "72"],
    "order": [9, 11, 12],
    "correct": [1, 1, 0],
}


def without(*columns):
    return pd.read_csv(io.StringIO(LOG)).drop(columns=list(columns)).to_csv(index=False)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8", "utf-8-sig", "utf-16"])
def test_reads_with_no_option(read, encoding):
    log = read(LOG.encode(encoding))
    assert (log.layout, log.has_skills, log.simulated) == ("ASSISTments", True, False)
    assert log.attempts.to_dict("list") == ATTEMPTS
    assert log.scaffolds.to_dict("list") == SCAFFOLDS
    assert log.set_aside == {"scaffold": 4, "merged into an earlier row with the same event id": 2}
    assert log.notes == (f"1 attempts have no skill and share {NO_SKILL!r}.",)


def test_a_frame_reads_alike_and_is_left_as_it_is():
    frame = pd.read_csv(io.StringIO(LOG), dtype={"template_id": str})
    before = frame.copy()
    log = read_log(frame)
    assert (log.attempts.to_dict("list"), log.scaffolds.to_dict("list")) == (ATTEMPTS, SCAFFOLDS)
    pd.testing.assert_frame_equal(frame, before)
    again = read_log(log.attempts)
    assert again.scaffolds is None
    assert again.attempts["skill"].tolist() == ATTEMPTS["skill"]


def test_latin_1_names_stay_apart(read):
    data = f"{HEADER}\n1,a,1,1,1,1,1,Thé\n2,a,2,2,1,0,2,Thè\n".encode("latin-1")
    log = read(data, columns={"skill": "skill_name"})
    assert log.attempts["skill"].tolist() == [r"Th\xe9", r"Th\xe8"]
    assert "--encoding latin-1" in log.notes[0]
    log = read(data, columns={"skill": "skill_name"}, encoding="latin-1")
    assert (log.attempts["skill"].tolist(), log.notes) == (["Thé", "Thè"], ())


def test_skill_names_serve_as_skills(read):
    names = ["Area", "Angles~~Area", "Angles", NO_SKILL]
    assert read(LOG, columns={"skill": "skill_name"}).attempts["skill"].tolist() == names
    assert read(without("skill_id")).attempts["skill"].tolist() == names


def test_the_collapsed_form(read):
    attempts = read(f",{HEADER}\n1,5,a,1,1,1,1,1_13,Box\n2,6,a,2,2,1,0,s_1,Mean\n").attempts
    assert attempts["skill"].tolist() == ["1~~13", "s_1"]
    assert "unnamed" not in attempts


def test_an_event_with_some_skill_does_not_get_no_skill(read):
    log = read(f"{HEADER}\n1,a,1,1,1,1,,\n1,a,1,1,1,1,4,Mean\n1,b,1,1,1,0,,\n")
    assert log.attempts["skill"].tolist() == ["4", NO_SKILL]
    assert log.scaffolds.empty
    assert list(log.scaffolds) == list(SCAFFOLDS)
    assert not read(f"{HEADER}\n1,a,1,1,1,1,,\n").has_skills


def test_a_later_file_with_partial_credit(read):
    log = read(
        "problem_log_id,skill,problem_id,user_id,assistment_id,original,correct\n"
        "3,Mean,1,a,1,1,1\n1,Mean,2,a,2,1,0.75\n2,,3,a,2,0,0.5\n4,,4,a,2,0,\n"
    )
    assert log.attempts[["correct", "score"]].to_numpy().tolist() == [[0, 0.75], [1, 1]]
    assert log.scaffolds["correct"].tolist() == [0]
    assert any("partial credit" in note for note in log.notes)
    assert any("scaffolds: 1 rows have no outcome" in note for note in log.notes)


def test_only_rare_contradictions_are_set_aside(read, refusal):
    rows = [f"{order},a,1,1,1,1,1,Mean\n" for order in range(200)]
    contradiction = "0,a,1,1,1,0,2,Area\n"
    log = read("".join([f"{HEADER}\n", *rows, contradiction]))
    assert log.set_aside == {"contradicts an earlier row with the same event id": 1}
    assert log.attempts.loc[0, ["skill", "correct"]].tolist() == ["1", 1]
    assert "contradicts line 2" in refusal("".join([f"{HEADER}\n", *rows[:9], contradiction]))


def test_assistment_id_is_optional(read):
    log = read(without("assistment_id"))
    assert "assistment_id" not in [*log.attempts, *log.scaffolds]
    assert log.scaffolds["order"].tolist() == SCAFFOLDS["order"]


def test_a_column_map_reads_a_table_with_no_original_as_plain(read):
    columns = {"student": "user_id", "skill": "skill_id", "problem": "problem_id"}
    assert read(without("original"), columns=columns).layout == "pktjax table"
    renamed = read(LOG.replace("user_id", "pupil"), columns={"student": "pupil"})
    assert renamed.attempts.to_dict("list") == ATTEMPTS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (without("correct", "problem_id"), "no 'problem_id' or 'correct' column"),
        (without("skill_id", "skill_name"), "no 'skill_id' column"),
        # Lines are counted through the line break in answer_text, which is not read.
        (LOG.replace("13,u1,6,60,1,1", "13,u1,6,60,2,1"), "line 11, column 'original': '2'"),
        (LOG.replace("13,u1,6,60,1,1", "13,u1,6,60,,1"), "line 11, column 'original': an empty"),
        (LOG.replace("13,u1,6,60,1,1", "13,u1,6,60,1,2"), "line 11, column 'correct': '2'"),
        (LOG.replace("12,u1", "x,u1"), "line 6, column 'order_id': 'x'"),
        (LOG.replace('so"', "so"), "a double quote is never closed"),
        (f"{HEADER}\n1,a,1,1,0,1,,\n", "every row is set aside (scaffold: 1)"),
        (f"{HEADER}\n", "there are no data rows"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_refusals(refusal, content, message):
    assert message in refusal(content)


@pytest.mark.parametrize("name", ["raw_15_students.csv", "skill_builder_rebuilt.csv.gz"])
def test_real_files_against_pandas(real_file, name):
    path = real_file(f"assistments/{name}")
    log, rows = read_log(path), pd.read_csv(path)
    assert log.rows_read == len(rows)
    assert log.set_aside["scaffold"] == rows["original"].eq(0).sum()
    columns = {"user_id": "student", "order_id": "order", "problem_id": "problem"}
    rows = rows.rename(columns=columns).reset_index(names="row")
    shared = ["row", "student", "order", "problem", "assistment_id", "correct"]
    for original, found in [(1, log.attempts), (0, log.scaffolds)]:
        expected = rows[rows["original"] == original].drop_duplicates("order")[shared]
        assert (found[shared].astype(int).sort_values("row").to_numpy() == expected).all(axis=None)
        assert found.groupby("student")["order"].diff().dropna().gt(0).all()
    tagged = rows[rows["original"] == 1].fillna({"skill_id": -1}).astype({"skill_id": int})
    skills = log.attempts.set_index("order")["skill"].replace(NO_SKILL, "-1").str.split("~~")
    expected = tagged[["order", "skill_id"]].drop_duplicates().itertuples(index=False, name=None)
    assert sorted(skills.explode().astype(int).items()) == sorted(expected)


def test_2012_is_sorted_by_start_time(cases, read):
    header, *rows = (cases / "assistments2012.csv").read_text().splitlines()
    attempts = read_log(cases / "assistments2012.csv").attempts
    assert attempts[["row", "correct"]].to_dict("list") == {"row": [0, 1, 2], "correct": [0, 1, 0]}
    assert attempts["skill"].tolist() == ["7", "7", NO_SKILL]
    rows = [row if row.endswith('"--- ') else f"{row},1,0.5" for row in rows]
    whole = read("\n".join([f"{header},problemlogid,Average_confidence(BORED)", *rows])).attempts
    assert whole.drop(columns="problemlogid").equals(attempts)


def test_2015_is_sorted_by_log_id(cases):
    log = read_log(cases / "assistments2015.csv")
    first = log.attempts[:5]
    assert (log.has_skills, len(log.attempts), log.scaffolds) == (True, 20, None)
    assert first["row"].tolist() == [4, 3, 2, 1, 0]
    assert first["skill"].tolist() == ["7014", "7015", "7014", "7015", "7014"]
    assert first["correct"].tolist() == [0, 0, 1, 1, 0]


def test_2017_keeps_every_action(cases):
    attempts = read_log(cases / "assistments2017.csv").attempts
    assert attempts["correct"].tolist() == [0, 1, 1, 1]
    assert attempts["skill"].tolist() == ["area", "area", NO_SKILL, "area"]
    assert attempts["time"].diff()[1].total_seconds() == 40
    assert {"hint", "attemptCount", "timeTaken", "endTime"}.isdisjoint(attempts)


def test_an_empty_skill_id_column_gives_way_to_the_names(read):
    assert read(f"{HEADER}\n1,a,1,1,1,1,,Mean\n").attempts["skill"].tolist() == ["Mean"]
