"""The protocol, from a table to its results."""

import dataclasses
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, train_test_split

import pktjax
from pktjax.estimators.grid import load_grid
from pktjax.estimators.hyperparameters import SCHEDULE
from pktjax.estimators.registry import variant_of
from pktjax.evaluation import contests
from pktjax.evaluation.splits import GivenSplits, Protocol
from pktjax.sweep import workers_on
from tests.examples import course

TABLE = course(40)
GRID = pktjax.Grid(learning_rate=(1e-6, 0.03, 3e38), max_epochs=12, patience=3, batch_size=8)
DKT, CODE_DKT = "dkt+hidden=8", "code-dkt+hidden=8+embedding=5"


@pytest.fixture(scope="module")
def comparison():
    return pktjax.compare(TABLE, [DKT, CODE_DKT], grid=GRID)


def draw_splits(attempts, seeds):
    return Protocol("holdout", seeds).split(None, "a", attempts).students


def students_in(comparison, split):
    return comparison.splits["student"][comparison.splits["split"] == split]


def of_model(table, model):
    return table[table["model"] == model].dropna(axis=1, how="all").reset_index(drop=True)


def test_the_split_is_the_papers(comparison):
    students = np.array(list(dict.fromkeys(TABLE["student"])))
    development, test = train_test_split(students, test_size=0.2, random_state=1)
    assert set(students_in(comparison, "test")) == set(test)
    for fold, (_, held) in enumerate(KFold(5, shuffle=True, random_state=1024).split(development)):
        assert set(students_in(comparison, str(fold))) == set(development[held])


def test_each_seed_moves_only_its_own_part():
    attempts = pktjax.read_log(TABLE).attempts
    usual, split, folds, weights = (
        draw_splits(attempts, pktjax.Seeds(**seed))
        for seed in ({}, {"split": 2}, {"folds": 2}, {"weights": 2})
    )
    assert not (split == "test").equals(usual == "test")
    assert (folds == "test").equals(usual == "test")
    assert not folds.equals(usual)
    assert weights.equals(usual)


def test_metrics_come_from_each_folds_predictions_of_every_test_attempt(comparison):
    test_rows = TABLE[TABLE["student"].isin(students_in(comparison, "test"))]
    for model in (DKT, CODE_DKT):
        aucs = []
        for _, fold in of_model(comparison.predictions, model).groupby("fold"):
            columns = ["student", "problem", "correct"]
            assert list(fold["row"]) == list(test_rows.index)
            assert fold[columns].to_numpy().tolist() == test_rows[columns].to_numpy().tolist()
            aucs.append(roc_auc_score(fold["correct"], fold["p_correct"]))
        metrics = of_model(comparison.metrics, model).iloc[0]
        assert len(set(aucs)) == metrics["folds"] == 5
        assert (metrics["auc"], metrics["auc_std"]) == pytest.approx((np.mean(aucs), np.std(aucs)))
        assert metrics["validation_auc"] > 0.6


def test_evaluate_on_the_saved_predictions_gives_the_same_figures(comparison, tmp_path):
    pktjax.save_comparison(comparison, tmp_path)
    report = (tmp_path / "report.html").read_text()
    assert report.count("<polyline") == 2 * (1 + 1 + 5 + 5)  # ROC, calibration, and two per fold
    assert report.count("<td>diverged</td>") == 2
    assert not comparison.statistics.verdict.cautions  # as no winner diverged

    table = course(60, assignments=("a", "=b")).replace({"student": {"s2": "=2", "s9": "@9"}})
    for number, only in enumerate([False, True]):
        made = pktjax.compare(table, "item-mean,pfa", validation_only=only, flaws="trust-ties")
        pktjax.save_comparison(made, tmp_path / f"made{number}")
        again = pktjax.evaluate(tmp_path / f"made{number}/predictions.csv")
        assert again.statistics.verdict == made.statistics.verdict
        for ours, theirs in zip(made.statistics[2:], again.statistics[2:], strict=True):
            pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
        figures = ["auc", "auc_std", "auc_low", "auc_high", "log_loss", "calibration_error"]
        assert made.metrics[figures].equals(again.metrics[figures]) != only
        assert again.metrics[figures].notna().all(axis=None)


