"""The commands, run as a user runs them."""

import hashlib
import json
import subprocess
import sys

import pandas as pd
import pytest

import pktjax
from pktjax.cli import main
from tests.examples import course

OWN_MODEL = """
import jax.numpy as jnp

class ItemBias:
    def init(self, key, attempts):
        return {"bias": jnp.zeros(attempts.sizes.items)}

    def apply(self, params, attempts, dropout):
        return params["bias"][attempts.items[:, 0]]
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, and returns its exit status and two outputs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def run(line):
        monkeypatch.setattr(sys, "argv", ["pktjax", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    yield run
    for file in tmp_path.glob("*.py"):  # or a later test's file of that name would not be read
        sys.modules.pop(file.stem, None)


def test_compare_then_fit_then_predict_on_a_simulated_course(run, tmp_path):
    pktjax.simulate_course("course", students=20, assignments=1)
    (tmp_path / "grid.toml").write_text(
        "learning_rate = [0.011, 0.012]\nhidden = 8\nmax_epochs = 2"
    )
    status, shown, _ = run("inspect course")
    assert (status, "[simulated data]" in shown, "out of order" in shown) == (0, True, True)

    status, shown, logged = run(
        "compare course --models dkt --grid grid.toml --fold-seed 7 --out c"
    )
    metrics, record = (
        pd.read_csv("c/metrics.csv"),
        json.loads((tmp_path / "c/run.json").read_text()),
    )
    assert status == 0
    assert f"{metrics['auc'][0]:.3f}" in shown
    assert "[simulated data]" in shown
    assert "[6/6]" in logged
    assert record["seeds"] == {"split": 1, "folds": 7, "weights": 128}
    main_table = (tmp_path / "course/MainTable.csv").read_bytes()
    assert hashlib.sha256(main_table).hexdigest() in [x["sha256"] for x in record["inputs"]]

    assert run("fit course --model dkt --settings c --out m")[0] == 0
    fitted = pktjax.load_model("m")
    assert fitted.run["trainings"][0]["learning_rate"] == metrics["learning_rate"][0]
    command = [sys.executable, "-m", "pktjax", "predict", "m", "course", "--out", "p.csv"]
    subprocess.run(command, check=True)
    expected = pktjax.predict(fitted, "course").table["p_correct"]
    assert list(pd.read_csv("p.csv")["p_correct"]) == pytest.approx(list(expected), abs=1e-3)
    for path in [*tmp_path.glob("*.csv"), *tmp_path.glob("c/*.csv")]:
        assert pd.read_csv(path)["data"].eq("simulated").all()


def test_a_users_model_and_awkward_names(run, tmp_path):
    (tmp_path / "mine.py").write_text(OWN_MODEL)
    names = {"s0": "007", "s1": "=1+1", "s2": "-5", "s3": "NA"}
    table = course(10).replace({"student": names}).assign(assignment="[bold]\x1b[2J")
    table.rename(columns={"student": "Who"}).to_csv("log.csv", index=False)
    options = "log.csv --column student=Who"

    status, shown, logged = run(f"compare {options} --models mine:ItemBias --out c")
    assert (status, r"[bold]\x1b[2J" in shown, "\x1b" in shown + logged) == (0, True, False)
    splits = pd.read_csv("c/splits.csv", dtype=str, keep_default_na=False)
    assert {"007", "'=1+1", "-5", "NA"} < set(splits["student"])
    again = f"compare {options} --models mine:ItemBias --splits c/splits.csv --split-seed 5 --out d"
    assert run(again)[0] == 0
    assert (tmp_path / "d/splits.csv").read_text() == (tmp_path / "c/splits.csv").read_text()

    assert run(f"fit {options} --model mine:ItemBias --epochs 1 --out m")[0] == 0
    status, _, logged = run(f"predict m {options} --out p.csv")
    assert (status, "Name it again with --model" in logged) == (2, True)
    assert run(f"predict m {options} --out p.csv --model mine:ItemBias")[0] == 0
    assert len(pd.read_csv("p.csv")) == len(table)

    before = (tmp_path / "p.csv").read_text()
    course(2).assign(assignment="[bold]\x1b[2J").to_csv("two.csv", index=False)
    line = "predict m two.csv --out p.csv --model mine:ItemBias"
    assert (run(line)[0], (tmp_path / "p.csv").read_text()) == (2, before)
    assert (run(f"{line} --overwrite")[0], len(pd.read_csv("p.csv"))) == (0, len(course(2)))


def test_fixed_runs_with_flaws_say_so(run, tmp_path):
    (tmp_path / "mine.py").write_text(OWN_MODEL)
    (tmp_path / "grid.toml").write_text("runs = 2\nlearning_rate = 0.1\nmax_epochs = 2")
    course(10).to_csv("log.csv", index=False)
    flaws = "--flaw last-window --flaw trust-ties --window 4"
    status, shown, logged = run(
        f"compare log.csv --models mine:ItemBias --grid grid.toml {flaws} --out c"
    )
    assert (status, "[2/2]" in logged) == (0, True)
    assert "over 2 runs [with flaws: last-window, trust-ties]" in shown
    record = json.loads((tmp_path / "c/run.json").read_text())
    assert (record["seeds"]["weights"], record["settings"]["window"]) == (0, 4)
    assert set(pd.read_csv("c/predictions.csv").groupby(["fold", "student"]).size()) == {3}


@pytest.mark.parametrize(
    ("text", "options", "parts"),
    [
        ("problem,correct\np,1", "", ["log.csv", "student"]),
        ("student,problem,time,correct\ns,p,soon,1", "", ["log.csv", "line 2", "'time'", "'soon'"]),
        ("student,problem,correct\ns,p,1\ns,p,2", "", ["log.csv", "line 3", "'correct'", "'2'"]),
        ("student,problem,correct\ns,p,1", "--column student", ["NAME=YOURS"]),
        ("student,problem,correct\ns,p,1", "--grid huge", ["huge", "'quick', 'paper'"]),
        ("student,problem,correct\ns,p,1", "--flaw typo", ["'typo'", "left-padding"]),
        ("student,problem,correct\ns,p,1", "--context 0", ["a whole number from 1"]),
        ("student,problem,correct\ns,p,1", "--weight-seed -1", ["weights seed"]),
        ("student,problem,correct\ns,p,1", "--out log.csv", ["no writable folder"]),
    ],
)
def test_bad_input_exits_2_with_one_line(run, tmp_path, text, options, parts):
    (tmp_path / "log.csv").write_text(text)
    status, shown, logged = run(f"compare log.csv --out results {options}")
    assert (status, shown, logged.count("\n")) == (2, "", 1)
    assert all(part in logged for part in parts), logged
    assert not (tmp_path / "results").exists()


def test_help_does_not_wait_for_jax_or_pandas():
    script = "import sys, pktjax.cli; sys.exit(bool({'jax', 'pandas'} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
