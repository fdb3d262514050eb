"""`pktjax demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import pktjax
from pktjax.cli.options import (
    Overwrite,
)
from pktjax.cli.startup import set_up_jax


def demo(
    out: Annotated[Path | None, Option(metavar="DIR", help="Also write the results here.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Compare DKT and Code-DKT on a small simulated course."""
    from pktjax.report import console, results
    from pktjax.report.progress import showing_progress
    from pktjax.writing import files

    files.check_writable(results.comparison_files(out) if out else (), overwrite)
    set_up_jax()
    with showing_progress() as progress:
        comparison = pktjax.demo(progress=progress)
    if out:
        results.save_comparison(comparison, out, overwrite=overwrite)
    console.show_comparison(comparison)
