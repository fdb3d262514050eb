"""`pktjax compare`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import pktjax
from pktjax.cli.options import (
    MODEL_HELP,
    Data,
    Overwrite,
    Protocol,
    Reading,
    TrainingOptions,
    with_groups,
)
from pktjax.cli.startup import resumable, set_up_jax
from pktjax.errors import InputError


@with_groups
def compare(
    data: Data,
    reading: Reading,
    training: TrainingOptions,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the results.")],
    models: Annotated[
        str | None,
        Option(
            help=f"Joined by commas: {MODEL_HELP}",
            show_default="best-lr,dkt; code-dkt too for code",
        ),
    ] = None,
    protocol: Protocol = "holdout",
    split_at: Annotated[
        str | None, Option(metavar="TIME", help="For --protocol time, such as 2024-03-01.")
    ] = None,
    forecast_after: Annotated[
        int | None,
        Option(metavar="N", help="Score forecasts from each student's first N attempts."),
    ] = None,
    forecast_assignment: Annotated[
        str | None,
        Option(metavar="NAME", help="With --pool, score forecasts of it from what came before."),
    ] = None,
    grid: Annotated[str, Option(help="quick, paper, fixed, or a TOML file.")] = "quick",
    splits: Annotated[Path | None, Option(help="Your own splits, as in splits.csv.")] = None,
    test: Annotated[
        Path | None, Option(metavar="FILE", help="The test students, where DATA holds the others.")
    ] = None,
    validation_only: Annotated[
        bool, Option("--validation-only", help="Leave the test students unread.")
    ] = False,
    flaw: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", help="Switch on a flaw of docs/flaws.md, to measure it. Repeatable."
        ),
    ] = None,
    window: Annotated[int, Option(help="For the flaws left-padding and last-window.")] = 50,
    allow_leaks: Annotated[
        bool, Option("--allow-leaks", help="Compare a model of your own that fails its audit.")
    ] = False,
    no_audit: Annotated[
        bool, Option("--no-audit", help="Do not audit a model of your own. Its results say so.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Tune, train and score models on each assignment, under the controlled protocol.

    If it is stopped or killed, the same command resumes.
    """
    from pktjax.estimators.grid import load_grid
    from pktjax.evaluation.splits import papers_seeds
    from pktjax.report import console, results
    from pktjax.report.progress import showing_progress
    from pktjax.writing import files

    if test and (splits or protocol != "holdout"):
        raise InputError("--test, --splits and --protocol each say who is tested. Give one.")
    files.check_writable(results.comparison_files(out), overwrite, data, splits, test)
    with resumable(out) as checkpoints:
        log, searched = reading.read(data, test), load_grid(grid)
        set_up_jax()
        with showing_progress() as progress:
            comparison = pktjax.compare(
                log,
                models,
                protocol=protocol,
                split_at=split_at,
                forecast_after=forecast_after,
                forecast_assignment=forecast_assignment,
                grid=searched,
                splits=splits,
                validation_only=validation_only,
                flaws=flaw or (),
                window=window,
                allow_leaks=allow_leaks,
                audit=not no_audit,
                resume=checkpoints,
                progress=progress,
                **training.arguments(papers_seeds(searched)),
            )
        results.save_comparison(comparison, out, overwrite=overwrite)
    console.show_comparison(comparison)
