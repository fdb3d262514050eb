import os
import subprocess
import sys

import javalang
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from pktjax.code import PathSettings, extract_paths, guess_language
from pktjax.errors import InputError
from pktjax.simulation import simulate_course

TINY = {"students": 3, "assignments": 1}


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


def paths_of(code, **path_settings):
    found = extract_paths(code.tolist(), ["java"] * len(code), PathSettings(**path_settings))
    return found.paths[found.source], found.parsed[found.source]


def distinct_share(values, batch):
    """Of the values that are not padding, averaged over the first three batches."""
    batches = [values[(values >= 0) & (batch == b)[:, None]] for b in range(3)]
    return np.mean([len(np.unique(real)) / len(real) for real in batches])


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    return simulate_course(tmp_path_factory.mktemp("course"))


@pytest.fixture(scope="module")
def events(course):
    return pd.read_csv(course / "MainTable.csv", low_memory=False)


@pytest.fixture(scope="module")
def runs(course, events):
    """The submissions with their code, in each student's time order."""
    code = pd.read_csv(course / "CodeStates" / "CodeStates.csv")
    runs = events.query("EventType == 'Run.Program'").merge(code, "left", validate="many_to_one")
    return runs.assign(correct=runs["Score"] == 1).sort_values(["SubjectID", "ServerTimestamp"])


def test_it_is_progsnap2_and_says_that_it_is_simulated(course, events, runs):
    metadata = pd.read_csv(course / "DatasetMetadata.csv", index_col="Property")["Value"]
    assert metadata[["X-Simulated", "EventOrderScope"]].tolist() == ["true", "Restricted"]
    assert runs["SubjectID"].str.startswith("simulated-").all()
    assert runs["AssignmentID"].str.startswith("simulated-").all()
    assert events["EventID"].is_unique
    assert guess_language(runs["Code"].tolist()) == "java"

    before = events.shift()
    for kind, parent in [("Compile", "Run.Program"), ("Compile.Error", "Compile")]:
        rows = events["EventType"] == kind
        assert rows.any()
        assert (before["EventType"][rows] == parent).all()
        assert (before["EventID"][rows] == events["ParentEventID"][rows]).all()


def test_the_file_is_out_of_order_but_time_and_order_agree(runs):
    by_problem = ["SubjectID", "ProblemID"]
    assert (runs.groupby(by_problem)["Order"].diff().dropna() > 0).all()
    assert not runs.duplicated(["SubjectID", "ServerTimestamp"]).any()
    in_file = runs.sort_index()
    assert 0.01 < (in_file.groupby(by_problem)["Order"].diff() < 0).mean() < 0.05

    def visits(table):
        return (table[by_problem] != table[by_problem].shift()).any(axis=1).sum()

    assert visits(in_file) == runs.groupby(by_problem).ngroups < 0.9 * visits(runs)


def test_exactly_the_compile_errors_do_not_parse(events, runs):
    failed = events["CodeStateID"][events["Compile.Result"] == "Error"]
    broken = runs["CodeStateID"].isin(failed)
    assert 0.13 < broken.mean() < 0.17
    assert (runs["Score"][broken] == 0).all()

    def parses(code):
        try:
            javalang.parse.parse(f"class Wrapper {{ {code} }}")
        except javalang.parser.JavaSyntaxError:
            return False
        return True

    sample = runs["Code"].iloc[::100]
    assert sample.map(parses).tolist() == (~broken.iloc[::100]).tolist()
    assert paths_of(sample)[1].tolist() == (~broken.iloc[::100]).tolist()


