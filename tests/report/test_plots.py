import dataclasses
import io
import re
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest

import pktjax
from pktjax.code import extract_paths
from pktjax.errors import InputError
from pktjax.features.attempts import RESERVED_IDS, UNKNOWN
from pktjax.models import ECKT, CodeDKT
from pktjax.report.plots import attention_table, mastery_table, plot_attention, plot_mastery
from tests.examples import course, shrink

AWKWARD = "$\\alpha$ <b>"
# Each token that can end a path occurs once, so `str.index` finds it.
SOURCE = "# é € 中 $x^$\r\nif größe:\r\n\tzähler = '$\\oops$ ü' + 17\r\n\r\n\tdone\t*= 42\r\n"
TOKENS = ["größe", "zähler", "=", "'$\\oops$ ü'", "+", "17", "done", "*=", "42"]


def svg_texts(figure):
    buffer = io.BytesIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(buffer, format="svg")
    return [x.text for x in ElementTree.fromstring(buffer.getvalue()).findall(".//{*}text")]


@pytest.fixture
def log():
    """Out of time order in the file."""
    rows = [("b", 4, 1), ("a", 3, 1), ("a", 1, 0), ("b", 2, 0), ("a", 5, 0)]
    table = pd.DataFrame(rows, columns=["skill", "order", "correct"]).assign(student="ann-007")
    table = pd.concat([table, table.assign(student="bob")], ignore_index=True)
    return table.assign(problem="p" + table["skill"])


def predicted(log, **columns):
    return log[["student", "problem", "correct"]].assign(row=log.index, **columns)


def drawn(axes):
    return [line.get_xydata().round(6).tolist() for line in axes.lines]


def test_chances_and_answers_are_drawn_in_time_order_and_never_called_mastery(log):
    figure = plot_mastery(predicted(log, p_correct=log["order"] / 10), log, "ann-007")
    a, b = figure.axes
    assert (a.get_title(), b.get_title()) == ("a", "b")
    assert drawn(a) == [[[1, 0.1], [3, 0.3], [5, 0.5]], [[3, 1.12]], [[1, -0.12], [5, -0.12]]]
    assert drawn(b) == [[[2, 0.2], [4, 0.4]], [[4, 1.12]], [[2, -0.12]]]
    text = " ".join(svg_texts(figure)).lower()
    assert "chance of success" in text
    assert "mastery" not in text
    assert "ann-007" not in text


def test_bkt_is_drawn_as_mastery(log):
    predictions = pktjax.predict(pktjax.fit(log, "bkt"), log)
    figure = plot_mastery(predictions, log, "ann-007", skills="a", show_student=True)
    (axes,) = figure.axes
    expected = predictions.table.set_index("row")["mastery_after"][[2, 1, 4]]
    np.testing.assert_allclose(axes.lines[0].get_ydata(), expected)
    assert figure.get_supylabel() == "Mastery"
    assert "ann-007" in figure.get_suptitle()


def test_folds_are_averaged_and_models_kept_apart(log):
    parts = [
        predicted(log, model="dkt", fold=k, p_correct=p) for k, p in enumerate([0.1, 0.2, 0.6])
    ]
    parts.append(predicted(log, model="bkt", fold=0, p_correct=0.5, mastery_after=0.9))
    predictions = pd.concat(parts).assign(data="simulated", flaws="trust-ties")
    table = mastery_table(predictions, log, "bob")
    assert table["attempt"].tolist() == [1, 1, 2, 2, 3, 3, 4, 4, 5, 5]
    distinct = table[["model", "quantity", "low", "value", "high"]].round(6).drop_duplicates()
    assert sorted(distinct.to_numpy().tolist()) == [
        ["bkt", "mastery", 0.9, 0.9, 0.9],
        ["dkt", "chance", 0.1, 0.3, 0.6],
    ]
    title = plot_mastery(predictions, log, "bob").get_suptitle()
    assert "simulated" in title
    assert "trust-ties" in title


def test_names_stay_text(log):
    log = log.assign(skill=AWKWARD + "\x01!", student=AWKWARD, order=range(10))
    predictions = predicted(log, p_correct=0.5, model="_" + AWKWARD)
    texts = svg_texts(plot_mastery(predictions, log, AWKWARD, show_student=True))
    assert sum(AWKWARD in text for text in texts if text) == 3


