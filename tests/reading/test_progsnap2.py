import hashlib
import shutil
import zipfile

import javalang
import pandas as pd
import pytest
from dulwich.objects import Blob, Commit, Tree
from dulwich.repo import Repo

from pktjax.errors import InputError
from pktjax.reading import limits, read_log
from pktjax.simulation import simulate_course

# Grouped by problem and not by time, as CodeWorkout is. Rows 2 and 5 share a second.
MAIN = """\
Order,SubjectID,ToolInstances,ServerTimestamp,ServerTimezone,AssignmentID,ProblemID,CodeStateID,EventType,Score,EventID,ParentEventID
1,ann,Java 8; CodeWorkout,2019-02-24T05:13:03,UTC,439.0,1,c1,Run.Program,0.5,1-1,
2,ann,Java 8; CodeWorkout,2019-02-24T05:13:03,UTC,439.0,1,c1,Compile,,2-1,1-1
3,ann,Java 8; CodeWorkout,2019-02-24T05:20:00,0,439.0,1,c2,Run.Program,1.0,1-2,
4,ann,Java 8; CodeWorkout,2019-02-24T05:00:00,0,439,3,c3,Run.Program,0.0,1-3,
5,ann,Java 8; CodeWorkout,2019-02-24T05:00:00,0,439,3,c3,Compile.Error,,3-3,1-3
6,ann,Java 8; CodeWorkout,2019-02-24T05:20:00,UTC,439,3,c1,Run.Program,1.0,1-4,
8,bob,Java 8; CodeWorkout,2019-02-25T09:00:00,UTC,487,5,c2,Run.Program,1.0,1-6,
7,bob,Java 8; CodeWorkout,2019-02-25T09:00:00,UTC,487,5,c3,Run.Program,0.0,1-5,
"""
CODE = {"c1": 'int f() {\r\n  return "a,b";\r\n}\n', "c2": " int g() {}", "c3": "NA"}
STATES = pd.DataFrame({"CodeStateID": list(CODE), "Code": list(CODE.values())}).to_csv(index=False)
METADATA = (
    "Property,Value\nVersion,6\nEventOrderScope,Restricted\n"
    "EventOrderScopeColumns,SubjectID;AssignmentID;ProblemID\n"
)
DATA_SET = {
    "MainTable.csv": MAIN,
    "DatasetMetadata.csv": METADATA,
    "CodeStates/CodeStates.csv": STATES,
}
EXPECTED = {
    "row": [3, 0, 2, 5, 7, 6],
    "student": ["ann"] * 4 + ["bob"] * 2,
    "assignment": ["439"] * 4 + ["487"] * 2,
    "problem": ["3", "1", "1", "3", "5", "5"],
    "correct": [0, 0, 1, 1, 0, 1],
    "moment": [0, 1, 2, 2, 0, 1],
    "score": [0, 0.5, 1, 1, 0, 1],
    "code": [CODE[state] for state in ("c3", "c1", "c2", "c1", "c3", "c2")],
    "language": ["java"] * 6,
    "compile_error": ["1", "0", "0", "0", "0", "0"],
}


def assert_is_the_course(log):
    assert log.attempts[list(EXPECTED)].to_dict("list") == EXPECTED
    assert log.set_aside == {"Compile event": 1, "Compile.Error event": 1}
    assert (log.layout, log.rows_read, log.has_skills) == ("ProgSnap2", 8, False)


def zipped(folder):
    return shutil.make_archive(str(folder), "zip", folder.parent, folder.name)


def main_table(folder):
    return next(folder.rglob("MainTable.csv"))


@pytest.mark.parametrize(
    ("given", "states"),
    [
        (str, "CodeStates/CodeStates.csv"),
        (zipped, "LinkTables/CodeStates.csv"),
        (main_table, "Data/CodeStates/CodeStates.csv"),
        (zipped, "Data/LinkTables/codestates.csv"),
        (str, "codestate.csv"),
    ],
)
def test_code_table(write, given, states):
    folder = write({"MainTable.csv": MAIN, "DatasetMetadata.csv": METADATA, states: STATES})
    assert_is_the_course(read_log(given(folder)))


