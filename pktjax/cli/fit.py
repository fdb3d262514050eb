"""`pktjax fit`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import pktjax
from pktjax.cli.options import (
    MODEL_HELP,
    Data,
    Overwrite,
    Reading,
    Training,
    with_groups,
)
from pktjax.cli.startup import set_up_jax


@with_groups
def fit(
    data: Data,
    reading: Reading,
    training: Training,
    model: Annotated[str, Option(help=MODEL_HELP)],
    out: Annotated[Path, Option(metavar="MODEL", help="The folder for the model.")],
    epochs: Annotated[
        int | None, Option(help="Train exactly this long, on every student, with no early stop.")
    ] = None,
    forget: Annotated[bool, Option("--forget", help="Let BKT forget.")] = False,
    settings: Annotated[
        Path | None, Option(metavar="DIR", help="Use the winning settings of this comparison.")
    ] = None,
    learning_rate: Annotated[float | None, Option(show_default="0.002")] = None,
    dropout: Annotated[float | None, Option(show_default="0.2")] = None,
    batch_size: Annotated[int | None, Option(show_default="16")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Train one model for each assignment, and save them together."""
    import pandas as pd

    from pktjax.estimators.registry import variant_of
    from pktjax.estimators.saving import check_savable
    from pktjax.report import console
    from pktjax.report.progress import showing_progress
    from pktjax.writing import files

    files.check_writable(files.model_files(out), overwrite, data)
    tuned = files.read_settings(settings) if settings else None
    set_up_jax()
    check_savable(variant_of(model).estimator)
    with showing_progress() as progress:
        fitted = pktjax.fit(
            data,
            model,
            epochs=epochs,
            forget=forget,
            tuned=tuned,
            learning_rate=learning_rate,
            dropout=dropout,
            batch_size=batch_size,
            progress=progress,
            reading=reading.keywords(),
            **training.arguments(pktjax.Seeds()),
        )
    pktjax.save_model(fitted, out, overwrite=overwrite)
    shown = [
        "assignment",
        "training_students",
        "skills",
        "validation_auc",
        "best_epoch",
        "learning_rate",
    ]
    title = f"Saved {fitted.name} in {out}{console.remarks(fitted.run)}"
    console.show_table(title, pd.DataFrame(fitted.run["trainings"]).filter(shown))
