"""The HTML report, as a parser reads it."""

import re
from html.parser import HTMLParser

import jinja2
import numpy as np
import pandas as pd
import pytest

import pktjax
from pktjax.report.charts import Axis, pens_for, roc_chart
from pktjax.report.comparison_page import documents_of
from tests.predictions import predictions

SCRIPT, ATTRIBUTE, FORMULA = (
    "<script>alert(1)</script>",
    '"><img src=x onerror=y>',
    "=$a_1$&{{ 1 }}",
)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.fixture(scope="module")
def evaluation():
    noise = {SCRIPT: 0.3, FORMULA: 2, "Students": 3}
    table = predictions(assignments=[ATTRIBUTE, "b"], noise=noise)
    table = table.replace({"problem": {"p": SCRIPT}}).assign(data="simulated", flaws="trust-ties")
    return pktjax.evaluate(table, replicates=50)


@pytest.mark.parametrize("escaping", [True, False])
def test_names_stay_text_only_by_escaping(evaluation, monkeypatch, escaping):
    real = jinja2.Environment
    if not escaping:
        monkeypatch.setattr(jinja2, "Environment", lambda **x: real(**x | {"autoescape": False}))
    page = Page(documents_of(evaluation)["report.html"].decode())
    assert page.tags.isdisjoint({"script", "img", "link", "a"}) == escaping
    assert page.attributes.isdisjoint({"src", "href", "onerror"}) == escaping
    assert ({SCRIPT, ATTRIBUTE, FORMULA} <= {*page.texts}) == escaping


def test_the_files_say_what_holds_and_name_no_student(evaluation, tmp_path):
    pktjax.save_evaluation(evaluation, tmp_path)
    assert not any("learner-" in x.read_text() for x in tmp_path.iterdir())
    html = (tmp_path / "report.html").read_text()
    texts = Page(html).texts
    assert {"Simulated data", "With flaws: trust-ties"} <= {*texts}
    assert texts.index(evaluation.statistics.verdict.findings[0]) < texts.index("AUC")
    assert {f"{x:.3f}" for x in evaluation.metrics["auc"]} <= {*texts}
    assert not re.search(r"\bnan\b", html, re.IGNORECASE)
    for name in ("metrics.tex", "differences.tex"):
        latex = (tmp_path / name).read_text()
        assert r"=\$a\_1\$\&\{\{ 1 \}\} &" in latex
        assert latex.count("simulated data") == latex.count(r"\begin{table}") == 3
    assert f"'{FORMULA}" in {*pd.read_csv(tmp_path / "differences.csv")["model"]}


def test_the_thinned_roc_curve_has_the_aucs_area(evaluation):
    own, metrics = (
        x.query("assignment == 'b'") for x in (evaluation.predictions, evaluation.metrics)
    )
    lines = roc_chart(own, pens_for(metrics["model"])).lines
    areas = [np.trapezoid(line.y, line.x) for line in lines]
    assert areas == pytest.approx(list(metrics["auc"]), abs=0.005)


@pytest.mark.parametrize("values", [[0.61, 0.8], [-3e-5, 0], [0.5], [1, 100], [np.nan], [0, 0]])
def test_an_axis_holds_its_values(values):
    axis = Axis.around("", np.array(values))
    places = axis.place(values)
    assert 2 <= len(axis.ticks) <= 7
    assert not ((places < -1e-9) | (places > 1 + 1e-9)).any()
