"""The command line of every script. Imports wait, so that `--help` is quick."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import pktjax
from pktjax.cli.options import Assignments, Cluster, Data, Overwrite, Reading, Vectors, with_groups
from pktjax.cli.startup import run_script, saying_how_to_resume, set_up_jax


def _flag(name: str, meaning: str) -> Any:
    return Annotated[bool, Option(name, help=meaning)]


AsPublished = _flag("--as-published", "With the paper's flaws. The default is strict: without.")
Quick = _flag("--quick", "Trim the grid, the embedding, the paths and the runs.")
Resume = _flag("--resume", "Replace the tables, but keep the trainings that are finished.")


def main(summary: str, part: str | None = None) -> None:
    """Runs one part, or all."""

    @with_groups
    def command(
        data: Data,
        reading: Reading,
        out: Annotated[Path, Option(metavar="DIR", help="The folder for the results.")],
        as_published: AsPublished = False,
        quick: Quick = False,
        assignment: Assignments = None,
        models: Annotated[str, Option(help="Whose rows to train.")] = "dkt,code-dkt,eckt",
        vectors: Vectors = None,
        encoder: Annotated[
            str | None, Option(help="Embeds the code for ECKT's rows, if there are no --vectors.")
        ] = None,
        student: Annotated[
            str | None, Option(help="For Figure 1. By default, a telling one.")
        ] = None,
        memory: Annotated[
            float | None, Option(metavar="GB", help="For trainings. By default, most of the free.")
        ] = None,
        cluster: Cluster = None,
        overwrite: Overwrite = False,
        resume: Resume = False,
    ) -> None:
        from pktjax.report.progress import showing_progress

        from .design import Design
        from .study import Request, run

        request = Request(
            out=out.expanduser(),
            part=part,
            design=Design(as_published, quick),
            assignments=assignment,
            models=[name.strip().lower() for name in models.split(",")],
            vectors=vectors,
            encoder=encoder,
            student=student,
            overwrite=overwrite,
            resume=resume,
        )
        request.check(data)
        if memory is not None and not memory > 0:
            raise pktjax.InputError(f"--memory must be above 0, not {memory}.")
        log = reading.read(data)
        set_up_jax()
        with saying_how_to_resume("The same command with --resume"), showing_progress() as progress:
            compare = partial(pktjax.compare, memory=memory and memory * 1e9, cluster=cluster)
            run(log, request, compare, progress)

    run_script(command, summary)
