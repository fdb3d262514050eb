"""Invented logs, and a `compare` that trains nothing, for the tests of the re-evaluation."""

import dataclasses
import zlib

import numpy as np
import pandas as pd

import pktjax
from pktjax.estimators.registry import variant_of
from pktjax.evaluation.comparing import Comparison
from pktjax.flaws import Switches
from pktjax.tables import marked


def invented(assignments=("a",), students=8, length=60, in_order=False, tied=False):
    """Each student's attempts, a minute apart. Unless `in_order`, listed backwards."""
    table = pd.MultiIndex.from_product(
        [assignments, [f"pupil{k}" for k in range(students)], range(length)],
        names=["assignment", "student", "step"],
    ).to_frame(index=False)
    step = table.pop("step")
    minute = (step if in_order else length - step) // (2 if tied else 1)
    return table.assign(
        problem=(step % 3).astype(str),
        correct=np.random.default_rng(0).integers(2, size=len(table)),
        time=pd.Timestamp("2024-03-01") + pd.to_timedelta(minute, "min"),
        code="int x;",
    )


class Compare:
    """Keeps what it is asked for. Each cell gets an AUC of its own, which `auc_of` gives again."""

    def __init__(self, fails_in_call=None):
        self.calls, self.cells, self.fails_in_call = [], [], fails_in_call

    def __call__(self, log, models, *, assignments, grid, flaws, features, window=None, **others):
        self.calls.append({"grid": grid, "features": features, "window": window, **others})
        if len(self.calls) == self.fails_in_call:
            raise InterruptedError
        metrics, trainings, all_flaws = [], [], set()
        for assignment in assignments:
            for name in models:
                length = window or features.context
                cell = assignment, name, not grid.runs, "file-order" in flaws, length
                self.cells.append(cell)
                variant = variant_of(name)
                on = Switches.named(flaws).reaching([variant.estimator], grid).on
                on = {*on, *variant.estimator.flaws, *log.flaws}
                all_flaws |= on
                tried = pd.DataFrame(x.describe() for x in grid.candidates(variant))
                tried = tried.assign(assignment=assignment, model=name, fold=0, diverged=False)
                tried["validation_auc"] = auc_of(*cell) - tried.index / 1000
                trainings += [tried.assign(chosen=tried.index == 0), tried[:1].assign(fold=1)]
                row = tried[:1].assign(auc=auc_of(*cell), auc_std=0.01, auc_first=0.5)
                row = row.assign(best_epoch=50.0, best_epoch_std=2.0, scored_attempts=9)
                metrics.append(marked(row, log.simulated, on))
        run = {"inputs": [], "flaws": sorted(all_flaws), "seeds": {}, "notes": []}
        run["settings"] = {"models": models, "grid": dataclasses.asdict(grid)}
        return Comparison(pd.concat(metrics), None, None, pd.concat(trainings), None, None, {}, run)


def auc_of(assignment, model, tuned=True, file_order=False, length=50):
    return 0.6 + zlib.crc32(repr((assignment, model, tuned, file_order, length)).encode()) / 2**34


def like_codeworkout(submissions=69_627, students=413):
    row = np.arange(submissions)
    table = {
        "assignment": np.array(["439", "487", "492", "494", "502"])[row % 5],
        "student": (row % students).astype(str),
        "problem": "1",
        "correct": row % 2,
        "order": row,
        "code": "int x;",
    }
    return pktjax.read_log(pd.DataFrame(table))
