"""A table as people save it gives the clean table's attempts, or a message that says why not."""

import bz2
import gzip
import io
import lzma
import subprocess
import sys
from datetime import date

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from pktjax.errors import InputError
from pktjax.reading import read_log
from pktjax.reading.source import read_columns
from tests.reading.saving import archive, workbook

CLEAN = """\
student,problem,time,score
007,p1,2026-02-24 09:04:00,1
7,p1,2026-02-25 14:30:00,0.5
007,p2,2026-02-24 09:00:00,0
NA,Zoë,2026-02-25 14:30:00,1
"""
EXPECTED = {
    "row": [2, 0, 1, 3],
    "student": ["007", "007", "7", "NA"],
    "assignment": ["all"] * 4,
    "problem": ["p2", "p1", "p1", "Zoë"],
    "skill": ["p2", "p1", "p1", "Zoë"],
    "correct": [0, 1, 0, 1],
    "moment": [0, 1, 0, 0],
    "time": [pd.Timestamp(f"2026-02-{t}Z") for t in ("24 09:00", "24 09:04", *["25 14:30"] * 2)],
    "score": [0, 1, 0.5, 1],
}
FRAME = pd.read_csv(
    io.StringIO(CLEAN), dtype={"student": str}, keep_default_na=False, parse_dates=["time"]
)


SAVED = {
    "clean.csv": CLEAN,
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "semicolons.csv": CLEAN.replace(",", ";").replace("0.5", "0,5"),
    "title.csv": "Scores, by student\n\n" + CLEAN,
    "capitals.csv": CLEAN.replace("student,problem,time", " Student,PROBLEM ,Timestamp"),
    "spaces.csv": CLEAN.replace(",", " , "),
    "spaced-quotes.csv": CLEAN.replace(",", ", ").replace("p1", '"p1"'),
    "empty-rows.csv": CLEAN.replace("\n7,", "\n\n,,,\n  \n7,") + "\n\n",
    "empty-column.csv": CLEAN.replace("\n", ",\n"),
    "crlf.csv": CLEAN.replace("\n", "\r\n").rstrip(),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf-16.txt": CLEAN.encode("utf-16"),
    "decomposed.csv": CLEAN.replace("ë", "e\u0308"),
    "percent.csv": CLEAN.replace("0.5", "50%"),
    "log.csv.gz": gzip.compress(CLEAN.encode()),
    "log.csv.bz2": bz2.compress(CLEAN.encode()),
    "log.csv.xz": lzma.compress(CLEAN.encode()),
    "log.csv.zst": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "log.zip": archive({"export/log.csv": CLEAN}),
    "log.parquet": FRAME.to_parquet(),
    "indexed.parquet": FRAME.set_index("student").to_parquet(),
    "log.xlsx": workbook(about=pd.DataFrame({"note": ["hello"]}), log=FRAME),
}


@pytest.mark.parametrize("name", SAVED)
def test_saved_another_way(read, name):
    log = read(SAVED[name], name)
    assert log.attempts.to_dict("list") == EXPECTED
    assert log.attempts[["row", "correct", "moment"]].dtypes.tolist() == ["int64", "int8", "int64"]
    assert (log.rows_read, log.has_skills, log.flaws) == (4, False, ())


def test_a_workbook_as_people_fill_it_in(read):
    book = openpyxl.Workbook()
    for row in [
        ["Week 3"],
        ["Student", "Problem", "Skill", "Time", "Score", "Code"],
        [1001, 1, "loops", date(2026, 2, 24), 0.5, ' a = "b"_x000D_\n'],
        [None, 2, None, "25.02.2026 09:00", "1,0", 7],
    ]:
        book.active.append(row)
    for cells in ("A1:F1", "A3:A4", "C3:C4"):
        book.active.merge_cells(cells)
    book.save(buffer := io.BytesIO())
    clean = """student,problem,skill,time,score,code
1001,1,loops,2026-02-24,0.5," a = ""b""\r\n"
1001,2,loops,2026-02-25 09:00,1,7
"""
    pd.testing.assert_frame_equal(read(buffer.getvalue(), "a.xlsx").attempts, read(clean).attempts)


