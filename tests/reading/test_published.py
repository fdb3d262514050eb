import shutil

import pandas as pd
import pytest

import pktjax
from pktjax.cli import main
from pktjax.errors import InputError
from pktjax.reading import read_log


def answers(students):
    rows = [f"{s},{t},p{t % 2},{(s + t) % 3 % 2}\n" for s in students for t in range(4)]
    return "student,order,problem,correct\n" + "".join(rows)


PAIR = {"train.csv": answers(range(10)), "test.csv": answers(range(10, 13))}


def counts(log):
    return log.splits["split"].value_counts().to_dict()


def test_a_folder_a_zip_and_a_pair_give_one_log(write):
    folder = write(PAIR)
    train, test = folder / "train.csv", folder / "test.csv"
    log = read_log(folder)
    assert counts(log) == {"train": 10, "test": 3}
    assert log.attempts["row"].tolist() == [*range(52)]
    assert len(log.inputs) == 2
    for same in (
        read_log(shutil.make_archive(folder, "zip", folder.parent, folder.name)),
        read_log(train, test=test),
        read_log(pd.read_csv(train), test=pd.read_csv(test)),
        read_log(train, test=pd.read_csv(test)),
    ):
        pd.testing.assert_frame_equal(same.attempts, log.attempts)
        pd.testing.assert_frame_equal(same.splits, log.splits)
    assert read_log(train).splits is None


def test_the_first_of_numbered_splits_is_read_with_its_validation_students(write):
    files = {"train1": range(5), "valid1": [5, 6], "test1": [7], "train2": [7], "test2": [0]}
    log = read_log(write({f"a_pid_{name}.csv": answers(who) for name, who in files.items()}))
    assert counts(log) == {"train": 7, "test": 1}
    assert "a_pid_test2.csv" in log.notes[-1]


def test_a_table_beside_its_splits(write):
    listed = "student,split\n0,0\n1.0,1.0\n2,Test\n9,test\n"
    log = read_log(write({"log.csv": answers(range(3)), "splits.csv": listed}))
    assert log.splits.to_numpy().tolist() == [["0", "0"], ["1", "1"], ["2", "test"]]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"test.csv": answers([9, 10])}, "1 students are in both, such as '9'"),
        ({"test.csv": answers([10]).replace("10,", "9.0,")}, "in both"),
        ({"test.csv": answers([10]).replace("problem", "skill")}, "only one has 'problem'"),
        ({"test.csv": answers([10]) + "11,0,p0,7\n"}, "in test.csv, line 6, column 'correct'"),
        ({"test.csv": answers([])}, "test.csv: has no attempts"),
        ({"test.csv": "1\n7\n1\n"}, "different layouts"),
        ({"train_more.csv": answers([20])}, "but also train_more.csv"),
        ({f"b/{name}": text for name, text in PAIR.items()}, "but also b/"),
    ],
)
def test_a_faulty_pair_is_refused(write, files, message):
    with pytest.raises(InputError, match=message):
        read_log(write(PAIR | files))


def test_compare_tests_the_published_students_unless_told_otherwise(write):
    folder = write(PAIR)

    def splits(data, **options):
        result = pktjax.compare(data, "item-mean", intervals=False, **options)
        return result.splits.set_index("student")["split"], " ".join(result.run["notes"])

    own, notes = splits(folder)
    assert own.index[own == "test"].tolist() == ["10", "11", "12"]
    assert own.value_counts().drop("test").to_dict() == dict.fromkeys("01234", 2)
    assert "own split" in notes
    assert splits(folder / "train.csv", test=folder / "test.csv")[0].equals(own)
    assert not splits(folder, seeds=pktjax.Seeds(folds=7))[0].equals(own)
    other, notes = splits(
        folder, splits=pd.DataFrame({"student": own.index[::-1], "split": own.array})
    )
    assert other.index[other == "test"].tolist() == ["0", "1", "2"]
    assert "own split" not in notes


def test_the_command_line_takes_a_test_file(write, monkeypatch):
    monkeypatch.chdir(write(PAIR))
    line = "pktjax compare train.csv --test test.csv --models item-mean --out results"
    monkeypatch.setattr("sys.argv", line.split())
    with pytest.raises(SystemExit) as stop:
        main()
    assert not stop.value.code
    assert set(pd.read_csv("results/predictions.csv")["student"]) == {10, 11, 12}


def test_real_splits(real_file):
    log = read_log(real_file("piech2015/builder_test.csv").parent)
    assert (counts(log), len(log.attempts)) == ({"train": 3361, "test": 856}, 407_967 + 117_567)
    listed = real_file("pykt/assist2009_rebuilt/splits.csv")
    found = read_log(listed.parent).splits
    assert sorted(found.to_numpy().tolist()) == sorted(
        pd.read_csv(listed, dtype=str).to_numpy().tolist()
    )
