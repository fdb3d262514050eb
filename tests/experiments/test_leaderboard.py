"""The leaderboard on simulated logs: its figures against `compare`'s, its windows, and its runs."""

import importlib
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score
from typer import Exit

import pktjax
from pktjax.estimators.registry import MODELS
from pktjax.features.building import build_features
from tests.examples import graded_course

MEMBERS = ("pfa", "item-mean")


@pytest.fixture
def board(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments")
    table = graded_course(students=30)[["student", "problem", "skill", "order", "correct"]]
    Path("split").mkdir()
    table.to_csv("split/answers.csv", index=False)
    students = pd.DataFrame({"student": table["student"].unique()})
    students.assign(split=[*"01234", "test"] * 5).to_csv("split/splits.csv", index=False)
    table.assign(assignment=np.where(table["order"] % 2, "a", "b")).to_csv("labs.csv", index=False)
    names = "leaderboard", "ranking.cells", "ranking.scoring", "ranking.windows"
    return SimpleNamespace(**{x.split(".")[-1]: importlib.import_module(x) for x in names})


def figures(board, data, path, model):
    board.leaderboard.main(Path("out"), [f"{data}={path}"], model, here=True)
    return json.loads(Path(f"out/cells/{data}.{model}.json").read_text())["figures"]


def test_cells_have_the_figures_of_compare_and_the_ensemble_trains_nothing(board, monkeypatch):
    monkeypatch.setattr(board.leaderboard, "set_up_jax", lambda: None)
    for module in (board.cells, board.scoring):
        monkeypatch.setattr(module, "MEMBERS", MEMBERS)
    found = {model: figures(board, "gervet", "split", model) for model in MEMBERS}
    with monkeypatch.context() as without:
        without.delattr(board.scoring, "tune")
        found["ensemble"] = figures(board, "gervet", "split", "ensemble")
    models = {x: x for x in MEMBERS} | {"ensemble": pktjax.Ensemble(MEMBERS, search=True)}
    for model, made in pktjax.compare("split", models).predictions.groupby("model"):
        later = made[made["position"] > 0]
        for scoring, rows in {"all answers": made, "without first answers": later}.items():
            for name, score in {"auc": roc_auc_score, "log_loss": log_loss}.items():
                each = [score(x["correct"], x["p_correct"]) for _, x in rows.groupby("fold")]
                assert found[model][scoring][name] == pytest.approx(np.mean(each), abs=1e-5)

    labs = pktjax.compare("labs.csv", "pfa", pool=True, protocol="all-students").metrics
    expected = labs.query("assignment != 'all'")["auc"].mean()
    assert figures(board, "cpack", "labs.csv", "pfa")["all answers"]["auc"] == pytest.approx(
        expected
    )


class Reach(pktjax.Fitted):
    """Predicts how many skill rows came before, in thousandths."""

    def predict(self, data):
        rows = data.table["skill"].str.count("~~") + 1
        return {"p_correct": (rows.groupby(data.table["student"]).cumsum() - rows) / 1000}


@pytest.mark.parametrize("stride", [1, 20])
def test_a_window_holds_at_most_200_skill_rows(board, stride):
    rng, lengths = np.random.default_rng(0), [300, 5, 150]
    table = pd.DataFrame({"student": np.repeat([*"abc"], lengths), "order": range(sum(lengths))})
    table["skill"] = rng.choice(["k", "l", "k~~l", "k~~l~~m"], len(table))
    log = pktjax.read_log(table.assign(problem=table.index, correct=rng.integers(0, 2, len(table))))
    data = build_features(log, log.attempts, [], pktjax.FeatureSettings())
    whole = Reach().predict(data)["p_correct"].to_numpy()
    found = np.rint(1000 * board.windows.in_windows(Reach(), data, whole, stride))
    most = []
    for _, own in log.attempts.groupby("student"):
        rows = (own["skill"].str.count("~~") + 1).tolist()
        for end in range(len(rows)):
            most.append(max(x for x in np.cumsum([0, *rows[:end][::-1]]) if x <= 199))
    assert whole.max() > 0.4
    assert (found <= most).all()
    assert (found > np.subtract(most, stride + 2 * (stride > 1))).all()


def test_a_failed_cell_loses_nothing_and_a_rerun_does_only_what_is_missing(board, capsys):
    data = ["assist2009=split", "gervet=labs.csv"]
    with pytest.raises(Exit):
        board.leaderboard.main(Path("out"), data, "item-mean", folds=1, jobs=2)
    assert "gervet item-mean: failed with status 2. pktjax: labs.csv: has no split" in (
        capsys.readouterr().err
    )
    text = Path("out/leaderboard.md").read_text()
    assert "| item-mean | 0." in text
    assert "fewer than five folds" in text
    assert "Not run: dkt" in text

    def missing(models, folds):
        cells = [board.cells.Cell(Path("out"), "assist2009", x) for x in models]
        options = board.cells.Options(folds, True, 20, 1, "float32")
        return [x.model for x in board.leaderboard.missing(cells, options)]

    assert missing(["akt", "item-mean", "code-dkt", "pfa"], 1) == ["pfa", "akt"]
    assert missing(["item-mean"], 5) == ["item-mean"]
    assert missing(["ensemble"], 1) == [*MODELS["ensemble"].parts, "ensemble"]