def test_of_too_many_skills_the_most_attempted_are_drawn(log, monkeypatch):
    monkeypatch.setattr("pktjax.report.plots.mastery.MOST_PANELS", 1)
    log = log.assign(order=log["order"] % 2)  # b comes first
    figure = plot_mastery(predicted(log, p_correct=0.5), log, "bob")
    assert [axes.get_title() for axes in figure.axes] == ["a"]
    assert "1 most attempted of 2" in figure.get_suptitle()


def test_a_wrong_log_student_or_skill_is_refused(log):
    predictions = predicted(log, p_correct=0.5)
    for arguments, options, cause in [
        ((predictions, log[::-1], "bob"), {}, "not the log of these predictions"),
        ((predictions, log.assign(correct=1), "bob"), {}, "`correct` differs in row 7"),
        ((predictions, log, "cat"), {}, "has no student 'cat'"),
        ((predictions[:5], log, "bob"), {}, "test students only"),
        ((predictions.drop(columns="row"), log, "bob"), {}, "no column `row`"),
        ((predictions, log, "bob"), {"skills": ["a", "c"]}, "no predicted attempt on 'c'"),
    ]:
        with pytest.raises(InputError, match=cause):
            plot_mastery(*arguments, **options)


@pytest.fixture(scope="module")
def fitted():
    return pktjax.fit(course(8), shrink(CodeDKT(axis="paths")), epochs=1)


def submission(code=SOURCE, **columns):
    usual = {"student": "ann-007", "assignment": "a", "problem": "p1", "correct": 0}
    return pd.DataFrame([{**usual, "code": code, "language": "python", **columns}])


def with_model(fitted, model):
    predictor = dataclasses.replace(fitted.predictors["a"], model=model)
    return fitted._replace(estimator=pktjax.Network(model), predictors={"a": predictor})


def weights_by_hand(fitted, code, problem, correct):
    """softmax(w . tanh(W [start; end; path; x] + b)), from the parameters and the vocabulary."""
    predictor, found = fitted.predictors["a"], extract_paths([code], ["python"])
    params, vocabulary = predictor.params["params"]["encoder"], predictor.vocabulary

    def vector(table, known, identity):
        row = [*known].index(identity) + RESERVED_IDS if identity in known else UNKNOWN
        return np.asarray(params[table])[row]

    items = [*predictor.items]
    response = np.eye(2 * len(items))[items.index(problem) + len(items) * (not correct)]
    inputs = [
        [
            *vector("token_table", vocabulary.tokens, start),
            *vector("token_table", vocabulary.tokens, end),
            *vector("path_table", vocabulary.paths, path),
            *response,
        ]
        for start, path, end in found.parts[found.paths[0][found.paths[0] >= 0]]
    ]
    scores = np.tanh(np.array(inputs) @ params["kernel"] + params["bias"]) @ params["query"]
    return np.exp(scores) / np.exp(scores).sum()


def test_the_weights_are_the_models_for_that_problem_and_outcome(fitted):
    code, seen = "def f(total):\n    return total + 1 - novel\n", []
    for problem, correct in [("p1", 0), ("p1", 1), ("p2", 1)]:
        log = pd.concat([submission(), submission(code, problem=problem, correct=correct)])
        table = attention_table(fitted, log, 1)
        seen.append(weights_by_hand(fitted, code, problem, correct))
        np.testing.assert_allclose(table["weight"], seen[-1], rtol=1e-4)
        assert table["known"].any()
        assert not table["known"][table["end"] == "novel"].any()
    assert not np.allclose(seen[0], seen[1], rtol=1e-3)
    assert not np.allclose(seen[1], seen[2], rtol=1e-3)


def test_eckt_needs_no_vectors_for_its_attention():
    data = course(8)
    vectors = np.random.default_rng(0).normal(size=(len(data), 4))
    eckt = pktjax.fit(data, shrink(ECKT(axis="paths")), epochs=1, vectors=vectors)
    weights = attention_table(eckt, submission(), 0)["weight"]
    np.testing.assert_allclose(weights, weights_by_hand(eckt, SOURCE, "p1", 0), rtol=1e-4)


