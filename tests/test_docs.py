"""The examples of the manual and of the docstrings run, and the links lead somewhere."""

import doctest
import inspect
import re
import shutil
import subprocess
import sys
from hashlib import sha256
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import jax
import jupytext
import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import pktjax
from pktjax.estimators.grid import GRIDS, Grid
from pktjax.knowledge import is_installed
from tests.pages import ROOT, blocks, commands, run_page

TUTORIAL = ROOT / "docs/tutorial.md"
PAGES = [ROOT / "README.md", ROOT / "data/README.md"]
PAGES += sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("experiments/*.md")])
PUBLIC = {
    getattr(module, name): name
    for module in (pktjax, pktjax.models, pktjax.bkt, pktjax.auditing)
    for name in module.__all__
    if callable(getattr(module, name))
}
SMALL = {"students": 28, "assignments": 1, "problems": 3}

# A pattern for each example that is not run, and why. The options of commands are still checked.
LEFT_OUT = {
    r"pip install|source \.venv": "installs; .ci/run does that",
    r"pktjax demo": "makes its own, larger course; .ci/wheel runs it",
    r"git clone|data/(C-Pack|cpack|codeworkout|assist|piech)|skill_builder": "needs real data",
    r"vectors log.csv --out": "downloads a generator of 15 GB",
    r"--server ": "needs a server",
    r"from pykt|experiments/audit_pykt": "needs pyKT; tests/auditing/test_pykt.py does the same",
    r"experiments/benchmark": "a benchmark, which takes up to hours",
}
NEEDS_THE_EXTRA = r"import torch|pktjax vectors"


def is_left_out(example):
    patterns = [*LEFT_OUT] if is_installed() else [*LEFT_OUT, NEEDS_THE_EXTRA]
    return any(re.search(pattern, example) for pattern in patterns)


@pytest.fixture(scope="module")
def readers_files(tmp_path_factory):
    """What the pages take their reader to have, all simulated."""
    folder = tmp_path_factory.mktemp("reader")
    course = pktjax.simulate_course(tmp_path_factory.mktemp("course"), **SMALL)
    columns = ["student", "problem", "time", "score", "code", "language"]
    table = pktjax.read_log(course).attempts[columns].assign(assignment="A")
    table = table.groupby(["student", "problem"]).tail(3)
    is_new = table["student"].isin(table["student"].unique()[:4])
    table[~is_new].to_csv(folder / "log.csv", index=False)
    table[is_new].to_csv(folder / "new.csv", index=False)
    digests = [sha256(code.encode()).hexdigest() for code in table["code"].unique()]
    vectors = np.random.default_rng(0).normal(size=(len(digests), 8))
    for name in ("vectors.npz", *([] if is_installed() else ["code.npz"])):
        np.savez(folder / name, vectors=vectors, code_sha256=digests)
    shutil.copytree(ROOT / "tests/reading/cases", folder, dirs_exist_ok=True)
    (folder / "my_module.py").write_text("def my_model(table):\n    return [0.5] * len(table)\n")
    return folder


@pytest.fixture
def folder(readers_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(readers_files, tmp_path / "reader"))
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    yield
    for file in Path().glob("*.py"):
        sys.modules.pop(file.stem, None)


@pytest.fixture
def short_trainings(monkeypatch):
    """Courses are small, the default grid has one narrow setting, and none has over two epochs."""
    simulate = pktjax.simulate_course
    monkeypatch.setattr(pktjax, "simulate_course", lambda folder, **_: simulate(folder, **SMALL))
    narrow = Grid(learning_rate=[0.008], settings={"embedding": [4], "hidden": [8]})
    monkeypatch.setitem(GRIDS, "quick", narrow)
    two = property(lambda grid: 2, lambda grid, value: vars(grid).update(max_epochs=value))
    monkeypatch.setattr(Grid, "max_epochs", two)


@pytest.mark.usefixtures("folder", "short_trainings")
@pytest.mark.parametrize(
    "page", [x for x in PAGES if x != TUTORIAL], ids=lambda page: str(page.relative_to(ROOT))
)
def test_examples_run(page):
    run_page(page.read_text(), is_left_out)


