"""`pktjax evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import pktjax
from pktjax.cli.options import Overwrite, column_map
from pktjax.errors import InputError


def evaluate(
    predictions: Annotated[
        list[Path],
        Argument(
            metavar="PREDICTIONS.csv...",
            help="Tables with student, correct and p_correct. Each holds one model, or has a "
            "column `model`.",
        ),
    ],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Also write the tables and the report here.")
    ] = None,
    name: Annotated[
        list[str] | None, Option(help="The name of each file's model, in order. Repeatable.")
    ] = None,
    column: Annotated[
        list[str] | None,
        Option(metavar="NAME=YOURS", help="A column's name, as in p_correct=pred. Repeatable."),
    ] = None,
    encoding: Annotated[str | None, Option(help="The text encoding, if not UTF-8.")] = None,
    replicates: Annotated[int, Option(help="Of the bootstrap.")] = 2000,
    seed: Annotated[int, Option(help="Draws the bootstrap.")] = 42,
    overwrite: Overwrite = False,
) -> None:
    """Score and compare any tool's predictions, with intervals over students."""
    from pktjax.report import console, results
    from pktjax.writing import files

    if name and not len(name) == len(set(name)) == len(predictions):
        raise InputError(f"Give a different --name for each of the {len(predictions)} files.")
    columns = column_map(column, "p_correct=pred")
    files.check_writable(results.evaluation_files(out) if out else (), overwrite, *predictions)
    evaluation = pktjax.evaluate(
        dict(zip(name, predictions, strict=True)) if name else predictions,
        columns=columns,
        encoding=encoding,
        replicates=replicates,
        seed=seed,
    )
    if out:
        results.save_evaluation(evaluation, out, overwrite=overwrite)
    console.show_evaluation(evaluation)
