import dataclasses
import hashlib
import json
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from scipy.stats import wilcoxon
from sklearn.metrics import brier_score_loss, roc_auc_score
from typer.testing import CliRunner

import pktjax
from pktjax import InputError, read_log
from pktjax.bkt import CONDITIONS
from pktjax.cli import app
from pktjax.evaluation import step_study
from pktjax.evaluation.episodes import find_cohort

QUICK = {"folds": 4, "replicates": 100}


def cohort_by_hand(rows):
    """The eight filters in plain Python: the count after each, and the episodes by order_id."""
    skills, events = defaultdict(set), {}
    for row in rows.itertuples():
        events[row.order_id] = row
        if pd.notna(row.skill_id):
            skills[row.order_id].add(row.skill_id)
    episodes, problems, on_skill = (defaultdict(list) for _ in range(3))
    for _, row in sorted(events.items()):
        episodes[row.user_id, row.assistment_id].append(row)
        problems[row.assistment_id, row.original].append(row.problem_id)
        for skill in skills[row.order_id] if row.original else ():
            on_skill[row.user_id, skill].append(row)

    def history(first):
        return on_skill[first.user_id, min(skills[first.order_id])]

    def target(first):
        return next((x for x in history(first) if x.order_id > first.order_id), None)

    filters = [
        lambda own, steps: steps,
        lambda own, steps: len(own) == 1,
        lambda own, steps: own[0].correct == 0,
        lambda own, steps: steps[0].order_id > own[0].order_id,
        lambda own, steps: len(skills[own[0].order_id]) == 1,
        lambda own, steps: len(set(problems[own[0].assistment_id, 1])) == 1,
        lambda own, steps: (
            sorted(x.problem_id for x in steps) == sorted(set(problems[own[0].assistment_id, 0]))
        ),
        lambda own, steps: target(own[0]) and target(own[0]).order_id > steps[-1].order_id,
    ]
    left = [[[x for x in each if x.original == k] for k in (1, 0)] for each in episodes.values()]
    counts = [len(left)]
    for passes in filters:
        left = [episode for episode in left if passes(*episode)]
        counts.append(len(left))
    return counts, {
        own.order_id: (
            [x.correct for x in history(own) if x.order_id < own.order_id],
            [x.correct for x in steps],
            target(own),
        )
        for (own,), steps in left
    }


def predict_by_hand(fit, earlier, steps):
    def odds_ratio(answer):
        return (1 - fit.slip) / fit.guess if answer else fit.slip / (1 - fit.guess)

    def learn(odds):
        return (odds + fit.learn) / (1 - fit.learn)

    odds = fit.prior / (1 - fit.prior)
    for answer in earlier:
        odds = learn(odds * odds_ratio(answer))
    product = np.prod([odds_ratio(step) for step in steps])
    after = (learn(odds * x) for x in (odds_ratio(0), product, product ** (1 / len(steps))))
    return [(x * (1 - fit.slip) + fit.guess) / (1 + x) for x in after]


@pytest.fixture(scope="module")
def rows():
    return pktjax.simulate_scaffolds(students=80, skills=4)


@pytest.fixture(scope="module")
def study(rows):
    return pktjax.steps(rows, **QUICK)


def test_the_cohort_and_every_prediction_match_plain_python(rows, study):
    counts, episodes = cohort_by_hand(rows)
    assert study.cohort["episodes"].tolist() == counts
    assert (np.diff(counts) < 0).all()
    fits = study.parameters.set_index(["fold", "skill"])
    for made in study.predictions.itertuples():
        earlier, steps, target = episodes[rows["order_id"].iloc[made.row]]
        assert rows["order_id"].iloc[made.target_row] == target.order_id
        assert made.correct == target.correct
        expected = predict_by_hand(fits.loc[made.fold, made.skill], earlier, steps)
        np.testing.assert_allclose([getattr(made, x) for x in CONDITIONS], expected, rtol=1e-9)


def test_the_tables_match_scikit_learn_and_scipy(study):
    made, metrics = study.predictions, study.metrics.set_index("condition")

    def gain(part):
        one, other = (roc_auc_score(part["correct"], part[x]) for x in ("sequential", "terminal"))
        return one - other

    for condition in CONDITIONS:
        brier = brier_score_loss(made["correct"], made[condition])
        expected = roc_auc_score(made["correct"], made[condition]), brier**0.5, brier
        assert [metrics[x][condition] for x in ("auc", "rmse", "brier")] == pytest.approx(expected)
    row = study.comparisons.set_index(["metric", "condition"]).loc["auc", "sequential"].squeeze()
    assert row["low"] < row["difference"] == pytest.approx(gain(made))
    assert row["wilcoxon_p"] == wilcoxon([gain(x) for _, x in made.groupby("fold")]).pvalue
    without = [gain(made[made["fold"] != fold]) for fold in range(4)]
    assert row["least_without_a_fold"] == pytest.approx(min(without))
    cases = study.sensitivity.set_index(["condition", "case"]).loc["sequential"]
    assert cases["auc_gain"]["2 steps"] == pytest.approx(gain(made[made["steps"] == 2]))
    refitted = cases[cases["analysis"].isin(["shrinkage", "original failure"])]
    assert len({*refitted["brier"], metrics["brier"]["sequential"]}) == 5
    assert (made.groupby("student")["fold"].nunique() == 1).all()
    assert study.convergence["least_gain"].min() > -1e-9
    assert all((table["data"] == "simulated").all() for table in study[:-1])