@pytest.mark.usefixtures("folder", "short_trainings")
def test_the_tutorial_runs_as_a_notebook():
    cells = [x.source for x in jupytext.read(TUTORIAL).cells if x.cell_type == "code"]
    assert cells == [block.strip() for _, block in blocks(TUTORIAL.read_text())]
    names = {"__name__": "__main__"}
    for cell in cells:
        exec(cell, names)
    assert np.isfinite(names["sweep"].best_score).all()


def failures_in(docstring):
    names = {"pktjax": pktjax, "jax": jax, "jnp": jax.numpy, "np": np, "pd": pd}
    examples = doctest.DocTestParser().get_doctest(docstring, names, "the docstring", None, 0)
    return doctest.DocTestRunner(verbose=False).run(examples).failed


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize(
    "public", [x for x in PUBLIC if ">>>" in (x.__doc__ or "")], ids=PUBLIC.get
)
def test_a_docstrings_examples_run(public):
    assert failures_in(inspect.getdoc(public)) == 0


def test_a_wrong_result_in_a_docstring_is_caught():
    assert failures_in(">>> pktjax.Seeds().split\n2") == 1


def test_every_public_name_has_a_docstring():
    """Dataclasses and named tuples make one up from their signature."""
    made_up = [
        name for x, name in PUBLIC.items() if (x.__doc__ or f"{name}(").startswith(f"{name}(")
    ]
    assert made_up == []


@pytest.mark.parametrize("pattern", [*LEFT_OUT, NEEDS_THE_EXTRA])
def test_nothing_is_left_out_that_is_no_longer_there(pattern):
    examples = [
        example
        for page in PAGES
        for language, block in blocks(page.read_text())
        for example in (commands(block) if language == "sh" else [block])
    ]
    assert any(re.search(pattern, example) for example in examples)


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize(
    ("language", "example", "error"),
    [
        ("python", "import pktjax\npktjax.read_logs('log.csv')", AttributeError),
        ("python", "def test_it():\n    assert False", AssertionError),
        ("python", "def test_it():  # fails\n    pass", pytest.fail.Exception),
        ("sh", "pktjax inspect log.csv\npktjax inspect other.csv", AssertionError),
        ("sh", "pktjax inspect log.csv  # exits 1", AssertionError),
        ("sh", "cat other.csv\ntrue", subprocess.CalledProcessError),
        ("bash", "true", AssertionError),
        # These are left out, and their options are wrong.
        ("sh", "pktjax inspect data/cpack --no-such-option", AssertionError),
        ("sh", "python experiments/piech2015.py data/piech2015 --no-such-option", AssertionError),
        ("sh", "python experiments/reevaluation.py data/cpack --out", AssertionError),
        ("sh", "python experiments/no_such_script.py data/cpack", FileNotFoundError),
    ],
)
def test_a_broken_example_is_caught(language, example, error):
    with pytest.raises(error):
        run_page(f"```{language}\n{example}\n```", is_left_out)


def anchors(page):
    """As GitHub makes them from headings."""
    tokens = MarkdownIt().parse(page.read_text())
    titles = [b.content for a, b in pairwise(tokens) if a.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    tokens = MarkdownIt().enable("table").parse(page.read_text())
    inline = [child for token in tokens for child in token.children or []]
    for link in filter(None, (x.attrGet("href") or x.attrGet("src") for x in inline)):
        scheme, _, path, _, anchor = urlsplit(unquote(link))
        target = page.parent / path if path else page
        if not scheme and (not target.exists() or (anchor and anchor not in anchors(target))):
            yield link


def test_links_lead_somewhere():
    pages = [*PAGES, ROOT / "CHANGELOG.md"]
    assert [(page.name, link) for page in pages for link in broken_links(page)] == []


def test_a_broken_link_is_caught(tmp_path):
    (page := tmp_path / "a.md").write_text(
        "# `Fit`, again\n[a](a.md#fit-again) [b](#fit) [c](b.md) ![d](d.png) [e](https://e.example)"
    )
    assert list(broken_links(page)) == ["#fit", "b.md", "d.png"]
