import pandas as pd
import pytest

from pktjax.errors import InputError
from pktjax.reading import read_log

TRAIN = """\
fold,uid,questions,concepts,responses,timestamps,usetimes,is_repeat
0,5,"1,1,1,2","3,4,3,4","0,0,1,1","0,0,0,2500","9,9,8,7","0,1,0,0"
1,6,2,4,0,1000,5,0
"""
QUESTION_LEVEL = """\
fold,uid,questions,concepts,responses,timestamps
0,5,"1,1,2","3_4,3,4","0,1,1","0,0,2500"
1,6,2,4,0,1000
"""
TEST = (
    'fold,uid,questions,concepts,responses,timestamps,cidxs\n-1,7,"2,1","4,3","1,0","5,6","0,1"\n'
)


@pytest.mark.parametrize("text", [TRAIN, QUESTION_LEVEL])
def test_a_question_is_one_attempt(read, text):
    log = read(text)
    assert (log.layout, log.splits) == ("pyKT", None)
    assert log.attempts[["student", "problem", "skill", "correct", "moment"]].to_dict("list") == {
        "student": ["5", "5", "5", "6"],
        "problem": ["1", "1", "2", "2"],
        "skill": ["3~~4", "3", "4", "4"],
        "correct": [0, 1, 1, 0],
        "moment": [0, 1, 2, 0],
    }
    assert log.attempts["time"].diff()[2].total_seconds() == 2.5


def test_a_folder_as_pykt_leaves_it(write):
    others = ["raw.csv", "test_sequences.csv", "train_valid_quelevel.csv", "test_quelevel.csv"]
    folder = write({"train_valid.csv": TRAIN, "test.csv": TEST} | dict.fromkeys(others, "x"))
    expected = [["5", "0"], ["6", "1"], ["7", "test"]]
    assert read_log(folder).splits.to_numpy().tolist() == expected
    twins = write({"train_valid_quelevel.csv": QUESTION_LEVEL, "test_quelevel.csv": TEST}, "twins")
    assert read_log(twins).splits.to_numpy().tolist() == expected
    with pytest.raises(InputError, match="test students of its own"):
        read_log(folder / "test.csv", test=folder / "train_valid.csv")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("usetimes", "selectmasks", "_sequences files hold padded pieces"),
        ('"3,4,3,4"', '"3,4,3"', "line 2: has 3 values, but the student has 4"),
        ('"0,1,0,0"', '"1,1,0,0"', "line 2, cell 1, column 'is_repeat'"),
        ('"0,0,1,1"', '"0,1,1,1"', "contradicts line 2, cell 1"),
        ("1,6,", "1,5,", "line 3: student '5' is listed again"),
        ("1,6,", "x,6,", "line 3, column 'fold': 'x'"),
        ("4,0,1000", "4,,1000", "line 3, column 'responses': an empty cell"),
    ],
)
def test_refusals(refusal, old, new, message):
    assert message in refusal(TRAIN.replace(old, new))


def test_sequences_are_refused_by_name(refusal):
    assert "padded pieces" in refusal(TRAIN, name="train_valid_sequences.csv")


def test_the_real_split_against_pandas(real_file):
    paths = [real_file(f"pykt/assist2015/{name}.csv") for name in ("train_valid", "test")]
    log, rows = read_log(paths[0].parent), pd.concat(pd.read_csv(x, dtype=str) for x in paths)
    assert len(log.attempts) == 682_797
    assert ",".join(log.attempts["skill"]) == ",".join(rows["concepts"])
    assert ",".join(log.attempts["correct"].astype(str)) == ",".join(rows["responses"])
    expected = rows[["uid", "fold"]].replace({"fold": {"-1": "test"}})
    assert log.splits.to_numpy().tolist() == expected.to_numpy().tolist()
