"""`pktjax steps`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import pktjax
from pktjax.cli.options import Assignments, Data, Overwrite, Reading, with_groups
from pktjax.cli.startup import set_up_jax


@with_groups
def steps(
    data: Data,
    reading: Reading,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the tables and figures.")],
    assignment: Assignments = None,
    folds: Annotated[int, Option(help="Of learners.")] = 10,
    seed: Annotated[int, Option(help="Deals the folds and draws the bootstrap.")] = 42,
    replicates: Annotated[int, Option(help="Of the bootstrap.")] = 3000,
    overwrite: Overwrite = False,
) -> None:
    """Test whether scaffold answers, or a program's test verdicts, help BKT predict."""
    from pktjax.report import console, results
    from pktjax.report.progress import showing_progress
    from pktjax.writing import files

    files.check_writable(results.study_files(out), overwrite, data)
    log = reading.read(data)
    set_up_jax()
    with showing_progress() as progress:
        study = pktjax.steps(
            log,
            assignments=assignment,
            folds=folds,
            seed=seed,
            replicates=replicates,
            progress=progress,
        )
    results.save_study(study, out, overwrite=overwrite)
    console.show_study(study)
