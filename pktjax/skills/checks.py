"""What to tell the user about BKT's settings before a fit, and about its parameters after."""

from collections.abc import Iterator

import pandas as pd

from pktjax.bkt import BKT
from pktjax.errors import InputError
from pktjax.reading import Log
from pktjax.reading.merging import skills_in
from pktjax.skills.classes import refuse_personal_classes


def check_named_skills(model: object, log: Log) -> None:
    """Checks the skills and columns that BKT's settings name, against the whole log."""
    if not isinstance(model, BKT):
        return
    refuse_personal_classes(model, log.attempts)
    if model.by_skill:
        found = {x for cell in log.attempts["skill"].unique() for x in skills_in(cell)}
        if unknown := model.limits_by_skill.keys() - found:
            raise InputError(f"{log.name}: has no skill {min(unknown)!r}, which by_skill names.")


def doubts_about(parameters: pd.DataFrame) -> Iterator[str]:
    """A sentence about the rows of `SkillModel.skills` that are flagged, if any is."""
    if parameters.empty:
        return
    counts = {
        "did not converge": (~parameters["converged"]).sum(),
        "have a parameter at a bound": parameters["at_bound"].ne("").sum(),
        "are not identified": (~parameters["identified"]).sum(),
    }
    if found := ", ".join(f"{count:,} {what}" for what, count in counts.items() if count):
        yield f"of {len(parameters):,} fits of a skill, {found}. The parameters say which."
