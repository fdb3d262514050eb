"""Does sharing a dropout mask between repeats of a path cost Code-DKT any AUC?

    python experiments/dropout_check.py DATA [--seeds 3] [--dropout 0.2]

pktjax draws one mask for each distinct path of a batch; the PyTorch baseline draws one for every
occurrence. Both train on the same batches of every fold. No test student is read.
"""

import argparse

import pandas as pd
import torch
import torch_baseline

import pktjax
from pktjax.estimators.network import LEARNING_RATE
from pktjax.evaluation.splits import Protocol
from pktjax.features.building import build_features
from pktjax.features.planning import prepare
from pktjax.models import CodeDKT
from pktjax.models.contract import needs_of
from pktjax.sweep import Trial, Workers, sweep
from pktjax.training import Stopping


def validation_aucs(
    log: pktjax.Log, table: pd.DataFrame, model: CodeDKT, seeds: range, rate: float
) -> pd.DataFrame:
    features = build_features(log, table, needs_of(model), pktjax.FeatureSettings())
    folds = Protocol("holdout", pktjax.Seeds()).split(log, "", table).folds
    prepared = prepare(features, folds, seeds=seeds)
    trials = [Trial(model, LEARNING_RATE, rate, fold, seed) for fold, seed in prepared.plans]
    with Workers() as workers:
        ours = {x.trial: x.best_auc for x in sweep(prepared, trials, Stopping(), workers)}

    device, rows = "cuda" if torch.cuda.is_available() else "cpu", []
    for trial in trials:
        torch.manual_seed(trial.seed)
        network = torch_baseline.Network(prepared.data.attempts.sizes, model, rate).to(device)
        data = torch_baseline.pad(prepared.data.of_fold(trial.fold), device)
        plan = prepared.plans[trial.fold, trial.seed]
        curve = torch_baseline.train(network, data, plan, LEARNING_RATE, *Stopping())
        rows.append({"seed": trial.seed, "shared": ours[trial], "independent": max(curve)})
    return pd.DataFrame(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("--assignment", help="by default, every one")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--dropout", type=float, default=0.2)
    parser.add_argument("--embedding", type=int, default=100)
    options = parser.parse_args()
    model = CodeDKT(axis="paths", embedding=options.embedding)
    torch.set_flush_denormal(True)
    log = pktjax.read_log(options.data)
    print("Mean validation AUC over five folds, ± its standard deviation over seeds")
    for name, table in log.attempts.groupby("assignment"):
        if options.assignment in (None, name):
            aucs = validation_aucs(log, table, model, range(options.seeds), options.dropout)
            by_seed = aucs.groupby("seed").mean()
            cells = (f"{masks} {x.mean():.3f} ± {x.std():.3f}" for masks, x in by_seed.items())
            print(name, f"dropout {options.dropout}:", ", ".join(cells), flush=True)


if __name__ == "__main__":
    main()