def test_a_side_table_spells_names_as_the_log_does(write):
    folder = write({"splits.csv": "Splits\nStudent;Split\n Zoe\u0308 ;test\n".encode("utf-16")})
    table, _ = read_columns(folder / "splits.csv", ["student", "split"], ["assignment"])
    assert table.to_dict("list") == {"student": ["Zoë"], "split": ["test"]}


def test_a_dataframe_is_read_and_left_alone():
    frame = FRAME.astype({"problem": "category"}).set_axis([9, 9, 4, 1])
    before = frame.copy(deep=True)
    log = read_log(frame)
    assert log.attempts.to_dict("list") == EXPECTED
    pd.testing.assert_frame_equal(frame, before)
    assert log.inputs == read_log(before).inputs != read_log(frame.assign(score=1)).inputs


def test_a_missing_time_in_a_dataframe_names_its_row():
    times = pd.Series(["2026-02-24", pd.NaT, None, None], dtype=object)
    with pytest.raises(InputError, match=r"the DataFrame, row 1 .*column 'time': an empty cell"):
        read_log(FRAME.assign(time=times))


def test_typed_columns():
    frame = pd.DataFrame(
        {
            "student": [7.0, 7.0, 8.0],
            "skill": [1, "1", "a"],
            "correct": pd.array([True, None, False], dtype="boolean"),
            "code": [None, "x", b"y"],
            "marks": [[1], [2], [3]],
        }
    )
    log = read_log(frame)
    assert log.attempts[["student", "problem", "correct", "code", "marks"]].to_numpy().tolist() == [
        ["7", "1", 1, "", [1]],
        ["8", "a", 0, "y", [3]],
    ]
    assert (log.set_aside, log.has_skills) == ({"no outcome": 1}, True)


def test_code_is_kept_as_it_is(read):
    code = ['  printf("a;b;c\\n");\r\n\n\tx, y;\n', "", "NA", "x" * 2_000_000]
    frame = pd.DataFrame({"student": "s", "problem": "p", "correct": 1, "code": code})
    log = read(frame.assign(language="C").to_csv(index=False))
    assert log.attempts["code"].tolist() == code
    assert set(log.attempts["language"]) == {"c"}
    assert set(read_log(log.attempts, language="Java").attempts["language"]) == {"java"}


def test_column_map_and_extra_columns(read):
    text = "Export\nUserID,Item,OK,Sent,time,row\nu,p,yes,2,30,a\nu,q,no,1,45,b\n"
    columns = {"student": "userid", "problem": "Item", "correct": "OK", "time": "Sent"}
    attempts = read(text, columns=columns, time_unit="s").attempts
    assert attempts[
        ["row", "problem", "correct", "input_time", "input_row"]
    ].to_numpy().tolist() == [
        [1, "q", 0, "45", "b"],
        [0, "p", 1, "30", "a"],
    ]


def test_a_decimal_comma_in_a_column_name(read):
    text = "Name;Frage;Bewertung/10,00\ns;p;7,50\n"
    columns = {"student": "Name", "problem": "Frage", "score": "Bewertung/10,00"}
    assert read(text, columns=columns, full_mark=10).attempts["score"].tolist() == [0.75]


@pytest.mark.parametrize("kind", [object, pd.ArrowDtype(pa.list_(pa.string()))])
def test_a_list_of_skills_is_not_taken_for_a_name(kind):
    with pytest.raises(InputError, match="is a list"):
        read_log(FRAME.assign(skill=pd.Series([["a", "b"]] * 4, dtype=kind)))


def test_encoding(read, refusal):
    assert "line 5" in (message := refusal(CLEAN.encode("cp1252")))
    assert "--encoding" in message
    assert read(CLEAN.encode("cp1252"), encoding="cp1252").attempts.to_dict("list") == EXPECTED