def test_everything_under_a_data_folder(write):
    assert_is_the_course(read_log(write({f"All/Data/{k}": v for k, v in DATA_SET.items()})))


@pytest.mark.parametrize("given", [str, zipped])
def test_code_directories(write, given):
    # The state "s/1" has another state inside it, whose later code must stay out.
    ids = {"c1": "s/1", "c2": "s/1/next", "c3": "3"}
    main = MAIN.replace("Java 8; ", "")
    files = {"DatasetMetadata.csv": METADATA}
    for old, new in ids.items():
        main = main.replace(f",{old},", f",{new},")
        files[f"CodeStates/{new}/Main.java"] = CODE[old]
        files[f"CodeStates/{new}/Main.class"] = b"\xca\xfe"
    assert_is_the_course(read_log(given(write({"MainTable.csv": main, **files}))))


def git_data_set(write, *, packed, code=CODE):
    folder = write({"DatasetMetadata.csv": METADATA})
    main = MAIN
    with Repo.init_bare(folder / "CodeStates", mkdir=True) as repo:
        for state, text in code.items():
            blob, inner, tree, commit = Blob.from_string(text.encode()), Tree(), Tree(), Commit()
            inner.add(b"Main.java", 0o100644, blob.id)
            tree.add(b"src", 0o040000, inner.id)
            commit.tree, commit.message = tree.id, b"submit"
            commit.author = commit.committer = b"a <a@example.org>"
            commit.author_time = commit.commit_time = 0
            commit.author_timezone = commit.commit_timezone = 0
            for each in (blob, inner, tree, commit):
                repo.object_store.add_object(each)
            main = main.replace(f",{state},", f",{commit.id.decode()},")
        if packed:
            repo.object_store.pack_loose_objects()
    return write({"MainTable.csv": main})


@pytest.mark.parametrize("given", [str, zipped])
@pytest.mark.parametrize("packed", [False, True])
def test_code_in_git(write, given, packed):
    assert_is_the_course(read_log(given(git_data_set(write, packed=packed))))


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("keep", [0, 40])
def test_damaged_git_objects_are_refused(write, packed, keep):
    folder = git_data_set(write, packed=packed)
    for path in (folder / "CodeStates/objects").glob("*/*"):
        content = path.read_bytes()[:keep]
        path.unlink()
        path.write_bytes(content)
    with pytest.raises(InputError, match="damaged Git repository"):
        read_log(folder)


def test_git_alternates_are_not_followed(write, tmp_path):
    folder = git_data_set(write, packed=False)
    shutil.move(folder / "CodeStates/objects", tmp_path / "elsewhere")
    write({"CodeStates/objects/info/alternates": f"{tmp_path / 'elsewhere'}\n"})
    assert set(read_log(folder).attempts["code"]) == {""}


def one_submission(state):
    return f"EventType,SubjectID,ProblemID,CodeStateID,Score\nSubmit,s,p,{state},1\n"


@pytest.mark.parametrize(
    ("state", "code"),
    [("ok", "inside"), ("../../other", ""), ("{root}/other", ""), (".", ""), ("", "")],
)
def test_an_id_cannot_leave_the_data_set(write, tmp_path, state, code):
    write({"a.py": "outside"}, folder="other")
    main = one_submission(state.format(root=tmp_path))
    log = read_log(write({"MainTable.csv": main, "CodeStates/ok/a.py": "inside"}))
    assert log.attempts["code"].tolist() == [code]
    assert any("is missing" in note for note in log.notes) == (code == "")


