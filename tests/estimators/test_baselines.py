"""The baselines against features counted row by row, and through `compare` and a saved model."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from scipy.stats import norm
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

import pktjax
from pktjax.estimators.regression import PENALTIES
from tests.examples import graded_course


@pytest.fixture(scope="module")
def table():
    return graded_course(students=30)


def counted(table, model, sees_ties=False):
    """A dictionary of features for each row."""
    rows = table.to_dict("records")
    for number, row in enumerate(rows):
        earlier = [
            x
            for other, x in enumerate(rows)
            if x["student"] == row["student"]
            and (x["order"], other * sees_ties) < (row["order"], number * sees_ties)
        ]
        scale, groups, features = np.log1p if model == "best-lr" else float, {}, {}
        for skill in row["skill"].split("~~"):
            features[skill], groups[skill] = 1, [x for x in earlier if skill in x["skill"]]
        if model == "best-lr":
            features[row["problem"]], groups["all"] = 1, earlier
            groups["problem"] = [x for x in earlier if x["problem"] == row["problem"]]
        for name, group in groups.items():
            for answer in (0, 1):
                features[f"{name} {answer}"] = scale(sum(x["correct"] == answer for x in group))
        yield features


@pytest.mark.parametrize("model", ["pfa", "best-lr"])
@pytest.mark.parametrize("sees_ties", [False, True])
def test_a_regression_equals_one_on_features_counted_by_hand(table, model, sees_ties):
    design = DictVectorizer().fit_transform(counted(table, model, sees_ties))
    oracle = LogisticRegression(C=0.5, tol=1e-10, max_iter=5000).fit(design, table["correct"])
    found = pktjax.predict(pktjax.fit(table, f"{model}+penalty=2"), table).table["p_correct"]
    assert np.allclose(found, oracle.predict_proba(design)[:, 1], atol=1e-4) != sees_ties


def test_item_mean_is_a_problems_share_correct_with_one_more_average_answer():
    rows = pd.DataFrame({"student": [*"abcd"], "problem": [*"pppq"], "correct": [1, 1, 0, 0]})
    found = pktjax.predict(pktjax.fit(rows, "item-mean"), rows.assign(problem=[*"pqqz"])).table
    assert found["p_correct"].tolist() == pytest.approx([2.5 / 4, 0.5 / 2, 0.5 / 2, 0.5])
    assert found["unseen"].tolist() == [False, False, False, True]


@pytest.mark.parametrize("model", ["item-mean", "pfa", "best-lr", "das3h", "irt+adapts=false"])
def test_a_log_of_one_class_and_a_saved_model(table, model, tmp_path):
    sure = pktjax.predict(pktjax.fit(table.assign(correct=1, score=1), model), table).table[
        "p_correct"
    ]
    assert sure.between(0.99, 1, inclusive="neither").all()
    fitted = pktjax.fit(table, model)
    pktjax.save_model(fitted, tmp_path)
    saved = pktjax.predict(pktjax.load_model(tmp_path), table).table
    pd.testing.assert_frame_equal(saved, pktjax.predict(fitted, table).table, check_exact=True)


def test_compare_tunes_the_penalty_on_fold_0_and_hands_it_to_fit(table):
    comparison = pktjax.compare(table, ["best-lr", "pfa+penalty=3", "item-mean"])
    tried = comparison.trainings.query("fold == 0").set_index("model")
    best = tried.loc["best-lr"].sort_values("validation_auc")
    assert sorted(best["penalty"]) == sorted(PENALTIES)
    assert best["chosen"].tolist() == [False, False, False, True]
    assert tried.loc["pfa+penalty=3", "penalty"] == 3
    fitted = pktjax.fit(table, "best-lr", tuned=comparison.settings)
    assert fitted.predictors["a"].model.penalty == best["penalty"].iloc[-1]
    assert comparison.predictions.groupby("model")["row"].apply(tuple).nunique() == 1


@pytest.mark.parametrize("clocks", [[], ["time", "order"]])
def test_the_verdict_says_when_only_the_file_gave_the_order(table, clocks):
    cautions = pktjax.compare(table.drop(columns=clocks), "item-mean").statistics.verdict.cautions
    assert any("no time or order" in x for x in cautions) == bool(clocks)


def spaced(table):
    """With gaps from minutes to months, some of which are a window's length exactly."""
    step = table.groupby(["student", "order"]).ngroup()
    hours = np.random.default_rng(0).choice([0.25, 0.5, 1, 23, 24, 144, 700], step.max() + 1)
    return table.assign(time=pd.Timestamp("2024") + pd.to_timedelta(hours.cumsum()[step], "h"))


