"""`pktjax audit`, and the manual's examples, run as a user runs them."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.examples import course
from tests.test_cli import run as run

MANUAL = (Path(__file__).parents[2] / "docs" / "audit.md").read_text()
EXAMPLES, OUTPUTS = (re.findall(f"```{x}\n(.*?)```", MANUAL, re.DOTALL) for x in ("python", "text"))
MODELS = """
def causal(table):
    earlier = table.groupby("student")["correct"].shift(fill_value=0)
    return 0.2 + 0.6 * earlier.groupby([table["student"], table["order"]]).transform("first")

def leaky(table):
    return 0.2 + 0.6 * table["correct"]

def broken(table):
    raise SystemExit(1)
"""


def test_the_exit_status_and_the_figure(run, tmp_path):
    (tmp_path / "audited.py").write_text(MODELS)
    (tmp_path / "unloadable.py").write_text("1 / 0")
    course(8).to_csv("log.csv", index=False)

    status, shown, _ = run("audit --model audited:causal log.csv --skip padding")
    assert (status, "No leak in 6 checks" in shown, "skipped" in shown) == (0, True, True)
    status, shown, _ = run("audit --model audited:leaky --figure matrix.png")
    assert (status, "own-answer: a prediction reads" in shown) == (1, True)
    assert (tmp_path / "matrix.png").read_bytes().startswith(b"\x89PNG")

    for options, cause in {
        "--model audited:broken": "audited.py, line 10",
        "--model audited:absent": "absent",
        "--model unloadable:model": "ZeroDivisionError",
        "--model audited:causal+w0": "no settings",
        "--model dtk": "no model 'dtk'",
        "--saved nowhere": "nowhere",
        "": "--model",
        "--model audited:leaky missing.csv": "missing.csv",
        "--model audited:leaky --figure matrix.png": "already exists",
        "--model audited:leaky --figure matrix.txt": ".png",
        "--model audited:leaky --flaw trust-ties": "are for --pipeline",
        "--pipeline audited:leaky --longest 9": "cannot go with",
        "--pipeline audited:leaky": "must return a DataFrame",
        "--pipeline audited:broken": "audited.py, line 10",
        "--pipeline bkt --flaw ties": "no flaw 'ties'",
    }.items():
        status, shown, logged = run(f"audit {options}")
        assert (status, shown, logged.count("\n"), cause in logged) == (2, "", 1, True), logged


def test_the_manuals_pipeline_fails_as_told_until_it_is_mended(run, tmp_path):
    (example,) = (x for x in EXAMPLES if "def my_pipeline" in x)
    (tmp_path / "flawed.py").write_text(example)
    (tmp_path / "mended.py").write_text(example.replace("ease = table.", "ease = training."))
    status, shown, _ = run("audit --pipeline flawed:my_pipeline")
    assert (status, " ".join(OUTPUTS[1].split()) in " ".join(shown.split())) == (1, True), shown
    status, shown, _ = run("audit --pipeline mended:my_pipeline")
    assert (status, "No leak in 8 checks" in shown) == (0, True)


def test_a_plain_function_needs_neither_jax_nor_hypothesis(tmp_path):
    (tmp_path / "audited.py").write_text(MODELS)
    blocked = "import sys; sys.modules.update(jax=None, hypothesis=None)"
    script = f"{blocked}; import pktjax.cli; pktjax.cli.main()"
    command = [sys.executable, "-c", script, "audit", "--model", "audited:causal"]
    subprocess.run(command, cwd=tmp_path, check=True)


def test_the_manual_reaches_a_failing_test_in_ten_lines():
    (first, *others), told = EXAMPLES, OUTPUTS[0]
    names = {}
    exec(first, names)
    assert len(first.splitlines()[1:]) <= 10  # after the file's name
    with pytest.raises(AssertionError) as failure:
        names["test_my_model_is_causal"]()
    assert " ".join(told.split()[1:]) in " ".join(str(failure.value).split())

    for example in (x for x in others if "from pykt" not in x):
        exec(example, names)
    names["test_my_dkt_is_causal"]()