def test_it_has_the_shape_of_codeworkout(events, runs):
    """With `-s`, prints the figures of docs/simulated-course.md."""
    shapes = {}
    for assignment, rows in runs.groupby("AssignmentID"):
        sample = rows.iloc[:2282]
        paths, parsed = paths_of(sample["Code"], max_paths=500, keep="first")
        counts = (paths[parsed] >= 0).sum(axis=1)
        paths = paths[:, :100].astype(np.int64)
        triples = 1000 * paths + (2 * sample["ProblemID"] + sample["correct"]).to_numpy()[:, None]
        batch = pd.factorize(sample["SubjectID"])[0] // 16
        # Code-DKT as published keeps the last 50 attempts, and no paths of unparsable code.
        published = parsed & (sample.groupby("SubjectID").cumcount(ascending=False) < 50).to_numpy()
        shapes[assignment] = {
            "history p95": rows.groupby("SubjectID").size().quantile(0.95),
            "characters": sample["Code"].str.len().median(),
            **{f"paths p{q}": np.percentile(counts, q) for q in (5, 25, 50, 75, 95)},
            "distinct": len(np.unique(paths[parsed])) - 1,
            "triples": distinct_share(triples[published], batch[published]),
            "triples, all": distinct_share(triples, batch),
        }
    shape = pd.DataFrame(shapes).T
    print(f"\nsimulated: {len(runs)} submissions, {runs['correct'].mean():.1%} correct")
    print(f"{(events['Compile.Result'] == 'Error').sum() / len(runs):.1%} do not parse")
    print(shape.round(2).to_string())

    assert runs["SubjectID"].nunique() == 413
    assert len(runs) == pytest.approx(69_627, rel=0.04)
    assert runs["correct"].mean() == pytest.approx(0.24, abs=0.015)
    assert shape["history p95"].tolist() == pytest.approx([90, 109, 135, 91, 81], rel=0.2)
    real = {"characters": 290, "paths p50": 102, "triples": 0.26}
    assert shape.mean()[list(real)].to_dict() == pytest.approx(real, rel=0.15)
    assert 9195 <= shape["distinct"].mean() < 12_000  # fewer would flatter the benchmarks


def test_code_foretells_the_next_attempt_and_shuffled_code_does_not(runs):
    rows = runs.query("AssignmentID == 'simulated-1'")
    following = rows.groupby(["SubjectID", "ProblemID"])["correct"].shift(-1)
    retried = following.notna() & ~rows["correct"]
    rows, target = rows[retried], following[retried].to_numpy(bool)
    train = pd.factorize(rows["SubjectID"])[0] % 3 > 0
    paths, _ = paths_of(rows["Code"])
    # Shuffled within a problem, code tells which problem it is and nothing else.
    positions = pd.Series(range(len(rows))).groupby(rows["ProblemID"].to_numpy())
    shuffled = positions.transform(np.random.default_rng(0).permutation).to_numpy()

    def auc(paths):
        row, slot = np.nonzero(paths >= 0)
        bags = sparse.csr_matrix((np.ones(len(row)), (row, paths[row, slot]))).sign()
        model = LogisticRegression(C=0.01).fit(bags[train], target[train])
        return roc_auc_score(target[~train], model.decision_function(bags[~train]))

    assert auc(paths) > auc(paths[shuffled]) + 0.025


def test_the_seed_alone_decides_the_files(tmp_path):
    script = f"import sys, pktjax.simulation as s; s.simulate_course(sys.argv[1], **{TINY})"
    environment = {**os.environ, "PYTHONHASHSEED": "7"}
    subprocess.run([sys.executable, "-c", script, tmp_path / "a"], check=True, env=environment)
    assert contents(tmp_path / "a") == contents(simulate_course(tmp_path / "b", **TINY))
    assert contents(tmp_path / "a") != contents(simulate_course(tmp_path / "b", **TINY, seed=1))


def test_any_number_of_problems(tmp_path):
    folder = simulate_course(tmp_path, students=8, assignments=2, problems=23)
    problems = pd.read_csv(folder / "MainTable.csv").groupby("AssignmentID")["ProblemID"]
    assert problems.nunique().tolist() == [23, 23]
    with pytest.raises(InputError, match="students"):
        simulate_course(tmp_path, students=0)


@pytest.mark.parametrize("name", ["MainTable.csv", "DatasetMetadata.csv", "notes.txt"])
def test_other_data_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("Property,Value\nX-Simulated,false\n")
    before = contents(tmp_path)
    for target in (tmp_path, tmp_path / name):
        with pytest.raises(InputError, match=tmp_path.name):
            simulate_course(target, **TINY)
    assert contents(tmp_path) == before


def test_a_tilde_is_the_home_folder_as_it_is_for_read_log(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    assert simulate_course("~/course", **TINY) == tmp_path / "home" / "course"
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
