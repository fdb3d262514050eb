"""Tables with other names, other headers or another shape than a row for each answer."""

import shutil
import zipfile

import pandas as pd
import pytest

from pktjax.errors import InputError
from pktjax.reading import read_log
from tests.pages import ROOT, blocks


@pytest.mark.parametrize("problem", ["problem_id", "ItemID"])
@pytest.mark.parametrize("skill", ["skill_id", "skill_name"])
def test_the_usual_names_need_no_map(read, problem, skill):
    attempts = read(f"order_id,user_id,{problem},{skill},correct\n2,u,p,a,1\n1,u,q,b,0\n").attempts
    columns = ["student", "problem", "skill", "correct"]
    assert attempts[columns].to_numpy().tolist() == [["u", "q", "b", 0], ["u", "p", "a", 1]]


def test_a_map_and_pktjaxs_own_names_come_before_the_usual_ones(read):
    text = "student,user_id,item_id,skill_id,correct\ns,u,p,k,1\n"
    assert read(text).attempts.loc[0, ["student", "user_id"]].tolist() == ["s", "u"]
    assert not read(text, columns={"problem": "skill_id"}).has_skills


def test_a_line_break_in_the_header(cases, read, refusal):
    assert read_log(cases / "header_break.csv").attempts["correct"].tolist() == [1, 0, 0]
    text = 'My 5" quiz\n"A\r\n""b""",student,problem,correct\n5,u,p,1\n5,u,q,0\n'
    assert read(text).attempts["correct"].tolist() == [1, 0]
    assert "line 5, column 'correct'" in refusal(text.replace("q,0", "q,7"))


def test_data_above_the_header_is_no_title(refusal, tmp_path):
    rows = [["ann", "p", 1], ["student", "problem", "correct"], ["zoe", "p", 0]]
    sorted_with_header = pd.DataFrame(rows)
    message = refusal(sorted_with_header.to_csv(index=False, header=False))
    assert "line 1: looks like a row of data" in message
    sorted_with_header.to_excel(tmp_path / "log.xlsx", index=False, header=False)
    with pytest.raises(InputError, match="row 1: looks like a row of data"):
        read_log(tmp_path / "log.xlsx")


def test_a_zip_with_one_name_twice(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("log.csv", "student,problem,correct\na,p,1\n")
        with pytest.warns(UserWarning, match="Duplicate"):
            archive.writestr("log.csv", "student,problem,correct\nb,p,1\n")
    with pytest.raises(InputError, match="two files named"):
        read_log(tmp_path / "a.zip")


@pytest.mark.parametrize("columns", [{}, {"student": "Email address", "score": "Grade/3.00"}])
def test_a_column_for_each_question_is_refused(cases, columns):
    with pytest.raises(InputError, match=r"each row must be one answer.*#a-column-for-each"):
        read_log(cases / "wide.csv", columns=columns)


def test_several_tables_are_refused(cases):
    with pytest.raises(InputError, match=r"must be joined.*#several-tables"):
        read_log(cases / "several_tables")


@pytest.mark.parametrize(
    ("heading", "correct", "moment"),
    [
        ("A column for each question", [1, 0, 1, 1, 1], [0, 0, 1, 1, 0]),
        ("Several tables", [1, 0, 0], [0, 1, 0]),
    ],
)
def test_the_manuals_recipes(cases, tmp_path, monkeypatch, heading, correct, moment):
    monkeypatch.chdir(shutil.copytree(cases, tmp_path / "cases"))
    section = (ROOT / "docs/layouts.md").read_text().split(f"### {heading}\n")[1]
    exec(blocks(section)[0][1], names := {})
    attempts = names["log"].attempts
    assert (attempts["correct"].tolist(), attempts["moment"].tolist()) == (correct, moment)
