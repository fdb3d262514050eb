"""From `pktjax vectors` to a model's results, under the right name and with the record."""

import inspect
import json
import shlex
import sys

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import pktjax
from experiments.eckt_control import shuffled
from pktjax.cli import app, vectors
from pktjax.errors import InputError
from pktjax.features.building import build_features
from pktjax.features.knowledge import code_sha256, to_arrays
from pktjax.knowledge import is_installed, kind_of, save_vectors
from tests.examples import course
from tests.knowledge.helpers import log_of

TABLE = course(6)
SMALL = "+embedding=4+hidden=8"


def run(line):
    return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)


def test_the_command_writes_vectors_texts_and_record(serve, encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MY_KEY", "key-1")
    server = serve(lambda question: "Description: =1+1 is printed.\nConcepts: a, b, c")
    log_of(["x = 1", "y = 2", "x = 1"]).to_csv("log.csv", index=False)
    line = f"vectors log.csv --out v.npz --texts t.csv --cache c --encoder '{encoder}' "
    line += f"--server {server.url} --api-key-env MY_KEY"
    shown = run(line).stdout
    assert "Wrote 2 vectors" in shown
    assert "model-labelled" in shown
    assert server.requests[0][0]["authorization"] == "Bearer key-1"
    assert server.requests[0][1]["model"] == "Qwen/Qwen2.5-Coder-7B-Instruct"

    texts, file = pd.read_csv("t.csv"), np.load("v.npz")
    assert texts["code_sha256"].tolist() == [*file["code_sha256"]]
    assert [*file["code_sha256"]] == [code_sha256("x = 1"), code_sha256("y = 2")]
    assert set(texts["text"]) == {"'=1+1 is printed. Concepts: a, b, c"}
    assert set(texts["labels"]) == {"model-labelled"}
    record = json.loads((tmp_path / "v.run.json").read_text())["vectors"]
    assert (json.loads(str(file["record"])), kind_of("v.npz")) == (record, "text")
    with pytest.raises(InputError, match="--overwrite"):
        run(line)
    assert run(f"{line} --overwrite").exit_code == 0


def test_the_command_and_the_function_have_the_same_defaults():
    command, function = (
        inspect.signature(x).parameters for x in (vectors, pktjax.knowledge_vectors)
    )
    shared = command.keys() & function.keys()
    assert {"encoder", "max_new_tokens"} <= shared
    assert {x: command[x].default for x in shared} == {x: function[x].default for x in shared}


def test_code_vectors_serve_only_eckt_code_and_their_record_reaches_the_run(make, tmp_path):
    made, file = make(TABLE, code_only=True), tmp_path / "v.npz"
    save_vectors(made, file)
    with pytest.raises(InputError, match="for the model eckt-code"):
        pktjax.fit(TABLE, "eckt", vectors=file)
    pktjax.save_model(
        pktjax.fit(TABLE, f"eckt-code{SMALL}", epochs=1, vectors=file), tmp_path / "m"
    )
    fitted = pktjax.load_model(tmp_path / "m")
    assert fitted.run["inputs"][-1]["made_with"] == made.run["vectors"]

    def relabelled(**changes):
        return made.arrays | {"record": np.array(json.dumps(made.run["vectors"] | changes))}

    refused = {
        "for the model eckt\\.": relabelled(kind="text"),
        "was fitted on": relabelled(encoder={"model": "another", "pooling": "first"}),
        "not one that": relabelled(kind="other"),
    }
    for message, given in refused.items():
        with pytest.raises(InputError, match=message):
            pktjax.predict(fitted, TABLE, vectors=given)


def test_plain_vectors_serve_either_model_but_not_both_at_once():
    log, plain = pktjax.read_log(TABLE), np.ones((len(TABLE), 3))
    assert kind_of(plain) is None
    for need in ("text-vectors", "code-vectors"):
        built = build_features(
            log, log.attempts, {"knowledge", need}, pktjax.FeatureSettings(), plain
        )
        assert built.vectors.shape == plain.shape
    with pytest.raises(InputError, match="own run"):
        pktjax.compare(course(), "eckt,eckt-code", vectors=np.ones((len(course()), 3)))


def test_the_control_deals_one_assignments_vectors_among_its_submissions():
    log = pktjax.read_log(course(assignments="ab"))
    codes = log.attempts["code"].unique()
    given = to_arrays(np.arange(len(codes))[:, None], map(code_sha256, codes), None)
    control = shuffled(given, log, "a", seed=0)
    own = pd.Index(given["code_sha256"]).get_indexer(control["code_sha256"])
    assert set(codes[own]) == set(log.attempts.query("assignment == 'a'")["code"])
    assert sorted(control["vectors"].flat) == sorted(own)
    assert (control["vectors"].flat == own).mean() < 0.2
    np.testing.assert_array_equal(shuffled(given, log, "a", seed=0)["vectors"], control["vectors"])


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    assert is_installed()
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert not is_installed()
    with pytest.raises(InputError, match=r'pip install "\.\[knowledge\]"'):
        pktjax.knowledge_vectors(TABLE)


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (TABLE.assign(code=" "), {}, "has no code"),
        (TABLE, {"generator": "any"}, "takes no --generator"),
        (TABLE, {"batch_size": 0}, "--batch-size must be at least 1"),
        (TABLE, {"assignments": "z"}, "no assignment 'z'"),
        (TABLE, {"device": "abacus"}, "--device abacus"),
    ],
)
def test_bad_input_says_why(make, table, settings, message):
    with pytest.raises(InputError, match=message):
        make(table, code_only=True, **settings)
