"""What a reader who is not a statistician sees, and names in any script."""

import shutil
import subprocess
import warnings

import pandas as pd
import pytest

import pktjax
from pktjax.evaluation.verdict import verdict_on
from pktjax.report import console
from pktjax.report.fonts import family_with
from pktjax.report.typesetting import to_latex
from tests.examples import course

TABLE = course(120).drop(columns=["assignment", "code", "score", "language"])
NAMES = ["循环", "Циклы", "βρόχοι", "Zoë & Łukasz", "þú ą", r"\input{x}%", "\U000e0041"]


@pytest.fixture(scope="module")
def comparison():
    return pktjax.compare(TABLE, "item-mean,best-lr")


def test_the_report_and_the_console_explain_themselves_and_show_no_all(
    comparison, tmp_path, capsys
):
    pktjax.save_comparison(comparison, tmp_path)
    console.show_comparison(comparison)
    page, shown = (tmp_path / "report.html").read_text(), capsys.readouterr().out
    for text in (page, shown):
        assert "24 of the 120 students were scored" in text
        assert "Use best-lr: it predicts better" in text
    assert "Guessing scores 0.5" in page
    assert "It ignores the student." in page
    assert "Assignment all" not in page + (tmp_path / "metrics.tex").read_text()
    assert ("95% interval" in shown, "±" in shown, "assignment" in shown) == (True, False, False)


def test_a_flawed_run_recommends_nothing(capsys):
    console.show_comparison(pktjax.compare(TABLE, "item-mean,best-lr", flaws="trust-ties"))
    assert "Use best-lr" not in capsys.readouterr().out


@pytest.mark.parametrize(("low", "has_reason"), [(0.001, True), (-0.001, False)])
def test_an_interval_that_excludes_zero_without_a_finding_gets_its_reason(
    comparison, low, has_reason
):
    statistics = comparison.statistics
    gaps = statistics.differences.assign(significant=False, low=low)
    verdict = str(verdict_on(statistics.scores, gaps, {"all": "Overall"}, flaws=()))
    assert "cannot be told apart" in verdict
    assert ("for one pair alone" in verdict) == has_reason


def test_results_print_briefly(comparison):
    fitted = pktjax.fit(TABLE, "bkt")
    results = comparison, fitted, pktjax.predict(fitted, TABLE), pktjax.read_log(TABLE)
    for result in (*results, pktjax.evaluate(comparison.predictions), pktjax.cross_validate(TABLE)):
        assert 1 <= len(repr(result).splitlines()) < 20
    assert "best-lr has the highest AUC" in repr(comparison)


def test_names_in_any_script_are_drawn_or_spelled_and_never_a_box(tmp_path):
    table = TABLE.assign(
        skill=TABLE["problem"].map(
            dict(zip(["p0", "p1", "p2"], [*NAMES[:2], "\U00012000"], strict=True))
        )
    )
    figure = pktjax.plot_mastery(pktjax.predict(pktjax.fit(table, "bkt"), table), table, "s1")
    with warnings.catch_warnings(action="error"):  # matplotlib warns of each missing glyph
        figure.savefig(tmp_path / "mastery.png")
    titles = " ".join(axes.get_title() for axes in figure.axes)
    assert "Циклы" in titles
    assert ("循环" if family_with(frozenset("循环")) else "<U+5FAA>") in titles


@pytest.mark.parametrize(("engine", "shown"), [("pdflatex", "U+0426"), ("lualatex", "Циклы")])
def test_the_latex_compiles(engine, shown, comparison, tmp_path):
    if not (shutil.which(engine) and shutil.which("pdftotext")):
        pytest.skip(f"needs {engine} and pdftotext")
    pktjax.save_comparison(comparison, tmp_path)
    (tmp_path / "names.tex").write_text(to_latex(pd.DataFrame({"skill": NAMES}), "Names"))
    tables = r"\input{names}\input{metrics}\input{differences}"
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}{tables}\end{{document}}"
    )
    run = {"cwd": tmp_path, "check": True, "capture_output": True}
    subprocess.run([engine, "-halt-on-error", "-interaction=nonstopmode", "paper.tex"], **run)
    text = subprocess.run(["pdftotext", "paper.pdf", "-"], **run).stdout.decode()
    assert all(x in text for x in (shown, "best-lr", "input"))
    assert "Missing character" not in (tmp_path / "paper.log").read_text(errors="replace")