@pytest.mark.parametrize(
    "link", ["CodeStates/ok/a.py", "CodeStates/ok", "CodeStates", "CodeStates.csv"]
)
@pytest.mark.parametrize("given", [str, main_table])
def test_a_link_cannot_leave_the_data_set(write, link, given):
    code = {"CodeStates/ok/a.py": "x", "CodeStates.csv": "CodeStateID,Code\nok,x\n"}
    folder = write({"MainTable.csv": one_submission("ok")})
    (folder / link).parent.mkdir(parents=True, exist_ok=True)
    (folder / link).symlink_to(write(code, folder="other") / link)
    with pytest.raises(InputError, match=f"{link}: is a link that leads out"):
        read_log(given(folder))


def test_a_link_may_stay_inside_or_be_the_path_that_was_given(write):
    outside = write({"MainTable.csv": one_submission("ok")}, folder="other")
    folder = write({"CodeStates/first/a.py": "x", "CodeStates/ok/notes": ""})
    (folder / "CodeStates/ok/a.py").symlink_to("../first/a.py")
    (folder / "MainTable.csv").symlink_to(outside / "MainTable.csv")
    assert read_log(folder / "MainTable.csv").attempts["code"].tolist() == ["x"]


@pytest.mark.parametrize("packed", [False, True])
def test_a_large_submission_in_git_is_refused(write, monkeypatch, packed):
    folder = git_data_set(write, packed=packed, code=CODE | {"c1": "x" * 1001})
    monkeypatch.setattr(limits, "SUBMISSION_BYTES", 1000)
    with pytest.raises(InputError, match=r"CodeStates.*(limit|exceeds)"):
        read_log(folder)


def test_a_zip_is_never_unpacked(tmp_path):
    (tmp_path / "in").mkdir()
    with zipfile.ZipFile(tmp_path / "in/set.zip", "w") as archive:
        archive.writestr("MainTable.csv", one_submission("ok"))
        archive.writestr("CodeStates\\ok\\a.py", "inside")
        archive.writestr("../escaped.py", "x")
        archive.writestr("__MACOSX/._MainTable.csv", "x")
    attempts = read_log(tmp_path / "in/set.zip").attempts
    assert attempts[["code", "language"]].to_numpy().tolist() == [["inside", "python"]]
    assert [path.name for path in tmp_path.rglob("*.*")] == ["set.zip"]