def test_no_prediction_reads_its_target_and_no_fit_reads_a_scaffold(rows, study):
    last = study.predictions.loc[rows["order_id"].to_numpy()[study.predictions["row"]].argmax()]
    target = rows["order_id"].iloc[last["target_row"]]
    later = (rows["user_id"].astype(str) == last["student"]) & (rows["order_id"] >= target)
    others_steps = (rows["original"] == 0) & (rows["user_id"].astype(str) != last["student"])
    changed = pktjax.steps(rows.assign(correct=rows["correct"] ^ (later | others_steps)), **QUICK)
    after = changed.predictions.set_index("row").loc[last["row"]]
    assert after["correct"] != last["correct"]
    assert [after[x] for x in CONDITIONS] == [last[x] for x in CONDITIONS]
    same_fold = [x.parameters.query(f"fold == {last['fold']}") for x in (study, changed)]
    assert same_fold[0].equals(same_fold[1])
    assert not study.parameters.equals(changed.parameters)


@pytest.mark.parametrize("is_reference", [False, True])
def test_the_command_writes_everything(rows, tmp_path, monkeypatch, is_reference):
    file, out = tmp_path / "log.csv", tmp_path / "out"
    rows.to_csv(file, index=False)
    checksum = hashlib.sha256(file.read_bytes()).hexdigest()
    monkeypatch.setattr(step_study, "REFERENCE_BYTES", file.stat().st_size)
    if is_reference:
        monkeypatch.setattr(step_study, "REFERENCE_SHA256", checksum)
    options = ["--out", str(out), "--folds", "4", "--replicates", "100"]
    result = CliRunner().invoke(app, ["steps", str(file), *options])
    assert result.exit_code == 0, result.output
    assert "simulated" in result.stdout
    assert ("0.7382" in result.stdout and "8,995" in result.stdout) == is_reference
    run = json.loads((out / "run.json").read_text())
    assert (run["inputs"][0]["sha256"], run["is_reference_file"]) == (checksum, is_reference)
    assert pd.read_csv(out / "cohort.csv")["episodes"].iloc[-1] == run["cohort"]["episodes"]
    assert pd.read_csv(out / "metrics.csv")["condition"].tolist() == list(CONDITIONS)
    assert [x.read_bytes()[1:4] for x in out.glob("*.png")] == [b"PNG"] * 5
    report = (out / "report.html").read_text()
    assert "Simulated data" in report
    assert "Out of fold, " in report
    assert (report.count('src="data:image/png'), report.count("src=")) == (5, 5)
    assert ("0.7382" in report) == ("0.7382" in (out / "metrics.tex").read_text()) == is_reference


def test_test_verdicts_are_steps():
    attempts = [  # student, assignment, order, correct, tests
        ("a", "one", 1, 0, ""),  # does not compile: history, but no episode
        ("a", "one", 2, 0, "Accepted;Wrong Answer;accepted"),
        ("a", "two", 3, 0, "Wrong Answer"),  # the same name in another assignment; never retried
        ("a", "one", 4, 0, "Wrong Answer; Time Limit"),
        ("a", "one", 4, 0, "Accepted;Wrong Answer"),  # ties, so it is not the last row's target
        ("a", "one", 5, 1, "Accepted;Accepted"),
        ("b", "one", 1, 0, "Wrong Answer"),
    ]
    table = pd.DataFrame(attempts, columns=["student", "assignment", "order", "correct", "tests"])
    log = read_log(table.assign(problem="ex01"))
    cohort = find_cohort(log, log.attempts)
    assert cohort.stages["episodes"].tolist() == [7, 6, 5, 3]
    episodes = cohort.episodes.rename(index=log.attempts["row"]).sort_index()
    assert episodes.reset_index().to_numpy().tolist() == [
        [1, 2, 1, 3],
        [3, 0, 2, 5],
        [4, 1, 1, 5],
    ]

    study = pktjax.steps(log, replicates=10)
    assert np.isfinite(study.predictions[list(CONDITIONS)]).all(axis=None)
    assert study.run["settings"]["folds"] == 2
    unknown = dataclasses.replace(log, attempts=log.attempts.assign(tests="green;red"))
    with pytest.raises(InputError, match="no verdict in `tests` is a pass"):
        pktjax.steps(unknown)


def test_a_log_without_steps_is_refused_with_the_cause(rows):
    with pytest.raises(InputError, match="assistment_id"):
        pktjax.steps(rows.drop(columns="assistment_id"))
    with pytest.raises(InputError, match="none meets 'has a scaffold'"):
        pktjax.steps(rows[rows["original"] == 1])
    with pytest.raises(InputError, match="none meets 'that answer is wrong'"):
        pktjax.steps(rows.assign(correct=1))
    with pytest.raises(InputError, match="cannot be dealt into 1 folds"):
        pktjax.steps(rows, folds=1)


@pytest.mark.parametrize("name", ["raw_15_students.csv", "skill_builder_rebuilt.csv.gz"])
def test_real_cohorts_match_plain_python(real_data, name):
    file = real_data / "assistments" / name
    log = read_log(file)
    counts, episodes = cohort_by_hand(pd.read_csv(file))
    cohort = find_cohort(log, log.attempts)
    assert cohort.stages["episodes"].tolist() == counts
    assert cohort.episodes["right"].sum() == sum(sum(x[1]) for x in episodes.values()) > 0
