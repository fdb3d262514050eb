import io

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from pktjax.errors import InputError
from pktjax.reading import read_log

LOG = "user_id item_id timestamp correct skill_id\n0 1 0 0 1\n0 0 0 1 0\n0 1 40000 1 1\n"
LOG = LOG.replace(" ", "\t")
Q = [[0, 1, 0], [1, 0, 1]]


def saved(matrix, kind=sparse.csr_matrix):
    sparse.save_npz(file := io.BytesIO(), kind(matrix))
    return file.getvalue()


def pickled():
    np.savez(file := io.BytesIO(), format=np.array([{}], object))
    return file.getvalue()


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_matrix])
def test_skills_come_from_the_q_matrix(write, kind):
    folder = write({"preprocessed_data.csv": LOG, "q_mat.npz": saved(Q, kind)})
    for source in (folder, folder / "preprocessed_data.csv"):
        log = read_log(source)
        assert log.attempts["skill"].tolist() == ["0~~2", "1", "0~~2"]
        assert len(log.inputs) == 2
    assert read_log(folder, columns={"skill": "skill_id"}).attempts["skill"].tolist() == [*"101"]


def test_columns_may_be_moved_and_added(write):
    table = pd.read_csv(io.StringIO(LOG), sep="\t").iloc[:, ::-1].assign(school="a")
    log = read_log(write({"log.csv": table.to_csv(), "q_mat.npz": saved(Q)}))
    assert log.attempts["skill"].tolist() == ["0~~2", "1", "0~~2"]


def test_rows_are_in_order_and_times_are_seconds(read):
    log = read(LOG)
    assert log.attempts["moment"].tolist() == [0, 1, 2]
    assert log.attempts["time"].diff()[2].total_seconds() == 40_000
    assert "no q_mat.npz" in log.notes[0]


def test_dates_under_the_same_names_still_tie(read):
    dated = LOG.replace("0\t1\t0\t", "0\t1\t2024-01-01 09:00\t").replace(
        "40000", "2024-01-02 09:00"
    )
    attempts = read(dated.replace("0\t0\t0\t", "0\t0\t2024-01-01 09:00\t"), keep_ties=True).attempts
    assert attempts["moment"].tolist() == [0, 0, 1]


def test_the_unsplit_file_may_lie_beside_the_pair(write):
    parts = {"": LOG, "_train": LOG, "_test": LOG.replace("\n0", "\n1")}
    files = {f"preprocessed_data{part}.csv": text for part, text in parts.items()}
    log = read_log(write(files | {"q_mat.npz": saved(Q)}))
    assert (len(log.attempts), log.splits["split"].tolist()) == (6, ["train", "test"])
    apart = write({"test.csv": parts["_test"]}, "apart") / "test.csv"
    with pytest.raises(InputError, match="take their skills from"):
        read_log(apart.parents[1] / "data/preprocessed_data_train.csv", test=apart)


@pytest.mark.parametrize(
    ("log", "matrix", "message"),
    [
        (LOG, saved(Q[:1]), "line 2, column 'item_id': '1' is no row of q_mat.npz"),
        (LOG.replace("1\t0\n", "1\t1\n"), saved(Q), "two different rows"),
        (LOG, saved([[2], [1]]), "not a sparse Q-matrix of 0 and 1"),
        (LOG, pickled(), "not a sparse Q-matrix"),
        (LOG, b"text", "not a readable Q-matrix"),
    ],
    ids=range(5),
)
def test_refusals(write, log, matrix, message):
    with pytest.raises(InputError, match=message):
        read_log(write({"log.csv": log, "q_mat.npz": matrix}))


def test_the_real_split_against_pandas(real_file):
    folder = real_file("gervet/assistments09/q_mat.npz").parent
    log = read_log(folder)
    train, test = (
        pd.read_csv(folder / f"preprocessed_data_{x}.csv", sep="\t") for x in ("train", "test")
    )
    rows, attempts = pd.concat([train, test]), log.attempts.sort_values("row")
    assert (len(train), len(test), log.set_aside) == (220_070, 58_266, {})
    assert attempts["correct"].tolist() == rows["correct"].tolist()
    assert attempts["moment"].tolist() == rows.groupby("user_id").cumcount().tolist()
    matrix = sparse.load_npz(folder / "q_mat.npz").toarray()
    skills = ["~~".join(map(str, np.flatnonzero(row))) for row in matrix]
    assert attempts["skill"].tolist() == [skills[item] for item in rows["item_id"]]
    assert set(log.splits.query("split == 'test'")["student"]) == set(test["user_id"].astype(str))