def test_several_files_are_joined_and_odd_bytes_counted(write):
    files = {"CodeStates/1/b.c": b"// ol\xe1", "CodeStates/1/a.h": "int f();"}
    folder = write({"MainTable.csv": one_submission("1"), **files})
    log = read_log(folder)
    assert log.attempts["code"].tolist() == ["int f();\n// ol\ufffd"]
    assert any("--encoding" in note for note in log.notes)
    assert read_log(folder, encoding="cp1252").attempts["code"].tolist() == ["int f();\n// olá"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_code_files_with_a_byte_order_mark(write, encoding):
    files = {"MainTable.csv": one_submission("1"), "CodeStates/1/a.c": "// olá".encode(encoding)}
    assert read_log(write(files)).attempts["code"].tolist() == ["// olá"]


def test_with_no_time_an_order_that_contradicts_the_file_needs_a_choice(read, refusal):
    main = "EventType,SubjectID,Order,Score\nSubmit,s,2,1\nSubmit,t,1,1\n"
    assert read(main).attempts["row"].tolist() == [0, 1]
    main = main.replace(",t,", ",s,")
    assert "--column order=Order or --file-order" in refusal(main)
    assert read(main, columns={"order": "Order"}).attempts["row"].tolist() == [1, 0]
    assert read(main, order="file").attempts["row"].tolist() == [0, 1]


def test_a_state_listed_twice(write):
    files = {"MainTable.csv": one_submission("1")}
    sections = "CodeStateID,CodeStateSection,Code\n1,b,two\n1,a,one\n1,a,one\n"
    log = read_log(write({**files, "CodeStates.csv": sections}))
    assert log.attempts["code"].tolist() == ["one\ntwo"]
    with pytest.raises(InputError, match=r"line 3.*different code"):
        read_log(write({**files, "CodeStates.csv": "CodeStateID,Code\n1,one\n1,two\n"}))


@pytest.mark.parametrize(
    ("metadata", "options", "moments"),
    [
        (METADATA, {}, [0, 1, 2, 2, 0, 1]),
        ("Property,Value\nEventOrderScope,Global\n", {}, [0, 1, 2, 3, 0, 1]),
        (METADATA.replace(";AssignmentID;ProblemID", ""), {}, [0, 1, 2, 3, 0, 1]),
        ("Property,Value\nEventOrderScope,None\n", {}, [0, 1, 2, 2, 0, 0]),
        (METADATA.replace("ProblemID", "SessionID"), {}, [0, 1, 2, 2, 0, 0]),
        ("Property,Value\n", {"columns": {"order": "Order"}}, [0, 1, 2, 3, 0, 1]),
    ],
)
def test_order_counts_only_within_its_scope(write, metadata, options, moments):
    attempts = read_log(write({**DATA_SET, "DatasetMetadata.csv": metadata}), **options).attempts
    assert attempts["moment"].tolist() == moments
    again = read_log(attempts).attempts
    pd.testing.assert_frame_equal(again.drop(columns="row"), attempts.drop(columns="row"))


def test_local_times_use_the_timezone_column(read):
    log = read(
        "EventType,SubjectID,ProblemID,Score,ClientTimestamp,ClientTimezone\n"
        "Submit,s,p,1,2019-11-03T01:10:00,-0500\n"
        "Submit,s,p,0,2019-11-03T01:50:00,-400\n"
    )
    assert log.attempts["row"].tolist() == [1, 0]
    assert log.attempts["time"].dt.strftime("%H:%M").tolist() == ["05:50", "06:10"]


EVENTS = """\
EventType,EventID,ParentEventID,ExecutionID,SubjectID,ProblemID,Score,ExecutionResult
Submit,1,,,s,p,{half},
Run.Program,2,1,,s,p,{half},
Run.Test,3,2,,s,p,,Success
Run.Test,4,1,,s,p,,Timeout
Submit,5,,x,s,p,{full},
Run.Test,6,,x,s,p,1,
Run.Test,7,99,,s,p,0,
Run.Program,8,,,s,q,{full},
Run.Test,9,8,,s,q,,Success
Submit,10,,,s,p,,
"""


@pytest.mark.parametrize("scores", [{"half": "0.5", "full": "1"}, {"half": "", "full": ""}])
def test_a_submission_is_one_attempt_with_its_tests(read, scores):
    log = read(EVENTS.format(**scores))
    assert log.attempts[["row", "correct", "score", "tests"]].to_numpy().tolist() == [
        [0, 0, 0.5, "Success;Timeout"],
        [4, 1, 1.0, "Success"],
        [7, 1, 1.0, "Success"],
    ]
    assert log.set_aside == {"Run.Program event": 1, "Run.Test event": 5, "no outcome": 1}


# Ann submits the same code twice, and then other code. Bob's event has the id of her first.
SUBMISSIONS = """\
SubjectID,ProblemID,ServerTimestamp,CodeStateID,EventType,EventID,ParentEventID,Compile.Result,Score
ann,p,2024-01-01T09:00:00,a,Run.Program,e1,,,0
ann,p,2024-01-01T09:01:00,a,Run.Program,e2,,,0
ann,p,2024-01-01T09:02:00,b,Run.Program,e3,,,0
bob,p,2024-01-01T09:01:00,a,Run.Program,e1,,,0
"""


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        (["ann,p,,a,Compile,c,e2,Success,"], "0000"),
        (["ann,p,,a,Compile,c,e2,Error,"], "0100"),
        (["bob,p,,,Compile.Error,d,e1,,"], "0001"),
        (["ann,p,,b,Compile,c,e3,,", "ann,p,,b,Compile.Error,d,c,,"], "0010"),
        (["ann,p,,a,Compile,c,e1,Warning,", "ann,p,,a,Compile.Warning,d,c,,"], "0000"),
        # With no parent, by code state and time: neither the earlier attempt nor Bob's gets it.
        (["ann,p,2024-01-01T09:01:00,a,Compile.Error,d,,,"], "0100"),
        (["ann,p,2024-01-01T09:05:00,a,Compile.Error,d,,,"], "0000"),
        (["ann,q,2024-01-01T09:01:00,a,Compile.Error,d,,,"], "0000"),
        # A later compilation reuses the first one's id.
        (
            ["ann,p,,a,Compile,c,e1,,", "ann,p,,b,Compile,c,e3,,", "ann,p,,b,Compile.Error,d,c,,"],
            "0000",
        ),
        # An attempt is listed twice.
        (
            ["ann,p,2024-01-01T09:02:00,b,Run.Program,e3,,,0", "ann,p,,b,Compile.Error,d,e3,,"],
            "0010",
        ),
    ],
)
def test_a_compile_error_belongs_to_its_own_attempt(read, events, expected):
    attempts = read(SUBMISSIONS + "\n".join(events)).attempts
    assert "".join(attempts["compile_error"]) == expected


