"""The report's opening, for a reader who is not a statistician."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from pktjax.evaluation.statistics import Statistics
from pktjax.evaluation.verdict import leads
from pktjax.report.page import Points, Section, Table

_AUC = (
    "AUC is the chance that a model rates an answer that turned out right above one that turned "
    "out wrong. Guessing scores 0.5 and a perfect model 1. The interval says how far the figure "
    "could move with other students like these."
)
_ERRORS = (
    "Log-loss, RMSE, Brier and calibration error say how far the probabilities were from what "
    "happened, so lower is better. Holm's correction allows for the number of pairs compared."
)
# From the simplest to the most costly.
MODELS_IN_WORDS = {
    "item-mean": "How often each problem is solved. It ignores the student.",
    "irt": "Each problem's difficulty, and the student's ability.",
    "bkt": "Bayesian knowledge tracing: a skill is known or not, and may be learned at each try.",
    "pfa": "A regression on earlier successes and failures at the skill.",
    "best-lr": "A regression on the problem, and on earlier successes and failures.",
    "das3h": "A regression that also counts how recent the practice was.",
    "boosted": "Decision trees on summaries of the student's history.",
    "evidence-kt": "A small network that also reads scores, test results and edits.",
    "dkt": "A recurrent network that reads each earlier answer.",
    "dkt-plus": "DKT, held to steadier predictions.",
    "best": "A recurrent network that also reads summaries of the history.",
    "code-dkt": "DKT that also reads the structure of each program.",
    "sakt": "A network that attends to earlier answers.",
    "simplekt": "A network that attends to earlier answers, with a difficulty for each problem.",
    "dkvmn": "A network with a memory for each concept.",
    "rekt": "A network with a state for each problem, each skill and the whole.",
    "qikt": "Recurrent networks for problems and for skills, whose scores add up.",
    "akt": "A network whose attention fades with distance.",
    "eckt-code": "Code-DKT that also reads a language model's embedding of each program.",
    "eckt": "Code-DKT that also reads a language model's description of each program.",
    "ensemble": "A weighted average of several models.",
}


def guide(statistics: Statistics, run: Mapping[str, Any]) -> Section:
    names = pd.Series(run["settings"]["models"])
    in_words = names.str.partition("+")[0].map(MODELS_IN_WORDS).fillna("A model of your own.")
    sentences = [_AUC, _ERRORS, *who_was_scored(statistics, run), *which_to_use(statistics, run)]
    models = Table(pd.DataFrame({"Model": names, "What it is": in_words}), names=2)
    return Section(
        "What this means", [Points(sentences), *[models] * (run["command"] == "compare")]
    )


def who_was_scored(statistics: Statistics, run: Mapping[str, Any]) -> Iterator[str]:
    if students := run.get("students"):
        advice = " --protocol all-students scores them all, which narrows the intervals."
        is_holdout = run["settings"]["protocol"] == "holdout"
        yield (
            f"{students['scored']:,} of the {students['read']:,} students were scored."
            + advice * (is_holdout and students["scored"] < min(100, students["read"]))
        )


def which_to_use(statistics: Statistics, run: Mapping[str, Any]) -> Iterator[str]:
    """The best, or a simpler model that the data cannot tell from it. Not for marked results."""
    scores = statistics.scores[statistics.scores["subset"] == "all"]
    judged = "all" if scores["assignment"].eq("all").any() else statistics.mean
    scores = scores[scores["assignment"] == judged] if judged else scores
    is_marked = {"flaws", "scored_on"} & {*scores}
    if (
        is_marked
        or len(scores) < 2
        or scores["assignment"].nunique() > 1
        or scores["auc_low"].hasnans
    ):
        return
    best, gaps = (
        scores.sort_values("auc", ascending=False, kind="stable").iloc[0],
        leads(statistics.differences),
    )
    gaps = gaps[(gaps["assignment"] == best["assignment"]) & (gaps["model"] == best["model"])]
    cost = {name: place for place, name in enumerate(MODELS_IN_WORDS)}
    level = [best["model"], *gaps["against"][~gaps["significant"]]]
    simplest = min(level, key=lambda name: cost.get(name.partition("+")[0], len(cost)))
    if len(level) == 1:
        yield f"Use {best['model']}: it predicts better than every other model here."
    elif simplest == best["model"]:
        yield f"Use {simplest}: it has the highest AUC, and no simpler model is level with it."
    else:
        yield (
            f"{best['model']} is the best bet for accuracy. {simplest} is simpler, and these "
            "students do not show it to be worse."
        )
