import io

import pandas as pd
import pytest

from pktjax.reading import NO_SKILL, read_log

# The first step starts first, but is answered last.
KDD = """\
Row|Anon Student Id|Problem Name|Problem View|Step Name|Step Start Time|First Transaction Time|\
Correct First Attempt|Hints|KC(SubSkills)|Opportunity(SubSkills)
1|ann|P1|1|R1C1|2006-10-26 09:00:00.0|2006-10-26 09:05:00.0|0|1|Add~~Say "per"|1~~1
2|ann|P1|1|"5 inches||2006-10-26 09:01:00.0|1|0||
3|ann|P2|1|R1C1|2006-10-26 09:01:00.0|2006-10-26 09:01:00.0|1|0|Add|2
4|ann|P2|1|R1C2|||||Add|3
""".replace("|", "\t")
EXPECTED = {
    "row": [1, 2, 0],
    "problem": ['P1 / "5 inches', "P2 / R1C1", "P1 / R1C1"],
    "skill": [NO_SKILL, "Add", 'Add~~Say "per"'],
    "correct": [1, 1, 0],
    "moment": [0, 0, 1],
}
DATASHOP = """\
Sample|Anon Student Id|Problem Name|Problem View|Step Name|First Transaction Time|First Attempt|\
KC (Single-KC)|KC (Fine)|Predicted Error Rate (Fine)|KC (Coarse)
All|ann|P|1|a|2020-01-01 09:00:00|hint|one|f1|0.2|c
All|ann|P|1|b|2020-01-01 09:01:00|incorrect|one|f2|0.3|c
All|ann|P|2|a|2020-01-01 09:02:00|correct|one|f1|0.1|c
All|ann|P|2|b|2020-01-01 09:03:00|study|one|f2|0.1|c
All|ann|P|2|c||correct|one|f2|0.1|c
Some|ann|P|1|a|2020-01-01 09:00:00|hint|one|f1|0.2|c
""".replace("|", "\t")


def test_steps_are_ordered_by_their_first_transaction(read):
    log = read(KDD, name="algebra_train.txt")
    assert (log.layout, log.scaffolds) == ("Cognitive Tutor", None)
    assert log.set_aside == {"no time": 1}
    assert log.attempts[list(EXPECTED)].to_dict("list") == EXPECTED
    assert list(log.attempts)[-4:] == ["time", "Problem Name", "Problem View", "Step Name"]


@pytest.mark.parametrize("separator", ["\t", ","])
def test_saved_again_with_quotes(read, separator):
    frame = pd.read_csv(io.StringIO(KDD), sep="\t", quoting=3)
    log = read(frame.to_csv(sep=separator, index=False))
    assert log.attempts[list(EXPECTED)].to_dict("list") == EXPECTED


def test_a_folder_with_the_export_as_its_only_text_file(write):
    assert len(read_log(write({"ds1_student_step.txt": KDD})).attempts) == 3


def test_a_datashop_export(read):
    log = read(DATASHOP)
    assert log.attempts["correct"].tolist() == [0, 0, 1]
    assert log.attempts["skill"].tolist() == ["f1", "f2", "f1"]
    assert "Predicted Error Rate (Fine)" not in log.attempts
    assert log.set_aside == {
        "no time": 1,
        "no outcome": 1,
        "merged into an earlier row with the same event id": 1,
    }
    assert "'KC (Coarse)'" in log.notes[0]


def test_the_choice_of_kc_model(read):
    assert set(read(DATASHOP, columns={"skill": "KC(Coarse)"}).attempts["skill"]) == {"c"}
    assert set(read(DATASHOP.replace("Coarse", "Default")).attempts["skill"]) == {"c"}
    assert read(KDD.replace("KC(", "KC\uff08")).has_skills
    assert "no KC column" in read(KDD.replace("KC(SubSkills)", "Topic")).notes[0]


def test_refusals(refusal):
    assert "line 3, column 'First Attempt': 'oops'" in refusal(
        DATASHOP.replace("incorrect", "oops")
    )
    assert "no 'Step Name' column" in refusal(KDD.replace("Step Name", "Selection"))
    assert "no 'Correct First Attempt' column" in refusal(DATASHOP.replace("First Attempt", "x"))


def test_the_real_sample_against_pandas(real_file):
    path = real_file("cognitive-tutor/student_steps.txt.gz")
    attempts, rows = read_log(path).attempts, pd.read_csv(path, sep="\t")
    assert attempts.groupby("student")["time"].is_monotonic_increasing.all()
    attempts = attempts.sort_values("row")
    assert attempts["correct"].tolist() == rows["Correct First Attempt"].tolist()
    assert attempts["skill"].tolist() == rows["KC(Default)"].fillna(NO_SKILL).tolist()
    assert attempts["problem"].nunique() == rows.groupby(["Problem Name", "Step Name"]).ngroups


def test_a_steps_first_transaction_is_the_attempt(cases):
    log = read_log(cases / "transactions.txt")
    assert log.attempts[["row", "problem", "skill", "correct"]].to_dict("list") == {
        "row": [0, 1, 3],
        "problem": ["P1 / s1", "P1 / s2", "P1 / s1"],
        "skill": ["ratio", "area", "ratio"],
        "correct": [0, 1, 0],
    }
    assert log.set_aside == {"later try at a step": 2}
    assert log.attempts["time"][0] == pd.Timestamp("2020-02-14 14:00Z")
    assert {"Input", "Duration (sec)", "Student Response Type"}.isdisjoint(log.attempts)


def test_transactions_with_several_skills_and_samples(read, cases):
    text = (cases / "transactions.txt").read_text().replace("KC Category", "KC")
    text = text.replace("area\t", "area\tunits").replace("US/Eastern", "EDT")
    text += text.splitlines()[1].replace("All Data", "Some") + "\n"
    for log in (read(text), read_log(pd.read_csv(io.StringIO(text), sep="\t"))):
        assert log.attempts["skill"].tolist() == ["ratio", "area~~units", "ratio"]


def test_transactions_that_are_no_attempts(read, refusal, cases):
    text = (cases / "transactions.txt").read_text()
    assert read(text.replace("s2\t1", "\t")).set_aside["no step"] == 1
    by_tutor = text.replace("Response Type", "Response Subtype").replace(
        "ATTEMPT", "tutor-performed", 1
    )
    assert read(by_tutor).attempts["row"].tolist() == [1, 3]
    assert "line 3, column 'Attempt At Step': 'x'" in refusal(text.replace("s2\t1", "s2\tx"))
    assert "no 'Attempt At Step' column" in refusal(text.replace("Attempt At Step", "Try"))
    assert "'OK' is not one of" in refusal(text.replace("\tCORRECT", "\tOK"))
    assert read(text.replace("\tCORRECT", "\tOK"), right="OK").attempts["correct"].tolist() == [
        0,
        1,
        0,
    ]
