"""The step-level evidence study, on a log or, with no download, on a simulated one."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import pktjax
from pktjax.cli.options import Cluster, Overwrite
from pktjax.cli.startup import computing, run_script
from pktjax.report import console, results


def command(
    out: Annotated[Path, Option(metavar="DIR")],
    data: Annotated[Path | None, Argument(help="By default, a simulated scaffolded log.")] = None,
    cluster: Cluster = None,
    overwrite: Overwrite = False,
) -> None:
    with computing(results.study_files(out), overwrite, data) as progress:
        study = pktjax.steps(
            data or pktjax.simulate_scaffolds(), cluster=cluster, progress=progress
        )
    pktjax.save_study(study, out, overwrite=overwrite)
    console.show_study(study)


if __name__ == "__main__":
    run_script(command, __doc__)
