"""Trains and scores one cell, as `compare` would, but keeps the models to score them twice."""

import hashlib
import json
import time
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from scipy.special import expit

import pktjax
from pktjax.estimators import runs
from pktjax.estimators.blending import choose_weights, logits_of
from pktjax.estimators.fitted import predict_rows
from pktjax.estimators.interface import Task
from pktjax.estimators.registry import variant_of
from pktjax.estimators.tuning import tune
from pktjax.evaluation.measures import measure
from pktjax.evaluation.splits import GivenSplits, Protocol
from pktjax.features.building import build_features
from pktjax.progress import Progress
from pktjax.sweep.memory import free_memory
from pktjax.sweep.workers import Workers, hardware
from pktjax.writing.drafts import drafting
from pktjax.writing.files import read_json
from ranking.cells import ENSEMBLE, MEMBERS, Cell, Options
from ranking.data_sets import ALL, DATA_SETS, PYKT
from ranking.windows import in_windows

Made = dict[tuple[str, int], np.ndarray]  # probabilities, by their kind and fold
WHOLE, VALIDATION = "whole", "validation"


class Split(NamedTuple):
    log: pktjax.Log
    table: pd.DataFrame
    folds: list[pktjax.Fold]
    digest: str  # tells whether two cells had the same answers and split


class _Printed(Progress):
    def note(self, text: str) -> None:
        print(text, flush=True)

    def finished(self, label: str, summary: str) -> None:
        print(f"{label}: {summary}", flush=True)


def run_cell(cell: Cell, path: Path, options: Options) -> None:
    split = open_split(cell.data, path, options.folds)
    made, training = (_from_members if cell.members else _trained)(cell, split, options)
    record = {"data": cell.data, "model": cell.model, "simulated": split.log.simulated}
    record |= {"digest": split.digest, "folds_asked": options.folds, "folds": len(split.folds)}
    record |= {"search": options.search, "stride": options.stride, "jobs": options.jobs}
    record |= training | {"figures": _figures(cell.data, split, made)}
    is_member = cell.model in MEMBERS and cell._replace(model=ENSEMBLE).members
    with drafting([*[cell.file(".npz")] * bool(is_member), cell.file(".json")]) as drafts:
        drafts[cell.file(".json")].write_text(json.dumps(record, indent=1, default=np.generic.item))
        if is_member:
            with drafts[cell.file(".npz")].open("wb") as file:
                np.savez(file, **{f"{kind} {k}": np.float32(x) for (kind, k), x in made.items()})


def open_split(data: str, path: Path, folds: int) -> Split:
    log = pktjax.read_log(path)
    if DATA_SETS[data].is_course:
        protocol = Protocol("all-students", runs.Seeds())
    elif log.splits is None:
        raise pktjax.InputError(f"{path}: has no split. Give the folder that holds both sides.")
    else:
        protocol = Protocol("holdout", runs.Seeds(), GivenSplits(log.splits))
    table = runs.select(log, None, pool=True)
    students, every = protocol.split(log, runs.POOLED, table)
    rows = table[["problem", "skill", "correct"]].assign(split=table["student"].map(students))
    digest = hashlib.sha256(pd.util.hash_pandas_object(rows, index=False).to_numpy()).hexdigest()
    return Split(log, table, every[:folds], digest[:16])


def _trained(cell: Cell, split: Split, options: Options) -> tuple[Made, dict[str, Any]]:
    variant, data_set, started = variant_of(cell.model), DATA_SETS[cell.data], time.perf_counter()
    if variant.estimator.parts and options.search:
        variant = variant.fixing(search=True)
    needs, candidates = variant.estimator.inputs, pktjax.Grid().candidates(variant, options.search)
    data = build_features(split.log, split.table, needs, pktjax.FeatureSettings())
    # The other cells share the device, though seldom at their peaks.
    memory = min(0.8, 2 / options.jobs) * free_memory(jax.local_devices()[0])
    with Workers(memory=memory, precision=options.precision, progress=_Printed()) as workers:
        task = Task(data, split.folds, [runs.Seeds().weights], workers, str(cell))
        tuned = tune(task, candidates, nested=data_set.is_course)
    seconds, made = time.perf_counter() - started, Made()
    if tuned.winner is None or len(tuned.fitted) < len(split.folds):
        raise pktjax.InputError(f"{cell}: a fold's training diverged.")

    for number, fold in enumerate(split.folds):
        fitted, tested = tuned.fitted[number], data.where(fold.test)
        made[WHOLE, number] = predict_rows(fitted, tested)["p_correct"].to_numpy()
        if PYKT in data_set.scorings:
            made[PYKT, number] = in_windows(fitted, tested, made[WHOLE, number], options.stride)
        if cell.model in MEMBERS:
            held_out = predict_rows(fitted, data, fold.validation)
            made[VALIDATION, number] = held_out["p_correct"].to_numpy()
    return made, {
        "seconds": seconds,
        "device": hardware()["kind"],
        "precision": options.precision,
        "trainings": len(tuned.trainings),
        "validation_auc": tuned.trainings.query("chosen")["validation_auc"].mean(),
        "hyperparameters": tuned.winner.describe(),
    }


def _from_members(cell: Cell, split: Split, options: Options) -> tuple[Made, dict[str, Any]]:
    """What `Ensemble` gives under a holdout, from the probabilities of its members' cells."""
    records, kept = [], []
    for member in cell.members:
        records.append(read_json(member.file(".json")))
        if records[-1]["digest"] != split.digest:
            raise pktjax.InputError(f"{member.file('.json')}: is of other data. Remove it.")
        with np.load(member.file(".npz")) as arrays:
            kept.append(dict(arrays))

    def logits(kind: str) -> list[np.ndarray]:
        return [logits_of([x[f"{kind} {k}"] for x in kept]) for k in range(len(split.folds))]

    correct = np.concatenate([split.table["correct"][x.validation] for x in split.folds])
    weights = choose_weights(np.hstack(logits(VALIDATION)), correct)
    kinds = {WHOLE, PYKT} & {WHOLE, *DATA_SETS[cell.data].scorings}
    return {(kind, 0): expit(weights @ np.mean(logits(kind), axis=0)) for kind in kinds}, {
        "seconds": sum(x["seconds"] for x in records),
        "device": " and ".join(dict.fromkeys(x["device"] for x in records)),
        "jobs": max(x["jobs"] for x in records),
        "search": any(x["search"] for x in records),
        "weights": dict(zip(MEMBERS, weights, strict=True)),
    }


def _figures(data: str, split: Split, made: Made) -> dict[str, dict[str, float]]:
    """For each scoring, the mean over the folds' models, and for a course, over assignments."""
    table, data_set, figures = split.table, DATA_SETS[data], {}
    table = table[["assignment", "correct"]].assign(is_later=table["student"].duplicated())
    for scoring in data_set.scorings:
        rows = pd.concat(
            table[split.folds[number].test].assign(p_correct=p_correct, fold=number)
            for (kind, number), p_correct in made.items()
            if kind == (PYKT if scoring == PYKT else WHOLE)
        )
        rows = rows if scoring == ALL else rows[rows["is_later"]]
        each = measure(rows, ["assignment", "fold"] if data_set.is_course else ["fold"])
        means = each.groupby(each.columns[0])[["auc", "log_loss"]].mean()
        figures[scoring] = means.mean().to_dict()
        figures[scoring] |= {"aucs": means["auc"].tolist(), "answers": rows.index.nunique()}
    return figures
