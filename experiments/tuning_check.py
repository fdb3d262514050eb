"""Prints each network's validation AUC on one fold, to tell whether a change for speed moved it.

    python experiments/tuning_check.py DATA [--seed N] [--models NAME ...]

Run it with the pktjax of two commits, and then with another seed. It reads no test student.
"""

import argparse
import dataclasses
from pathlib import Path

import numpy as np

import pktjax
from pktjax.code import PathSettings

_STUDENTS = 450  # enough for a training to be split between cores
_WITH_CODE = ("code-dkt", "eckt")
_OTHERS = ("dkt", "evidence-kt", "best", "dkt-plus", "dkvmn", "sakt", "akt", "rekt", "qikt")


def validation_auc(model: str, data: Path, seed: int) -> float:
    options = {}
    if model in _WITH_CODE:
        log = pktjax.read_log(data / "cpack/submissions.csv.gz")
        first = {"keep": "first"} if hasattr(PathSettings, "keep") else {}
        features = pktjax.FeatureSettings(paths=PathSettings(**first))
        options = {"assignments": "lab04", "features": features}
        if model == "eckt":
            options["vectors"] = np.random.default_rng(0).normal(size=(log.rows_read, 16))
    else:
        log = pktjax.read_log(data / "assistments/skill_builder_rebuilt.csv.gz").attempts
        students = np.random.default_rng(0).permutation(sorted(log["student"].unique()))
        log = log[log["student"].isin(students[:_STUDENTS])]
    seeds = dataclasses.replace(pktjax.Seeds(), weights=seed)
    return pktjax.fit(log, model, seeds=seeds, **options).run["trainings"][0]["validation_auc"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that data/README.md describes")
    parser.add_argument("--seed", type=int, default=pktjax.Seeds().weights)
    parser.add_argument("--models", nargs="+", default=[*_OTHERS, "simplekt", *_WITH_CODE])
    given = parser.parse_args()
    for name in given.models:
        print(f"{name}: {validation_auc(name, given.data, given.seed):.4f}", flush=True)
