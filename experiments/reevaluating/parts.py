"""The tables and figures by name: the trainings that each needs, and the files that it writes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from pktjax.report.typesetting import to_latex, to_markdown

from . import heat_maps, layout, order_figure, paper, results
from .plan import BASELINE, FIXED, LONGER, TUNED, TUNED_DKT, Experiment, Plan


class Material(NamedTuple):
    plan: Plan
    results: results.Results
    excerpt: pd.DataFrame  # for Figure 1


class Part(NamedTuple):
    label: str
    experiments: Sequence[Experiment]
    files: Sequence[str]  # all that it may write
    make: Callable[[Material], dict[str, Any]]  # contents by file


def _table(number: int, *experiments: Experiment) -> Part:
    name = f"table{number}"
    files = [f"{name}.{form}" for form in ("csv", "md", "tex")]
    compute, lay_out = getattr(results, name), getattr(layout, name)

    def make(material: Material) -> dict[str, Any]:
        table = compute(material.plan, material.results) if experiments else compute(material.plan)
        sheet = lay_out(material.plan, table)
        markdown = to_markdown(*sheet._replace(caption=f"Table {number}. {sheet.caption}"))
        return dict(zip(files, (table, markdown.encode(), to_latex(*sheet).encode()), strict=True))

    return Part(f"Table {number}", experiments, files, make)


def _figure1(material: Material) -> dict[str, Any]:
    return {"figure1.png": order_figure.draw(material.plan, material.excerpt)}


def _heat_map_file(row: paper.Row) -> str:
    return f"heat_map_{row.model}_{row.setting}.png".lower().replace("+", "_plus")


def _heat_maps(material: Material) -> dict[str, Any]:
    plan, table = material.plan, results.sensitivity(material.plan, material.results)
    contents: dict[str, Any] = {"heat_maps.csv": table}
    for row in paper.TABLE_3:
        own = table[(table["model"] == plan.name(row)) & (table["setting"] == row.setting)]
        if len(own):
            contents[_heat_map_file(row)] = heat_maps.draw(plan, own)
    return contents


PARTS = {
    "table1": _table(1),
    "figure1": Part("Figure 1", [], ["figure1.png"], _figure1),
    "table2": _table(2, FIXED),
    "table3": _table(3, TUNED),
    "table4": _table(4, TUNED_DKT),
    "heat_maps": Part(
        "The heat maps", [TUNED], ["heat_maps.csv", *map(_heat_map_file, paper.TABLE_3)], _heat_maps
    ),
    "table5": _table(5, BASELINE, LONGER),
}
