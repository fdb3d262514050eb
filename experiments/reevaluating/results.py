"""The figures of each table, with a row for each cell, as they go into the CSV files."""

from collections.abc import Mapping, Sequence

import pandas as pd

from pktjax.tables import marked

from . import course, paper
from .design import Job
from .paper import LONG, SHORT, Row
from .plan import BASELINE, FIXED, LONGER, TUNED, TUNED_DKT, Experiment, Plan
from .trainer import Result

Results = Mapping[Job, Result]

CELL = ["model", "setting", "assignment"]
_SCORES = ["auc", "auc_std", "auc_first", "scored_attempts"]
_SETTINGS = ["learning_rate", "dropout", "embedding"]
_EPOCHS = ["best_epoch", "best_epoch_std"]


def table1(plan: Plan) -> pd.DataFrame:
    names = ["students", "length_p95", f"histories_over_{SHORT}", f"histories_over_{LONG}"]
    table = plan.shapes[names].reset_index()
    if plan.is_codeworkout:
        table = _beside(table, "length_p95", _by_assignment(table, paper.TABLE_1))
    return marked(table.assign(mode=plan.design.mode), plan.log.simulated, plan.log.flaws)


def table2(plan: Plan, results: Results) -> pd.DataFrame:
    table = _cells(plan, results, FIXED, _SCORES, paper.TABLE_2)
    notes = {
        name: course.about_order(plan.log, shape, plan.design.as_published)
        for name, shape in plan.shapes.iterrows()
    }
    return _finished(plan, table.assign(note=table["assignment"].map(notes)), "out_of_order")


def table3(plan: Plan, results: Results) -> pd.DataFrame:
    table = _cells(plan, results, TUNED, _SCORES + _SETTINGS, paper.TABLE_3)
    return _finished(plan, table.assign(eckt=plan.eckt.about))


def table4(plan: Plan, results: Results) -> pd.DataFrame:
    table = _cells(plan, results, TUNED_DKT, ["learning_rate", *_EPOCHS])
    if plan.is_codeworkout:
        published = {name: _by_assignment(table, x) for name, x in paper.TABLE_4.items()}
        table = table.assign(published_learning_rate=published["learning_rate"])
        table = _beside(table, "best_epoch", published["best_epoch"])
    return _finished(plan, table)


def table5(plan: Plan, results: Results) -> pd.DataFrame:
    table = _cells(plan, results, LONGER, _SCORES + _SETTINGS, paper.TABLE_5)
    baseline = _cells(plan, results, BASELINE, ["auc"], paper.TABLE_3)
    table = table.assign(baseline_auc=baseline["auc"], delta=table["auc"] - baseline["auc"])
    if plan.is_codeworkout:
        table["published_delta"] = (table["published_auc"] - baseline["published_auc"]).round(4)
    notes = {
        name: course.about_length(shape, plan.design.as_published)
        for name, shape in plan.shapes.iterrows()
    }
    table = table.assign(note=table["assignment"].map(notes), eckt=plan.eckt.about)
    return _finished(plan, table, "past_limit")


def sensitivity(plan: Plan, results: Results) -> pd.DataFrame:
    """Fold 0's whole grid, behind each cell of Table 3."""
    columns = [*_SETTINGS, "validation_auc", "chosen", "diverged"]
    table = pd.DataFrame(
        _identity(plan, TUNED, row, job, results[job]) | {x: training.get(x) for x in columns}
        for (row, _), job in plan.cells(TUNED).items()
        for training in results[job]["trainings"]
        if training["fold"] == 0
    )
    return _finished(plan, table.astype({"validation_auc": float, "embedding": "Int64"}))


def _cells(
    plan: Plan,
    results: Results,
    experiment: Experiment,
    columns: Sequence[str],
    published: Mapping[Row, Sequence[float]] | None = None,
) -> pd.DataFrame:
    cells = plan.cells(experiment)
    table = pd.DataFrame(
        _identity(plan, experiment, row, job, results[job])
        | {name: results[job]["metrics"].get(name) for name in columns}
        for (row, _), job in cells.items()
    )
    whole = "scored_attempts", "embedding"
    table = table.astype({name: "Int64" if name in whole else float for name in columns})
    if not (published and plan.is_codeworkout):
        return table
    # The cheaper ECKT is another model, so the paper has no figure for it.
    figures = [
        None if "eckt-code" in job.model else published[row][paper.ASSIGNMENTS.index(assignment)]
        for (row, assignment), job in cells.items()
    ]
    return _beside(table, "auc", pd.Series(figures, dtype=float))


def _identity(
    plan: Plan, experiment: Experiment, row: Row, job: Job, result: Result
) -> dict[str, object]:
    flaws = {*(result["metrics"].get("flaws") or "").split(";")} - {""}
    if not row.is_aligned:
        flaws.add("file-order")  # also where it changes nothing, and the job is shared
    return {
        **dict(zip(CELL, (plan.name(row), row.setting, job.assignment), strict=True)),
        "max_length": experiment.length,
        "causally_valid": not flaws,
        "flaws": ";".join(sorted(flaws)),
    }


def _by_assignment(table: pd.DataFrame, figures: Sequence[float]) -> pd.Series:
    return table["assignment"].map(dict(zip(paper.ASSIGNMENTS, figures, strict=True)))


def _beside(table: pd.DataFrame, name: str, published: pd.Series) -> pd.DataFrame:
    return table.assign(**{f"published_{name}": published}, difference=table[name] - published)


def _finished(plan: Plan, table: pd.DataFrame, *measures: str) -> pd.DataFrame:
    """Adds what was measured of the data and how the run was made, after the figures."""
    design = plan.design
    table = table.join(plan.shapes[list(measures)], on="assignment")
    table = table.assign(mode=design.mode, grid="trimmed" if design.quick else "paper")
    if plan.is_codeworkout:
        table = table.assign(papers_protocol=design.as_published and not design.quick)
    last = table.columns.intersection(["causally_valid", "flaws", "eckt", "note"])
    return marked(table[[*table.columns.drop(last), *last]], plan.log.simulated, ())