def test_fold_zero_chooses_and_the_choice_is_fixed(comparison):
    for model in (DKT, CODE_DKT):
        trainings = of_model(comparison.trainings, model)
        searched, others = trainings[trainings["fold"] == 0], trainings[trainings["fold"] > 0]
        assert list(searched["learning_rate"]) == list(GRID.learning_rate)
        assert list(searched["diverged"]) == [False, False, True]
        assert list(searched["chosen"]) == [False, True, False]
        assert searched["validation_auc"].idxmax() == 1
        assert others[["fold", "learning_rate"]].to_numpy().tolist() == [
            [k, 0.03] for k in range(1, 5)
        ]
        assert comparison.settings[model]["a"]["learning_rate"] == 0.03
    assert sum("diverged" in note for note in comparison.run["notes"]) == 2


@pytest.mark.parametrize(("split", "same"), [("test", True), ("3", False)])
def test_only_the_test_students_have_no_say_in_training(comparison, split, same):
    chosen = TABLE["student"].isin(students_in(comparison, split))
    changed = TABLE.assign(correct=TABLE["correct"] ^ chosen, score=0.5)
    if same:
        changed = changed.assign(
            code=TABLE["code"].mask(chosen, "shared = by + all"),
            problem=TABLE["problem"].mask(chosen & (TABLE["problem"] == "p0"), "new"),
        )
    curves = pktjax.compare(changed, [CODE_DKT], grid=GRID).curves
    ours = of_model(comparison.curves, CODE_DKT)
    assert (
        len(curves) == len(ours)
        and np.allclose(curves["loss"], ours["loss"], atol=1e-4, equal_nan=True)
    ) == same


def test_validation_only_scores_each_other_student_once_and_no_test_student(comparison):
    result = pktjax.compare(TABLE, [DKT], grid=GRID, validation_only=True, splits=comparison.splits)
    development = TABLE[~TABLE["student"].isin(students_in(comparison, "test"))]
    assert sorted(result.predictions["row"]) == list(development.index)
    assert result.metrics["auc"].isna().all()
    aucs = [
        roc_auc_score(x["correct"], x["p_correct"]) for _, x in result.predictions.groupby("fold")
    ]
    # The weights that predict are the best epoch's, whose AUC was worked out on the device.
    usual = of_model(comparison.metrics, DKT)["validation_auc"][0]
    assert np.mean(aucs) == pytest.approx(usual, abs=1e-3)


def test_validation_leaves_out_problems_that_the_fold_did_not_train_on(comparison):
    student = students_in(comparison, "0").iloc[0]
    extra = TABLE[TABLE["student"] == student].assign(problem="own", order=99)
    result = pktjax.compare(pd.concat([TABLE, extra]), [DKT], grid=GRID, validation_only=True)
    fold = result.predictions[result.predictions["fold"] == 0]
    assert fold["unseen"].sum() == result.metrics["unseen_attempts"][0] == len(extra)
    on_device = result.trainings.query("chosen and fold == 0")["validation_auc"].item()
    known, every = (
        roc_auc_score(x["correct"], x["p_correct"]) for x in (fold[~fold["unseen"]], fold)
    )
    assert pytest.approx(on_device, abs=1e-3) == known != pytest.approx(every, abs=1e-3)


def test_training_all_folds_at_once_as_on_an_accelerator_gives_the_same(monkeypatch):
    results = []
    for width in (1, 64):
        monkeypatch.setattr(contests, "workers_on", partial(workers_on, width=width))
        results.append(pktjax.compare(TABLE, [DKT], grid=GRID))
    for name in ("metrics", "predictions", "trainings"):
        pd.testing.assert_frame_equal(*(getattr(x, name) for x in results), atol=1e-3)


def test_a_grid_that_only_diverges_is_reported(tmp_path):
    result = pktjax.compare(
        TABLE, [DKT], grid=dataclasses.replace(GRID, learning_rate=(2e38, 3e38))
    )
    assert result.metrics[["folds", "diverged"]].to_numpy().tolist() == [[0, 2]]
    assert result.metrics["auc"].isna().all()
    assert result.predictions.empty
    pktjax.save_comparison(result, tmp_path)
    assert f"may flatter a model: {DKT} on a." in (tmp_path / "report.html").read_text()