def picture(figure):
    """The characters of the source's axes by row and column, and those under each shade."""
    axes, cells = figure.axes[0], {}
    for text in axes.texts:
        x, y = text.get_position()
        if x >= 0 and text.get_ha() == "left":
            cells |= {(int(y), x + k): character for k, character in enumerate(text.get_text())}
    shaded = {
        "".join(cells.get((int(x.get_y()), x.get_x() + k), " ") for k in range(x.get_width())): x
        for x in axes.patches
        if x.get_gid() != "unread"
    }
    return cells, shaded


def test_the_shaded_tokens_are_the_ends_of_the_paths(fitted):
    table = attention_table(fitted, submission(), 0)
    assert table["weight"].sum() == pytest.approx(1)
    for end in ("start", "end"):
        assert table[f"{end}_from"].tolist() == [SOURCE.index(x) for x in table[end]]
        assert (table[f"{end}_to"] - table[f"{end}_from"]).equals(table[end].str.len())

    figure = plot_attention(fitted, submission(), 0)
    cells, shaded = picture(figure)
    assert [*shaded] == TOKENS
    lines = SOURCE.replace("中", "\ufffd").expandtabs(4).splitlines()
    assert cells == {
        (y, x.start()): x[0] for y, line in enumerate(lines) for x in re.finditer(r"\S", line)
    }
    shares = [table["weight"] @ table[["start", "end"]].eq(x).sum(axis=1) / 2 for x in TOKENS]
    assert figure.axes[1].get_xlim() == pytest.approx((0, max(shares)))
    lightness = [sum(patch.get_facecolor()) for patch in shaded.values()]
    assert np.corrcoef(shares, lightness)[0, 1] < -0.98

    texts = svg_texts(figure)
    assert {"$x^$", "'$\\oops$"} <= set(texts)
    assert not re.search("ann-007|Unread", " ".join(texts))
    titled = plot_attention(fitted, submission(), 0, show_student=True)
    assert "ann-007" in titled.axes[0].get_title()


def test_what_lies_past_the_cap_on_paths_is_shown_as_unread(fitted):
    code = "".join(f"a{k} = {k}\n" for k in range(2000))
    spread = pktjax.attention_table(fitted, submission(code), 0)
    assert (len(spread), spread["end_to"].max() > 0.9 * len(code)) == (100, True)
    assert "Unread" not in " ".join(svg_texts(plot_attention(fitted, submission(code[:600]), 0)))
    first = dataclasses.replace(fitted.features, paths=pktjax.PathSettings(keep="first"))
    figure = plot_attention(fitted._replace(features=first), submission(code), 0)
    cells, shaded = picture(figure)
    (unread,) = (x.get_path() for x in figure.axes[0].patches if x.get_gid() == "unread")
    last = max((int(x.get_y()), x.get_x() + x.get_width()) for x in shaded.values())
    covered = {(y, x) for y, x in cells if unread.contains_point((x + 0.5, y + 0.5))}
    assert covered == {cell for cell in cells if cell >= last} != set()
    assert "Unread by the model: past the first 100 paths" in svg_texts(figure)
    assert figure.get_figheight() < 15


def test_where_the_parser_gave_up_is_shown_as_unread(fitted):
    figure = plot_attention(fitted, submission("a = b\n" + "; " * 3 + "? " * 3000), 0)
    assert "Unread by the model: the parser gave up" in svg_texts(figure)


def test_a_supplied_token_is_marked(fitted):
    figure = plot_attention(fitted, submission("int f() { return a }", language="java"), 0)
    assert [line.get_xdata()[0] for line in figure.axes[0].lines] == [len("int f() { return a")]


def test_what_has_no_attention_is_refused(fitted):
    over_time = dataclasses.replace(fitted.predictors["a"].model, axis="time")
    for model, log, row, cause in [
        (pktjax.fit(course(8), "item-mean"), submission(), 0, "item-mean has no attention"),
        (with_model(fitted, over_time), submission(), 0, "axis=time"),
        (fitted, submission(), 1, "no attempt whose `row` is 1"),
        (fitted, submission(assignment="z"), 0, "not fitted on assignment 'z'"),
        (fitted, submission(problem="new"), 0, "not trained on problem 'new'"),
        (fitted, submission("# nothing"), 0, "row 0: the code gives no paths"),
        (fitted, submission(""), 0, "row 0: the code gives no paths"),
    ]:
        with pytest.raises(InputError, match=cause):
            plot_attention(model, log, row)
