"""How often `pktjax.mastery`'s 95% intervals hold the truth, in simulated courses.

Every skill has parameters of its own, so each is one trial. The true mastery is what the true
parameters make of a student's answers.
"""

from typing import Annotated, Any

import numpy as np
import pandas as pd
from typer import Option

import pktjax
from pktjax.cli.startup import run_script
from pktjax.report.console import show_table

TRUTH = {"prior": (0.1, 0.8), "learn": (0.03, 0.35), "guess": (0.05, 0.35), "slip": (0.03, 0.25)}
CASES = (  # model, students, how long they practise
    ("bkt", 5, "varied"),
    ("bkt", 30, "varied"),
    ("bkt", 300, "varied"),
    ("bkt", 3000, "varied"),
    ("bkt", 300, "two answers"),
    ("bkt", 300, "until three right"),
    ("bkt+pseudo_counts=0", 5, "varied"),
    ("bkt+pseudo_counts=0", 30, "varied"),
)
NEW_STUDENTS, LONGEST = 5, 20


def simulate(
    truth: pd.DataFrame, students: int, practice: str, rng: np.random.Generator
) -> pd.DataFrame:
    """Attempts, each with the `true_mastery` after it."""
    skill, student = np.indices((len(truth), students)).reshape(2, -1)
    prior, learn, guess, slip = truth[list(TRUTH)].to_numpy()[skill].T
    length = {"varied": rng.integers(1, 11, len(skill)), "two answers": 2}.get(practice, LONGEST)
    known, mastery = rng.random(len(skill)) < prior, prior
    goes_on, streak, steps = np.ones(len(skill), bool), 0, []
    for step in range(LONGEST):
        correct = rng.random(len(skill)) < np.where(known, 1 - slip, guess)
        if_known = mastery * np.where(correct, 1 - slip, slip)
        mastery = if_known / (if_known + (1 - mastery) * np.where(correct, guess, 1 - guess))
        mastery = mastery + (1 - mastery) * learn
        known |= rng.random(len(skill)) < learn
        rows = {"student": student, "skill": truth.index[skill], "order": skill * LONGEST + step}
        steps.append(pd.DataFrame(rows).assign(correct=1 * correct, true_mastery=mastery)[goes_on])
        streak = (streak + 1) * correct
        goes_on &= (step + 1 < length) & ((streak < 3) | (practice != "until three right"))
    return pd.concat(steps, ignore_index=True).astype({"student": "str"})


def coverage(fitted: Any, log: pd.DataFrame, truth: pd.DataFrame) -> dict[str, Any]:
    found = pktjax.mastery(fitted, log.drop(columns="true_mastery"))
    true = log.groupby(["student", "skill"])["true_mastery"].last()
    pairs = found.table.join(true, on=["student", "skill"])
    skills = found.skills.set_index("skill").loc[truth.index]
    held = {x: truth[x].between(skills[f"{x}_low"], skills[f"{x}_high"]).mean() for x in TRUTH}
    return {
        "resampled": found.run["settings"]["resampled"]["all"],
        **held,
        "mastery": pairs["true_mastery"]
        .between(pairs["mastery_low"], pairs["mastery_high"])
        .mean(),
        "width": (pairs["mastery_high"] - pairs["mastery_low"]).mean(),
    }


def main(
    skills: Annotated[int, Option(help="In each course.")] = 200,
    seed: int = 0,
) -> None:
    """Print the coverage of each parameter and of mastery, and mastery's mean width."""
    rng, rows = np.random.default_rng(seed), []
    for model, students, practice in CASES:
        drawn = {name: rng.uniform(*ends, skills) for name, ends in TRUTH.items()}
        truth = pd.DataFrame(drawn, [f"k{x}" for x in range(skills)])
        training, new = (simulate(truth, x, practice, rng) for x in (students, NEW_STUDENTS))
        fitted = pktjax.fit(training.drop(columns="true_mastery"), model)
        case = {"model": model, "students": students, "practice": practice}
        rows += [case | coverage(fitted, log, truth) for log in (training, new)]
    show_table("Coverage of 95% intervals [simulated data]", pd.DataFrame(rows))


if __name__ == "__main__":
    run_script(main, __doc__)
