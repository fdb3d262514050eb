"""The one routine behind `compare`, `cross_validate` and `fit`: choose, then fit every fold."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from pktjax.estimators.fitted import Fitted
from pktjax.estimators.interface import Estimator, Job, Result, Task, made_by
from pktjax.sweep import Workers
from pktjax.tables import joined, keyed


class Tuned(NamedTuple):
    """The folds are numbered, or else the runs of the one fold."""

    winner: Estimator | None  # None if every candidate diverged
    fitted: dict[int, Fitted]  # less those that diverged
    trainings: pd.DataFrame  # each candidate where it was searched, and the winner's other folds
    curves: pd.DataFrame


def tune(task: Task, candidates: Sequence[Estimator], nested: bool = False) -> Tuned:
    """Fits each fold with the candidate that does best on fold 0's validation rows.

    With `nested`, each fold chooses on its own, as fold 0's may be another fold's test rows.
    """
    first, checkpoints = candidates[0], task.workers.checkpoints
    runs = _runs(first, len(task.folds), task.seeds)
    numbers = range(len(runs))
    choosing = numbers if nested else numbers[:1]
    results: dict[tuple[Estimator, int], Result] = {}

    def leader(number: int) -> Estimator | None:
        if len(candidates) == 1:
            return first
        scores = {
            x: result.score
            for x in candidates
            if (result := results.get((x, number * nested))) and not result.figures["diverged"]
        }
        return max(scores, key=scores.__getitem__, default=None)

    def run(wanted: Iterable[tuple[Estimator, int]]) -> None:
        places = {Job(x, *runs[number]): (x, number) for x, number in wanted}
        for result in first.fit_jobs(task, [*places]) if places else ():
            results[places[result.job]] = result
            leaders = [*map(leader, numbers)]
            for (x, number), held in results.items():
                if held.fitted and (x, number * nested) in results and x != leaders[number]:
                    results[x, number] = held._replace(fitted=None)
                    checkpoints.drop_weights(held.checkpoint)

    at_once = _all_at_once(candidates, len(runs), task.workers)
    run(itertools.product(candidates, numbers if at_once else choosing))
    chosen = [(winner, number) for number in numbers if (winner := leader(number))]
    # Those that lack weights were resumed from a run in which another candidate led.
    lost = [x for x in chosen if x in results and not _is_complete(results[x])]
    for place in lost:
        checkpoints.forget(results[place].checkpoint)
    task.workers.progress.expect(len(lost))
    run([*lost, *(x for x in chosen if x not in results)])

    searched = ((x, number) for number in choosing for x in candidates)
    trainings, curves = [], []
    for estimator, number in dict.fromkeys([*searched, *chosen]):
        result, keys = results[estimator, number], {"fold": number, **estimator.describe()}
        trainings.append(keys | {"chosen": (estimator, number) in chosen, **result.figures})
        curves.append(keyed(pd.DataFrame(result.curve), **keys) if result.curve else pd.DataFrame())

    def mean_score(estimator: Estimator) -> float:
        own = (results[estimator, number] for number in choosing)
        return float(np.mean([-np.inf if x.figures["diverged"] else x.score for x in own]))

    fitted = {k: made_by(x, fit) for x, k in chosen if (fit := results[x, k].fitted)}
    winner = max(dict(chosen), key=mean_score) if fitted else None
    return Tuned(winner, fitted, pd.DataFrame(trainings), joined(curves))


def count_jobs(task: Task, candidates: Sequence[Estimator], nested: bool = False) -> int:
    runs = len(_runs(candidates[0], len(task.folds), task.seeds))
    if nested or _all_at_once(candidates, runs, task.workers):
        return len(candidates) * runs
    return len(candidates) + runs - 1


def _runs(estimator: Estimator, folds: int, seeds: Sequence[int]) -> list[tuple[int, int]]:
    return [*itertools.product(range(folds), seeds if estimator.is_random else seeds[:1])]


def _all_at_once(candidates: Sequence[Estimator], runs: int, workers: Workers) -> bool:
    """Where all folds cost no more than one, none waits for the choice. It changes no result."""
    return len(candidates) == 1 or len(candidates) * runs <= candidates[0].jobs_at_once(workers)


def _is_complete(result: Result) -> bool:
    return result.fitted is not None or result.figures["diverged"]
