"""`pktjax mastery`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import pktjax
from pktjax.cli.options import (
    AllowUnseen,
    Assignments,
    Data,
    Overwrite,
    Reading,
    Skills,
    with_groups,
)
from pktjax.cli.startup import computing


@with_groups
def mastery(
    saved: Annotated[Path, Argument(metavar="MODEL", help="A folder with a fitted BKT.")],
    data: Data,
    reading: Reading,
    out: Annotated[Path, Option(metavar="FILE.csv", help="The table. FILE.html is the page.")],
    assignment: Assignments = None,
    skill: Skills = None,
    replicates: Annotated[int, Option(help="Of the bootstrap.")] = 199,
    seed: Annotated[int, Option(help="Draws the bootstrap.")] = 42,
    allow_unseen: AllowUnseen = False,
    overwrite: Overwrite = False,
) -> None:
    """Show each student's mastery of each skill, as a table and a page. Both name students."""
    from pktjax.report import console, results

    _, page, *_ = paths = results.mastery_files(out)
    with computing(paths, overwrite, data) as progress:
        found = pktjax.mastery(
            pktjax.load_model(saved),
            data,
            assignments=assignment,
            skills=skill,
            replicates=replicates,
            seed=seed,
            allow_unseen=allow_unseen,
            progress=progress,
            reading=reading.keywords(),
        )
    pktjax.save_mastery(found, out, overwrite=overwrite)
    students = found.table.groupby("student")["stuck"].any()
    counts = f"Students: {len(students):,}. Stuck on a skill: {students.sum():,}."
    print(console.printable(counts + console.remarks(found.run)))
    print(console.printable(f"Wrote {out} and {page}. Both name students: share them with care."))
