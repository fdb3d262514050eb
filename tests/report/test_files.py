"""Writing results loses nothing."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import pktjax
from pktjax import InputError, save_predictions
from pktjax.estimators.predicting import Predictions
from pktjax.writing.files import check_writable, model_files, read_json, write_files
from tests.bkt import oracle

TABLE = pd.DataFrame({"student": ["=1+1", "@x", "-5", "a,b"], "p_correct": [0.1, 0.2, 0.3, 0.4]})


def predictions(*inputs):
    return Predictions(TABLE, {"inputs": [{"name": str(x)} for x in inputs], "seed": np.int64(3)})


def save(folder, **contents):
    contents["run.json"] = {}
    write_files({folder / name: x for name, x in contents.items()}, True, {"inputs": []})


def contents_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_home_path_an_archive_and_formulas(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    save_predictions(predictions(), "~/new/p.csv.gz")
    assert sorted(x.name for x in (tmp_path / "new").iterdir()) == ["p.csv.gz", "p.run.json"]
    assert list(pd.read_csv(tmp_path / "new/p.csv.gz")["student"]) == ["'=1+1", "'@x", "-5", "a,b"]
    assert json.loads((tmp_path / "new/p.run.json").read_text())["seed"] == 3


def test_a_link_is_followed(tmp_path):
    (tmp_path / "link.csv").symlink_to(tmp_path / "real.csv")
    save_predictions(predictions(), tmp_path / "link.csv")
    assert len(pd.read_csv(tmp_path / "real.csv")) == len(TABLE)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("log.csv", "is an input"),
        ("pipe", "not an ordinary file"),
        ("p.parquet", "written as CSV"),
        ("p" * 300, "cannot be written"),
    ],
    ids=range(4),
)
def test_overwrite_replaces_only_results(tmp_path, name, message):
    (tmp_path / "log.csv").write_text("kept")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match=message):
        save_predictions(predictions(tmp_path / "log.csv"), tmp_path / name, overwrite=True)
    assert (tmp_path / "log.csv").read_text() == "kept"


def test_a_model_is_not_saved_over_a_comparisons_record(tmp_path):
    (tmp_path / "model.json").touch()
    check_writable(model_files(tmp_path), overwrite=True)
    (tmp_path / "trainings.csv").write_text("fold")
    with pytest.raises(InputError, match="another command's run"):
        check_writable(model_files(tmp_path), overwrite=True)


def test_a_failure_leaves_the_earlier_files_and_no_drafts(tmp_path):
    save(tmp_path, a=b"earlier", c=b"earlier")
    before = contents_of(tmp_path)
    with pytest.raises(TypeError):
        save(tmp_path, a=b"later", b=object(), c=None)
    assert contents_of(tmp_path) == before


@pytest.fixture(scope="module")
def comparison():
    return pktjax.compare(oracle.small_log(), "item-mean")


@pytest.mark.parametrize("name", ["parameters.csv", "scores.csv", "run.json"])
@pytest.mark.parametrize("earlier", ["nothing", "a run", "a run without checksums"])
def test_a_users_file_is_neither_replaced_nor_deleted(comparison, tmp_path, name, earlier):
    if earlier != "nothing":
        pktjax.save_comparison(comparison, tmp_path)
    if earlier == "a run without checksums":
        (tmp_path / "run.json").write_text(json.dumps(read_json(tmp_path / "run.json")))
    (tmp_path / name).write_text('{"mine": 1}')
    before = contents_of(tmp_path)
    with pytest.raises(InputError, match="--overwrite does not replace it"):
        pktjax.save_comparison(comparison, tmp_path, overwrite=True)
    assert contents_of(tmp_path) == before
    if name == "parameters.csv":
        (tmp_path / name).unlink()
        pktjax.save_comparison(comparison, tmp_path, overwrite=True)


def test_without_checksums_a_file_changed_long_after_its_record_is_the_users(tmp_path):
    (tmp_path / "run.json").write_text('{"versions": {"pktjax": "0.1.0"}}')
    (tmp_path / "report.html").write_text("edited")
    paths = [tmp_path / "report.html", tmp_path / "run.json"]
    check_writable(paths, overwrite=True)
    os.utime(tmp_path / "run.json", (0, 0))
    with pytest.raises(InputError, match="does not replace"):
        check_writable(paths, overwrite=True)


def test_predictions_replace_their_own_files_and_none_of_another_command(tmp_path):
    pktjax.save_model(pktjax.fit(oracle.small_log(), "bkt"), tmp_path)
    write_files({tmp_path / "v.run.json": {"command": "vectors"}}, False, {"inputs": []})
    for _ in range(2):
        save_predictions(predictions(), tmp_path / "p.csv", overwrite=True)
    before = contents_of(tmp_path)
    for name in ("model.safetensors", "parameters.csv", "v.csv"):
        with pytest.raises(InputError, match="another --out"):
            save_predictions(predictions(), tmp_path / name, overwrite=True)
    assert contents_of(tmp_path) == before


@pytest.mark.parametrize("name", ["f.png", "f.pdf", "f.svg"])
def test_a_lone_figure_replaces_only_one_of_pktjaxs(tmp_path, name):
    for _ in range(2):
        write_files({tmp_path / name: Figure()}, True, {"inputs": []})
    Figure().savefig(tmp_path / name)
    with pytest.raises(InputError, match="does not replace"):
        write_files({tmp_path / name: Figure()}, True, {"inputs": []})


@pytest.mark.parametrize("renames", [0, 1])
def test_drafts_left_by_a_kill_are_visible_and_go_with_the_next_save(tmp_path, renames):
    script = f"""
import os, pathlib, sys
from pktjax.writing.files import write_files
steps = iter([pathlib.Path.replace] * {renames} + [lambda *_: os._exit(9)])
pathlib.Path.replace = lambda *paths: next(steps)(*paths)
contents = dict.fromkeys("ab", b"pupil") | {{"run.json": {{}}}}
write_files({{pathlib.Path(sys.argv[1], x): contents[x] for x in contents}}, True, {{"inputs": []}})
"""
    save(tmp_path, a=b"first", b=b"first")
    assert subprocess.run([sys.executable, "-c", script, tmp_path], check=False).returncode == 9
    assert len([*tmp_path.glob("[!.]*.pktjax-draft")]) == 3 - renames
    running, abandoned = (tmp_path / f"{x}.0123abcd.pktjax-draft" for x in "xy")
    running.touch()
    abandoned.touch()
    os.utime(abandoned, (0, 0))
    save(tmp_path, a=b"third", b=None)
    assert set(contents_of(tmp_path)) == {"a", "run.json", running.name}
