"""BKT beside pyBKT's C++ build, on the same answers and cores."""

import dataclasses
import json
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import pktjax
from benchmarking.bench import ASSISTMENTS, PKTJAX, Bench, Row, pair, sides, timed
from pktjax.estimators.bkt import fit_folds
from pktjax.evaluation import step_study
from pktjax.evaluation.splits import deal_students
from pktjax.features.earlier import answers_of

BASELINE = Path(__file__).with_name("pybkt_baseline.py")
PASSES, REPEATS = 40, 3


def beside_pybkt(bench: Bench) -> Iterator[Row]:
    if not bench.pybkt:
        return
    sources = {"assistments": bench.real(ASSISTMENTS), "simulated scaffolds": bench.scaffolds(600)}
    tables = {name: pktjax.read_log(x).attempts for name, x in sources.items() if x}
    for name, table in tables.items():
        if bench.only in f"{name} pass":
            yield {"Data": name, **time_a_pass(table, bench)}
    name, table = next(iter(tables.items()))
    if bench.only in f"{name} fit":
        yield {"Data": name, **time_a_fit(long_form(table), bench)}
    if bench.only in "simulated fit":
        many = simulate_like(table, round(5e6 / len(long_form(table))))
        yield {"Data": f"simulated like {name}", **time_a_fit(many, bench)}


def long_form(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each skill of each answer, under pyBKT's column names."""
    answers = answers_of(table)
    columns = answers.student, answers.skill, answers.position, answers.correct.astype(int)
    return pd.DataFrame(
        dict(zip(("user_id", "skill_name", "order_id", "correct"), columns, strict=True))
    )


def simulate_like(table: pd.DataFrame, times: int) -> pd.DataFrame:
    """`times` as many students, with the log's lengths and new answers from its fitted BKT."""
    real, rng = long_form(table), np.random.default_rng(0)
    (fitted,) = fit_folds(table, pktjax.BKT(), [np.ones(len(table), bool)])
    truth = fitted.skills.iloc[real["skill_name"]]
    sequence, copies = (real["order_id"] == 0).cumsum(), []
    for copy in range(times):
        chance = np.where(real["order_id"] == 0, truth["prior"], truth["learn"])
        known = pd.Series(rng.random(len(real)) < chance).groupby(sequence).cummax()
        correct = rng.random(len(real)) < np.where(known, 1 - truth["slip"], truth["guess"])
        copies.append(real.assign(user_id=real["user_id"] * times + copy, correct=correct * 1))
    return pd.concat(copies)


def time_a_pass(table: pd.DataFrame, bench: Bench) -> Row:
    """One pass of EM for one fit, in the step-level study's batch of 10 folds x 4 starts."""
    fold = deal_students(table, step_study.FOLDS, step_study.SEED, "the log")
    training = [fold != number for number in range(step_study.FOLDS)]

    def seconds(iterations: int) -> float:
        model, times = (
            dataclasses.replace(step_study.PAPER_MODEL, max_iterations=iterations, tolerance=0),
            [],
        )
        for _ in range(REPEATS):
            start = time.perf_counter()
            fitted = fit_folds(table, model, training)
            times.append(time.perf_counter() - start)
        assert all((each.skills["iterations"] == iterations).all() for each in fitted)
        return min(times)

    # The difference leaves out what is done once, such as building the trees.
    ours = (
        (seconds(1 + PASSES) - seconds(1))
        / PASSES
        / step_study.FOLDS
        / step_study.PAPER_MODEL.starts
    )
    answers = long_form(table[fold != 0])
    answers.to_csv(file := bench.folder / "answers.csv", index=False)
    theirs = json.loads(timed(bench.pybkt, BASELINE, "pass", file).lines[-1])
    work = f"A pass of EM over {len(answers):,} answers, ms"
    return {"Work": work, **pair("Time", 1e3 * ours, 1e3 * theirs, "pyBKT")} | dict.fromkeys(
        sides("Peak, GB", 0, 0, "pyBKT"), ""
    )


def time_a_fit(answers: pd.DataFrame, bench: Bench) -> Row:
    """File to fitted model in a new process with no compile cache, each tool at its defaults."""
    file, out = bench.folder / "answers.csv", bench.folder / "bkt"
    answers.assign(order_id=np.arange(len(answers))).to_csv(file, index=False)
    # Both tools get an answer once for each of its skills.
    ours = timed(*PKTJAX, "fit", file, "--repeats=keep", "--model=bkt", "--out", out, "--overwrite")
    theirs = timed(bench.pybkt, BASELINE, "fit", file)
    converged = pd.read_csv(out / "parameters.csv")["converged"].mean()
    return {
        "Work": f"A cold fit of {len(answers):,} answers, s; {converged:.0%} of skills converge",
        **pair("Time", ours.seconds, theirs.seconds, "pyBKT"),
        **sides("Peak, GB", ours.gigabytes, theirs.gigabytes, "pyBKT"),
    }