def in_windows(table, from_own_time=False):
    rows = table.to_dict("records")
    for row, features in zip(rows, counted(table, "best-lr"), strict=True):
        earlier = [x for x in rows if x["student"] == row["student"] and x["order"] < row["order"]]
        if "time" in table:
            now = max((x["time"] for x in earlier + [row] * from_own_time), default=None)
            lengths = [pd.Timedelta(x) for x in ("1h", "1D", "7D", "30D")]
            windows = [[x for x in earlier if now - x["time"] < length] for length in lengths]
        else:
            steps = sorted({x["order"] for x in earlier})
            windows = [[x for x in earlier if x["order"] in steps[-n:]] for n in (1, 4, 16, 64)]
        for number, window in enumerate(windows):
            for x in window:
                shared = {*x["skill"].split("~~")} & {*row["skill"].split("~~")}
                for name in ("all", *shared, *["problem"] * (x["problem"] == row["problem"])):
                    key = f"{name} {x['correct']} in {number}"
                    features[key] = np.log1p(1 + np.expm1(features.get(key, 0)))
        yield features


@pytest.mark.parametrize(("timed", "from_own_time"), [(True, False), (True, True), (False, False)])
def test_das3h_equals_a_regression_on_windows_counted_by_hand(table, timed, from_own_time):
    table = spaced(table) if timed else table.drop(columns="time")
    design = DictVectorizer().fit_transform(in_windows(table, from_own_time))
    oracle = LogisticRegression(C=0.1, tol=1e-10, max_iter=5000).fit(design, table["correct"])
    found = pktjax.predict(pktjax.fit(table, "das3h+penalty=10"), table).table["p_correct"]
    assert np.allclose(found, oracle.predict_proba(design)[:, 1], atol=1e-4) != from_own_time


@pytest.mark.parametrize(("timed", "context"), [(True, None), (False, None), (True, 4)])
def test_das3h_runs_live_with_no_time_for_the_question(table, timed, context):
    table = spaced(table) if timed else table.drop(columns="time")
    fitted = pktjax.fit(table, "das3h", features=pktjax.FeatureSettings(context=context))
    own = table[table["student"] == table["student"].mode()[0]].sort_values("order")
    live, found = pktjax.Live(fitted), []
    state = live.start()
    for row in own.to_dict("records"):
        found.append(live.chance(state, {x: row[x] for x in ("problem", "skill", "order")})[0])
        state = live.update(state, row | ({"time": row["time"].isoformat()} if timed else {}))
    assert found == pytest.approx(pktjax.predict(fitted, own).table["p_correct"].tolist())
    if timed:
        with pytest.raises(pktjax.InputError, match="need a `time`"):
            pktjax.predict(fitted, table.drop(columns="time"))


@pytest.mark.parametrize("sees_ties", [False, True])
def test_irt_equals_the_rasch_model_fitted_and_integrated_by_hand(table, sees_ties):
    problem, student = (pd.factorize(table[x])[0] for x in ("problem", "student"))
    sign, size = 2 * table["correct"].to_numpy() - 1, problem.max() + 2

    def loss(x):  # the intercept, the easiness, the abilities
        fit = log_expit(sign * (x[0] + x[1 + problem] + x[size + student])).sum()
        return 3 * x[1:size] @ x[1:size] / 2 - norm.logpdf(x[size:], scale=0.7).sum() - fit

    best = minimize(loss, np.zeros(size + student.max() + 1)).x
    logit, ability, order = best[0] + best[1 + problem], np.linspace(-6, 6, 2001), table["order"]
    likelihood, expected = expit(sign[:, None] * (logit[:, None] + ability)), []
    for row in range(len(table)):
        earlier = (student == student[row]) & (order < order.iloc[row] + sees_ties / 2)
        earlier &= np.arange(len(table)) != row
        posterior = norm.pdf(ability, scale=0.7) * likelihood[earlier].prod(axis=0)
        expected.append(np.average(expit(logit[row] + ability), weights=posterior))

    def found(name):
        return pktjax.predict(pktjax.fit(table, name), table).table["p_correct"]

    assert np.allclose(found("irt+penalty=3+spread=0.7"), expected, atol=1e-3) != sees_ties
    assert np.allclose(found("irt+penalty=3+spread=0.7+adapts=false"), expit(logit), atol=1e-4)