def test_one_class_has_no_auc_and_a_tiny_assignment_is_counted(tmp_path):
    tiny = TABLE[TABLE["student"] == "s0"].assign(assignment="tiny")
    table = pd.concat([TABLE.assign(correct=1, score=1), tiny])
    result = pktjax.compare(table, [DKT], grid=GRID)
    assert list(result.metrics["assignment"]) == ["a"]
    assert result.metrics["auc"].isna().all()
    assert result.predictions["p_correct"].min() > 0.8
    notes = " ".join(result.run["notes"])
    assert "AUC is undefined" in notes
    assert f"'tiny' is left out, with its {len(tiny)} attempts" in notes
    pktjax.save_comparison(result, tmp_path)
    assert "On assignment a, AUC is undefined" in (tmp_path / "report.html").read_text()


def test_a_flaw_marks_every_result(comparison):
    result = pktjax.compare(pktjax.read_log(TABLE, trust_ties=True), [DKT], grid=GRID)
    for name in ("metrics", "predictions", "trainings", "curves"):
        assert set(getattr(result, name)["flaws"]) == {"trust-ties"}
        assert "flaws" not in getattr(comparison, name)
    assert (result.run["flaws"], comparison.run["flaws"]) == (["trust-ties"], [])


def test_the_named_grids():
    paper, quick = load_grid("paper"), load_grid("quick")
    sizes = [len(paper.candidates(variant_of(x))) for x in ("dkt", "code-dkt", "eckt")]
    assert sizes == [3, 75, 75]
    assert len(paper.candidates(variant_of("code-dkt+embedding=50"))) == 15
    for grid in (paper, quick):
        values = grid.candidates(variant_of("dkt"))[0].hyperparameters()
        assert [values[name] for name in SCHEDULE] == [16, 100, 10, 1e-4]
    candidates = quick.candidates(variant_of("code-dkt"))
    assert len(candidates) >= 2
    assert {(x.model.embedding, x.describe()["dropout"]) for x in candidates} == {(100, 0.2)}


def test_a_grid_file(tmp_path):
    (tmp_path / "g.toml").write_text("learning_rate = 0.1\nhidden = [4, 8]\npatience = 3")
    expected = pktjax.Grid(learning_rate=[0.1], settings={"hidden": [4, 8]}, patience=3)
    assert load_grid(tmp_path / "g.toml") == expected
    assert pktjax.Grid(0.1, settings={"hidden": np.array([4, 8])}, patience=3) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dropout = [0.1, 1]", "g.toml: dropout must be"),
        ("learning_rate = []", "lists no values"),
        ("batch_size = [8, 16]", "batch_size must be a whole number"),
        ("learning_rte = 0.1", "'learning_rte', which is no setting"),
        ("hidden = 'wide'", "must be a whole number"),
        ("dropout = ", "g.toml: Invalid value"),
    ],
)
def test_a_bad_grid_is_explained(tmp_path, text, message):
    (tmp_path / "g.toml").write_text(text)
    with pytest.raises(pktjax.InputError, match=message):
        pktjax.compare(TABLE, ["dkt"], grid=tmp_path / "g.toml")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x[1:], "1 of the log's students have no split"),
        (lambda x: pd.concat([x, x.assign(split="test")]), "is in two splits"),
        (lambda x: x.replace({"split": {"2": "train"}}), "folds numbered from 0"),
        (lambda x: x.replace({"split": {"test": "5"}}), "must hold 'test'"),
        (lambda x: x.drop(columns="split"), "no 'split' column"),
    ],
)
def test_bad_splits_are_explained(change, message):
    attempts = pktjax.read_log(TABLE).attempts
    splits = draw_splits(attempts, pktjax.Seeds())
    assert GivenSplits(splits.reset_index()).of("a", attempts, 0, needs_test=True).equals(splits)
    with pytest.raises(pktjax.InputError, match=message):
        GivenSplits(change(splits.reset_index())).of("a", attempts, 0, needs_test=True)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE, {"models": ["eckt"]}, "language model.*--vectors"),
        (TABLE.drop(columns="code"), {"models": ["code-dkt"]}, "has no code"),
        (TABLE, {"assignments": "b"}, "has no assignment 'b'. It has a."),
        (TABLE, {"models": "dkt,dkt"}, "only once"),
        (course(6), {}, "7 students"),
    ],
)
def test_a_comparison_that_cannot_run_says_why(table, options, message):
    with pytest.raises(pktjax.InputError, match=message):
        pktjax.compare(table, **options)


def test_dkt_learns_on_real_submissions(real_data):
    data = real_data / "cpack" / "submissions.csv.gz"
    result = pktjax.compare(data, ["dkt"], assignments="lab03", validation_only=True)
    assert 0.66 < result.metrics["validation_auc"][0] < 0.8
