"""How the fits went, and the subsets of episodes on which the result is checked."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from pktjax.estimators.bkt import SkillModel

_CHAINS = {"1 step": 1, "2 steps": 2, "3 steps": 3, "4 steps": 4, "5 or more steps": np.inf}
_LEAST_LEARNERS = (50, 100, 250, 500, 1000)
_FITTED = ("prior", "learn", "guess", "slip")


def with_fits(predictions: pd.DataFrame, parameters: pd.DataFrame) -> pd.DataFrame:
    """Each episode beside the fit that predicted it. An unseen skill has none."""
    fits = parameters[["fold", "skill", "students", "at_bound", "identified", "converged"]]
    return predictions.merge(fits, "left", ["fold", "skill"])


def subsets(episodes: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """(analysis, case, rows) for the result of `with_fits`."""
    chain = pd.cut(episodes["steps"], [0, *_CHAINS.values()], labels=list(_CHAINS))
    for name in _CHAINS:
        yield "chain length", name, episodes[chain == name]
    yield "chain length", "2 or more steps", episodes[episodes["steps"] > 1]
    for least in _LEAST_LEARNERS:
        case = f"at least {least} training learners"
        yield "training support", case, episodes[episodes["students"] >= least]
    at_bound = episodes["at_bound"].fillna("")
    yield "boundary", "no parameter at a bound", episodes[episodes["at_bound"] == ""]
    yield "boundary", "a parameter at a bound", episodes[at_bound != ""]
    yield "boundary", "guess or slip at a bound", episodes[at_bound.str.contains("guess|slip")]
    sound = episodes["converged"].eq(True) & episodes["identified"].eq(True)
    yield "convergence", "converged and identified", episodes[sound]
    if episodes["assignment"].nunique() > 1:
        for assignment, part in episodes.groupby("assignment"):
            yield "assignment", str(assignment), part


def boundary_table(parameters: pd.DataFrame, episodes: pd.DataFrame) -> pd.DataFrame:
    """How many fits, and how many episodes' fits, have each parameter at a bound."""
    return pd.DataFrame(
        {
            "parameter": name,
            "fits": len(parameters),
            "fits_at_bound": parameters["at_bound"].str.contains(name).sum(),
            "episodes": len(episodes),
            "episodes_at_bound": episodes["at_bound"].str.contains(name, na=False).sum(),
        }
        for name in _FITTED
    )


def convergence_table(fitted: Sequence[SkillModel]) -> pd.DataFrame:
    """For each iteration: the winning starts still running, and what they gain in likelihood."""
    history = np.concatenate([each.history for each in fitted if each.history is not None])
    gains = pd.DataFrame(np.diff(history), columns=range(1, history.shape[1]))
    figures = {"running": gains.count(), "least_gain": gains.min(), "median_gain": gains.median()}
    table = pd.DataFrame(figures | {"most_gain": gains.max()}).reset_index(names="iteration")
    return table[table["running"] > 0]