HEAD = "student,problem,correct,code\n"
# 01/02, 02/02, 03/02 and 13/02, once opened where months come first.
HALF_CONVERTED = [*pd.to_datetime(["2026-01-02", "2026-02-02", "2026-03-02"]), "13/02/2026"]
REFUSED = [
    ("", {}, "log.csv: the file is empty"),
    (HEAD, {}, "no data rows"),
    (HEAD + "s,p,,x\n", {}, "every row is set aside (no outcome: 1)"),
    ("just some words\n", {}, "is not column names"),
    (b"\x00\x01\xff\xfe\x80", {}, "--encoding"),
    ("user,problem,correct\nu,p,1\n", {}, "--column student=NAME"),
    ("student,correct\nu,1\n", {}, "no 'problem' or 'skill' column"),
    ("student,skill\nu,k\n", {}, "no 'correct' or 'score' column"),
    ("student,skill,correct,correct\nu,k,1,0\n", {}, "2 columns are named 'correct'"),
    (CLEAN, {"columns": {"student": "Who"}}, "no 'Who' column"),
    (CLEAN, {"columns": {"UserID": "student"}}, "pktjax has no column 'UserID'"),
    (CLEAN, {"full_mark": 0}, "--full-mark"),
    (CLEAN, {"encoding": "klingon"}, "--encoding klingon"),
    (CLEAN, {"order": "random"}, "'time' or 'file'"),
    ("Title\n" + HEAD + 's,p,1,"a\nb"\n\n \ns,p,2,c\n', {}, "line 7, column 'correct': '2'"),
    (HEAD + 's,p,1,"a\nb"\ns,p,1,f(a,b)\n', {}, "line 4: 5 cells where the header has 4"),
    (HEAD + "s,p,1,a\ns,p\n", {}, "line 3: 2 cells"),
    (HEAD + 's,p,1,a\ns,p,1,"b\ns,p,0,c\n', {}, "line 3: a double quote is never closed"),
    (HEAD + 's,"p,1,a\ns,p",0,b\n', {}, "line 2, column 'problem'"),
    (HEAD + ",p,1,a\n", {}, "line 2, column 'student'"),
    (HEAD + "1.23457E+15,p,1,a\n", {}, "a long id that was rounded"),
    ("Marks\nWho,What,Mark\nu,p,1\n", {}, "among 'Who', 'What', 'Mark'. Give the file's own"),
    ("Who,What,Mark\nu,p,1\n", {}, "--column problem=NAME --column correct=NAME"),
    (CLEAN, {"name": "log.tar.gz"}, "Unpack it"),
    (HEAD + "s,,1,a\n", {}, "line 2, column 'problem'"),
    (gzip.compress(CLEAN.encode())[:-12], {"name": "log.csv.gz"}, "not a readable .gz file"),
    (CLEAN, {"name": "log.csv.zst"}, "not a readable .zst file"),
    (archive({"log.csv": CLEAN})[:-30], {"name": "log.zip"}, "not a readable zip"),
    (archive({"notes.md": "x"}), {"name": "log.zip"}, "found no MainTable.csv"),
    (CLEAN, {"name": "log.parquet"}, "not a readable Parquet"),
    (CLEAN, {"name": "log.xlsx"}, "not a readable workbook"),
    (workbook(a=FRAME, b=FRAME), {"name": "log.xlsx"}, "the sheets 'a', 'b' each hold a log"),
    (workbook(a=FRAME, b=FRAME.assign(order=1)), {"name": "log.xlsx"}, "each hold a log"),
    (workbook(a=FRAME.assign(student=1234567890123456)), {"name": "log.xlsx"}, "was rounded"),
    (workbook(a=FRAME.assign(score="#DIV/0!")), {"name": "log.xlsx"}, "'#DIV/0!' is not a number"),
    (workbook(a=FRAME.assign(time=HALF_CONVERTED)), {"name": "log.xlsx"}, "may have swapped"),
    (workbook(a=FRAME.assign(score=2)), {"name": "log.xlsx"}, "sheet 'a', row 4, column 'score'"),
]


@pytest.mark.parametrize(("content", "options", "message"), REFUSED, ids=[r[2] for r in REFUSED])
def test_refusals(refusal, content, options, message):
    assert message in refusal(content, **options)


@pytest.mark.parametrize("source", ["no/such/file.csv", "", None, pd.DataFrame()])
def test_nothing_to_read(source):
    with pytest.raises(InputError):
        read_log(source)


def test_reading_imports_nothing_heavy():
    heavy = "{'jax', 'dulwich', 'rich', 'typer'}"
    script = f"import sys, pktjax.reading; sys.exit(bool({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