def test_with_no_compilations_there_is_no_compile_error_column(read):
    assert "compile_error" not in read(SUBMISSIONS).attempts


def test_the_simulated_course_has_compile_errors_where_its_code_does_not_parse(tmp_path):
    attempts = read_log(simulate_course(tmp_path, students=10, assignments=1)).attempts

    def parses(code):
        try:
            javalang.parse.parse(f"class Wrapper {{ {code} }}")
        except (javalang.parser.JavaSyntaxError, javalang.tokenizer.LexerError):
            return False
        return True

    assert attempts["compile_error"].eq("0").tolist() == [*map(parses, attempts["code"])]
    assert attempts["compile_error"].nunique() == 2


def test_early_variant(write):
    main = (
        "EventType,EventID,Order,SubjectID,ToolInstances,CodeStateID,ServerTimestamp,ProblemID,"
        "Correct\nSubmit,1,1,s,ITAP; Python,1,2/24/2016 9:05,p,FALSE\n"
        "X-HintRequest,2,2,s,ITAP; Python,1,2/24/2016 9:05,p,\n"
        "Submit,3,3,s,ITAP; Python,2,2/24/2016 9:05,p,TRUE\n"
        "Submit,4,4,s,ITAP; Python,2,2/24/2016 9:06,p,\n"
    )
    log = read_log(write({"MainTable.csv": main, "CodeState.csv": "CodeStateID,Code\n1,a\n2,b\n"}))
    columns = ["assignment", "correct", "moment", "code", "language"]
    assert sorted(log.attempts[columns].to_numpy().tolist()) == [
        ["all", 0, 0, "a", "python"],
        ["all", 1, 0, "b", "python"],
    ]
    assert log.set_aside == {"X-HintRequest event": 1, "no outcome": 1}


@pytest.mark.parametrize(
    ("tools", "language"),
    [("Java8", "java"), ("JavaScript", None), ("gcc; C++17", "cpp"), ("C#", None), ("C 99", "c")],
)
def test_language_from_tools(read, tools, language):
    log = read(f"EventType,SubjectID,Score,ToolInstances\nSubmit,s,1,{tools}\n")
    assert log.attempts.get("language", [None])[0] == language


def test_assignments_stand_in_for_problems(read):
    attempts = read("EventType,SubjectID,AssignmentID,Score\nSubmit,s,a1,1\n").attempts
    assert attempts[["assignment", "problem"]].to_numpy().tolist() == [["all", "a1"]]


