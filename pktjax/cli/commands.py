"""The commands that only check their outputs, call one function, save and print."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import pktjax
from pktjax.cli.options import (
    MODEL_HELP,
    AllowUnseen,
    Assignments,
    Cluster,
    Data,
    Overwrite,
    Reading,
    TrainingOptions,
    Vectors,
    column_map,
    with_groups,
)
from pktjax.cli.startup import computing
from pktjax.errors import InputError

Saved = Annotated[Path, Argument(metavar="MODEL", help="A folder that `fit` wrote.")]
OwnModel = Annotated[str | None, Option(help="module:name, if MODEL holds your own.")]


def demo(
    out: Annotated[Path | None, Option(metavar="DIR", help="Also write the results here.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Compare six models on a small simulated course, and catch a published leak."""
    from pktjax.report import console, results

    with computing(results.comparison_files(out) if out else (), overwrite) as progress:
        comparison = pktjax.demo(progress=progress)
    if out:
        results.save_comparison(comparison, out, overwrite=overwrite)
    console.show_comparison(comparison)
    print("\nAudit of Code-DKT with its attention over time, as it was published", flush=True)
    audit = pktjax.audit("code-dkt+axis=time+embedding=8+hidden=16", longest=24)
    shown = [leak for name, leak in audit.leaks.items() if name == "later-code"]
    console.show_points(*map(str, shown), audit.verdict("model"))


@with_groups
def inspect(data: Data, reading: Reading) -> None:
    """Show what was read from a log, what was set aside, and the shape of each assignment."""
    from pktjax.report import console

    log = reading.read(data)
    inspection = pktjax.inspect(log)
    remarks = console.remarks({"simulated": log.simulated, "flaws": log.flaws})
    console.show_table(f"{log.name}: {log.layout}{remarks}", inspection.rows)
    console.show_table("Assignments", inspection.assignments)
    for note in log.notes:
        print(f"\n{console.printable(note)}")


@with_groups
def fit(
    data: Data,
    reading: Reading,
    training: TrainingOptions,
    model: Annotated[str, Option(help=MODEL_HELP)],
    out: Annotated[Path, Option(metavar="MODEL", help="The folder for the model.")],
    epochs: Annotated[
        int | None, Option(help="Train exactly this long, on every student, with no early stop.")
    ] = None,
    forget: Annotated[bool, Option("--forget", help="Let BKT forget.")] = False,
    start: Annotated[
        Path | None, Option(metavar="MODEL", help="Start BKT's fit from this saved one.")
    ] = None,
    settings: Annotated[
        Path | None, Option(metavar="DIR", help="Use the winning settings of this comparison.")
    ] = None,
    learning_rate: Annotated[float | None, Option(show_default="the model's own, or 0.002")] = None,
    dropout: Annotated[float | None, Option(show_default="the model's own, or 0.2")] = None,
    batch_size: Annotated[int | None, Option(show_default="the model's own, or 16")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Train one model for each assignment, and save them together."""
    import pandas as pd

    from pktjax.estimators.registry import variant_of
    from pktjax.estimators.saving import check_savable
    from pktjax.estimators.winners import with_paths
    from pktjax.report import console
    from pktjax.writing import files

    with computing(files.model_files(out), overwrite, data) as progress:
        check_savable(variant_of(model).estimator)
        fitted = pktjax.fit(
            data,
            model,
            epochs=epochs,
            forget=forget,
            start=pktjax.load_model(start) if start else None,
            tuned=with_paths(files.read_settings(settings), training.paths()) if settings else None,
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


@with_groups
def predict(
    saved: Saved,
    data: Data,
    reading: Reading,
    out: Annotated[Path, Option(metavar="FILE.csv", help="The file for the predictions.")],
    assignment: Assignments = None,
    vectors: Vectors = None,
    model: OwnModel = None,
    allow_unseen: AllowUnseen = False,
    context: Annotated[
        int | None,
        Option(help="The most earlier attempts that a prediction reads.", show_default="as fitted"),
    ] = None,
    memory: Annotated[
        float | None, Option(metavar="GB", help="For a network. By default, most of what is free.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Predict every attempt from that student's earlier attempts alone."""
    from pktjax.report import results

    with computing(results.prediction_files(out), overwrite, data, vectors) as progress:
        predictions = pktjax.predict(
            pktjax.load_model(saved, model),
            data,
            assignments=assignment,
            vectors=vectors,
            allow_unseen=allow_unseen,
            context=context,
            memory=memory and memory * 1e9,
            progress=progress,
            reading=reading.keywords(),
        )
    _save_predictions(predictions, out, overwrite)


@with_groups
def forecast(
    saved: Saved,
    data: Data,
    reading: Reading,
    out: Annotated[Path, Option(metavar="FILE.csv", help="The file for the forecasts.")],
    problem: Annotated[list[str] | None, Option(help="Only this problem. Repeatable.")] = None,
    assignment: Annotated[
        list[str] | None, Option(help="Only this assignment's problems. Repeatable.")
    ] = None,
    vectors: Vectors = None,
    model: OwnModel = None,
    allow_unseen: AllowUnseen = False,
    overwrite: Overwrite = False,
) -> None:
    """Give each student's probability of success on each problem, if it came next."""
    from pktjax.report import results

    with computing(results.prediction_files(out), overwrite, data, vectors) as progress:
        forecasts = pktjax.forecast(
            pktjax.load_model(saved, model),
            data,
            problems=problem,
            assignments=assignment,
            vectors=vectors,
            allow_unseen=allow_unseen,
            progress=progress,
            reading=reading.keywords(),
        )
    _save_predictions(forecasts, out, overwrite)


def _save_predictions(made: Any, out: Path, overwrite: bool) -> None:
    from pktjax.report import console

    pktjax.save_predictions(made, out, overwrite=overwrite)
    remarks = console.remarks(made.run)
    print(console.printable(f"Wrote {len(made.table):,} predictions to {out}{remarks}"))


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


@with_groups
def steps(
    data: Data,
    reading: Reading,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the tables and figures.")],
    assignment: Assignments = None,
    folds: Annotated[int, Option(help="Of learners.")] = 10,
    seed: Annotated[int, Option(help="Deals the folds and draws the bootstrap.")] = 42,
    replicates: Annotated[int, Option(help="Of the bootstrap.")] = 3000,
    cluster: Cluster = None,
    overwrite: Overwrite = False,
) -> None:
    """Test whether scaffold answers, or a program's test verdicts, help BKT predict."""
    from pktjax.report import console, results

    with computing(results.study_files(out), overwrite, data) as progress:
        study = pktjax.steps(
            reading.read(data),
            assignments=assignment,
            folds=folds,
            seed=seed,
            replicates=replicates,
            cluster=cluster,
            progress=progress,
        )
    results.save_study(study, out, overwrite=overwrite)
    console.show_study(study)
