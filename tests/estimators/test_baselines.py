"""The baselines against features counted row by row, and through `compare` and a saved model."""

import numpy as np
import pandas as pd
import pytest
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


@pytest.mark.parametrize("model", ["item-mean", "pfa", "best-lr"])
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