def test_simulated_and_inputs(write):
    assert not read_log(write(DATA_SET)).simulated
    files = {**DATA_SET, "DatasetMetadata.csv": METADATA + "X-Simulated,true\n"}
    log = read_log(write(files))
    assert log.simulated
    assert {(each["bytes"], each["sha256"]) for each in log.inputs} == {
        (len(text), hashlib.sha256(text.encode()).hexdigest()) for text in files.values()
    }


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"MainTable.csv": MAIN.replace("0.5", "50")}, "line 2, column 'Score'.*--full-mark"),
        ({"MainTable.csv": MAIN.replace("05:00:00", "noon")}, "line 5, column 'ServerTimestamp'"),
        ({"MainTable.csv": MAIN.replace(",UTC,", ",Mars,")}, "unknown time zone 'Mars'"),
        ({"MainTable.csv": MAIN.replace("SubjectID", "Who")}, "no 'SubjectID' column"),
        ({"MainTable.csv": MAIN.replace("Score", "X-Mark")}, "--column score=NAME"),
        ({"MainTable.csv": MAIN.splitlines()[0]}, "no attempts"),
        ({"MainTable.csv": MAIN, "CodeStates.csv": "CodeStateID,Text\n1,a\n"}, "no 'Code' column"),
        ({"a/MainTable.csv": MAIN, "b/MainTable.csv": MAIN}, "2 ProgSnap2 data sets"),
    ],
)
def test_refusals(write, files, message):
    with pytest.raises(InputError, match=message):
        read_log(write(files))


def test_a_grade_in_an_event_of_its_own(cases, read, refusal):
    attempts = read_log(cases / "grade_event").attempts
    assert attempts[["row", "correct"]].to_dict("list") == {"row": [0, 2], "correct": [0, 1]}
    assert attempts["code"].str.strip().tolist() == ["print(1)", "print(2)"]
    text = (cases / "grade_event/MainTable.csv").read_text()
    assert read(text.replace("1.00000", "10"), full_mark=10).attempts["correct"].tolist() == [0, 1]
    assert "line 5, column 'InterventionMessage': 'ok'" in refusal(text.replace("1.00000", "ok"))
    assert "earlier grade of the same" in refusal(text.replace("Grade,2", "Grade,0"))
    assert "none as its parent" in refusal(text.replace("Grade,2", "Grade,9"))


TESTED = """\
EventID,SubjectID,ProblemID,EventType,ParentEventID,ExecutionResult,Compile.Result,Score
1,ann,p,Submit,,,,
2,ann,p,Compile,1,,Error,
3,ann,p,Submit,,,,
4,ann,p,Run.Test,3,Success,,
5,ann,p,Run.Test,3,success,,
"""


@pytest.mark.parametrize(
    "text", [TESTED, TESTED.replace("3,ann,p,Submit,,,,", "3,ann,p,Submit,,,,1")]
)
def test_an_unscored_submission_that_does_not_compile_is_wrong(read, text):
    assert read(text).attempts["correct"].tolist() == [0, 1]
    assert read(text.replace("Error", "Warning")).attempts["correct"].tolist() == [1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("success", "Passed", "line 6, column 'ExecutionResult': 'Passed'"),
        ("success", "", "line 6, column 'ExecutionResult': an empty cell"),
        ("Error", "Failed", "line 3, column 'Compile.Result': 'Failed'"),
        ("1,ann,p,Submit,,,,", "1,ann,p,Submission,,,,0", "'Submission' has an outcome"),
    ],
)
def test_nothing_that_is_not_understood_is_skipped(refusal, old, new, message):
    assert message in refusal(TESTED.replace(old, new))


def test_each_assignment_may_log_a_problem_in_its_own_way(read):
    text = "SubjectID,AssignmentID,ProblemID,EventType,Score\na,1,p,Submit,0\na,2,p,Run.Program,1\n"
    assert read(text).attempts["correct"].tolist() == [0, 1]
