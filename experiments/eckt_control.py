"""Does ECKT gain from what its knowledge vectors say?

ECKT is compared twice, on the same splits and from the same seeds: with the vectors, and with the
same vectors shuffled among the assignment's distinct submissions.
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from typer import Option

import pktjax
from pktjax.cli.options import Cluster, Data
from pktjax.cli.startup import run_script, set_up_jax
from pktjax.estimators.runs import select
from pktjax.evaluation.statistics import added_auc
from pktjax.features.knowledge import code_sha256, kind_of, match_vectors, open_vectors, to_arrays
from pktjax.report import console
from pktjax.report.progress import showing_progress
from pktjax.report.results import comparison_files
from pktjax.writing import files


def shuffled(file: Path, log: pktjax.Log, assignment: str, seed: int) -> dict[str, np.ndarray]:
    """The assignment's own vectors, dealt out anew. Equal submissions still share one."""
    opened, distinct = open_vectors(file), select(log, assignment, False).drop_duplicates("code")
    matrix, rows = match_vectors(opened, log, distinct)
    dealt = matrix[np.random.default_rng(seed).permutation(rows)]
    record = opened.record and opened.record | {"shuffled_with_seed": seed}
    return to_arrays(dealt, distinct["code"].map(code_sha256), record)


def command(
    data: Data,
    vectors: Annotated[Path, Option()],
    assignment: Annotated[str, Option()],
    grid: str = "quick",
    seed: Annotated[int, Option(help="Of the shuffle.")] = 0,
    out: Annotated[Path | None, Option(help="Keep both comparisons, in two folders here.")] = None,
    cluster: Cluster = None,
) -> None:
    log = pktjax.read_log(data)
    conditions = {"matched": vectors, "shuffled": shuffled(vectors, log, assignment, seed)}
    for name in conditions if out else ():
        files.check_writable(comparison_files(out / name), overwrite=False)
    model = "eckt-code" if kind_of(vectors) == "code" else "eckt"
    set_up_jax()
    results = {}
    for name, given in conditions.items():
        with showing_progress() as progress:
            results[name] = pktjax.compare(
                log,
                model,
                assignments=assignment,
                grid=grid,
                vectors=given,
                cluster=cluster,
                progress=progress,
            )
        if out:
            results.save_comparison(results[name], out / name)
    table = pd.concat(x.metrics.assign(vectors=name) for name, x in results.items())
    console.show_table(
        "AUC on the test students: mean and standard deviation over the folds' models"
        + console.remarks(results["matched"].run),
        table[["assignment", "model", "vectors", "auc", "auc_std", "validation_auc"]],
    )
    gain = added_auc(results["shuffled"].predictions, results["matched"].predictions)
    console.show_table(
        "What matching adds, with a paired 95% interval over students",
        pd.DataFrame([gain]).drop(columns=["auc_without", "auc_with"], errors="ignore"),
    )


if __name__ == "__main__":
    run_script(command, __doc__)
