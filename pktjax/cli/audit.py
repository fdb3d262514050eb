"""`pktjax audit`."""

import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

import pktjax
from pktjax.cli.options import Overwrite, Protocol, Reading, with_groups
from pktjax.cli.startup import set_up_jax
from pktjax.errors import InputError

if TYPE_CHECKING:
    from pktjax.probing.verdict import Report

_MODEL_HELP = (
    "module:function, from a DataFrame to a probability for each row; module:name of a pyKT "
    "model; or a model as in `fit`, which gets random weights."
)
_PIPELINE_HELP = (
    "Audit a whole pipeline, which is trained up to 17 times: module:function, from a DataFrame "
    "to its test rows with `row` and `p_correct`; or a model, for `compare` with a cheap grid."
)


@with_groups
def audit(
    reading: Reading,
    data: Annotated[
        Path | None, Argument(metavar="[DATA]", help="Attempts to use in place of invented ones.")
    ] = None,
    model: Annotated[str | None, Option(help=_MODEL_HELP)] = None,
    saved: Annotated[
        Path | None,
        Option(
            metavar="MODEL",
            help="A folder that `fit` wrote; for a model of your own, name that with --model.",
        ),
    ] = None,
    pipeline: Annotated[str | None, Option(help=_PIPELINE_HELP)] = None,
    flaw: Annotated[
        list[str] | None, Option(help="Switch this flaw on in pktjax's --pipeline. Repeatable.")
    ] = None,
    protocol: Protocol = "holdout",
    train_mode: Annotated[
        bool, Option("--train-mode", help="Also audit the model as it runs in training.")
    ] = False,
    severity: Annotated[
        bool, Option("--severity", help="Train a copy on coin flips, to see what a leak can buy.")
    ] = False,
    skip: Annotated[
        list[str] | None, Option(metavar="CHECK", help="Leave this check out. Repeatable.")
    ] = None,
    longest: Annotated[
        int | None, Option(help="The attempts in the longest history.", show_default="260")
    ] = None,
    tolerance: Annotated[float, Option(help="A move in probability to accept.")] = 0.0,
    seed: Annotated[int, Option(help="Draws the tables, the edits and any weights.")] = 0,
    figure: Annotated[
        Path | None, Option(metavar="FILE.png", help="Draw the dependence matrix here.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Check a model or a pipeline for leaks. Exits 0 if none, 1 if it leaks, 2 on a wrong call."""
    from pktjax.auditing import dependence_matrix, draw_dependence
    from pktjax.auditing.loading import plain_function
    from pktjax.probing.attempt_pool import LONGEST
    from pktjax.probing.calling import running_users_code
    from pktjax.reading import Options
    from pktjax.writing import files

    if not (model or saved or pipeline):
        raise InputError("Name what to audit with --model, --saved or --pipeline.")
    if pipeline and (model or saved or figure or train_mode or severity or longest is not None):
        raise InputError(
            "--pipeline cannot go with --model, --saved, --figure, --longest, --train-mode or "
            "--severity."
        )
    if (flaw or protocol != "holdout") and not pipeline:
        raise InputError(
            "--flaw and --protocol are for --pipeline. A model's flaw is in its name: "
            "code-dkt+axis=time."
        )
    if figure and figure.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"{figure}: end the figure's name in .png, .pdf or .svg.")
    files.check_writable([figure.expanduser()] if figure else [], overwrite, data)
    options: dict[str, Any] = {"skip": skip or (), "tolerance": tolerance, "seed": seed}

    # Python exits 1 on any uncaught error, and here that would say "leaks".
    with running_users_code("The audit failed", quote=data is None):
        sys.path.append("")  # a user's module may be in the working folder
        if saved or plain_function(pipeline or model) is None:
            set_up_jax()
        fitted = pktjax.load_model(saved, model) if saved else None
        kept: dict[str, Any] = {**fitted.reading} if fitted else {}
        kept["repeats"] = kept.get("repeats") or "keep"
        usual = Options(**kept)
        log = pktjax.read_log(data, **usual.with_(reading.keywords())) if data else None
        if pipeline:
            report = _of_pipeline(pipeline, log, flaw or [], options | {"protocol": protocol})
        else:
            name = str(saved or model)
            subject = fitted or model
            options["longest"] = LONGEST if longest is None else longest
            report = result = pktjax.audit(
                subject, log, train_mode=train_mode, severity=severity, **options
            )
            _show(name, result)
            if figure and result.is_random:
                print("\nNo figure was drawn, as noise would fill it.")
            elif figure:
                content = draw_dependence(dependence_matrix(subject, log, seed=seed), name)
                files.write_files({figure.expanduser(): content}, overwrite, {"inputs": []})
    raise Exit(int(not report.causal))


def _of_pipeline(pipeline: str, log: Any, flaws: list[str], options: dict[str, Any]) -> "Report":
    from pktjax.auditing import audit_pipeline
    from pktjax.report import console
    from pktjax.report.progress import showing_progress

    with showing_progress() as progress:
        report = audit_pipeline(pipeline, log, flaws=flaws, progress=progress, **options)
    remarks = console.remarks({"simulated": bool(log and log.simulated), "flaws": flaws})
    _show(f"the pipeline {pipeline}{remarks}", report)
    return report


def _show(name: str, result: "Report") -> None:
    import pandas as pd

    from pktjax.report import console

    states = pd.DataFrame(result.checks.items(), columns=["check", "result"])
    console.show_table(f"Audit of {name}", states)
    for paragraph in result.paragraphs():
        print(f"\n{textwrap.fill(console.printable(paragraph), 100, break_on_hyphens=False)}")
