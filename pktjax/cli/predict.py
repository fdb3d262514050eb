"""`pktjax predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import pktjax
from pktjax.cli.options import (
    Assignments,
    Data,
    Overwrite,
    Reading,
    Vectors,
    with_groups,
)
from pktjax.cli.startup import set_up_jax


@with_groups
def predict(
    saved: Annotated[Path, Argument(metavar="MODEL", help="A folder that `fit` wrote.")],
    data: Data,
    reading: Reading,
    out: Annotated[Path, Option(metavar="FILE.csv", help="The file for the predictions.")],
    assignment: Assignments = None,
    vectors: Vectors = None,
    model: Annotated[str | None, Option(help="module:name, if MODEL holds your own.")] = None,
    allow_unseen: Annotated[
        bool, Option("--allow-unseen", help="Go on even if nearly every problem or skill is new.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Predict every attempt from that student's earlier attempts alone."""
    from pktjax.report import console, results
    from pktjax.report.progress import showing_progress
    from pktjax.writing import files

    files.check_writable(results.prediction_files(out), overwrite, data, vectors)
    set_up_jax()
    fitted = pktjax.load_model(saved, model)
    with showing_progress() as progress:
        predictions = pktjax.predict(
            fitted,
            data,
            assignments=assignment,
            vectors=vectors,
            allow_unseen=allow_unseen,
            progress=progress,
            reading=reading.keywords(),
        )
    results.save_predictions(predictions, out, overwrite=overwrite)
    count, remarks = len(predictions.table), console.remarks(predictions.run)
    print(console.printable(f"Wrote {count:,} predictions to {out}{remarks}"))
