"""The parts of a report, and the one HTML file made of them. It has no script and no link out.

Every text passes through the template's escaping, in charts too, which are SVG in the page.
"""

import base64
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd

from pktjax.report.charts import Bars, Chart, Pen
from pktjax.report.console import printable

if TYPE_CHECKING:
    from pktjax.evaluation.verdict import Verdict


class Table(NamedTuple):
    cells: pd.DataFrame  # of text
    caption: str = ""
    names: int = 1  # how many columns, from the left, hold names and not figures
    bars: Bars | None = None  # drawn after the first interval's column
    bars_after: int = 0


class Charts(NamedTuple):
    charts: Sequence[Chart]
    legend: Mapping[str, Pen]


class Picture(NamedTuple):
    png: bytes
    description: str
    width: int  # in the page's pixels


class HeatMap(NamedTuple):
    columns: Sequence[str]
    # Each row's name, and for each cell a percentage, whether it is marked, and a tip; or None.
    rows: Sequence[tuple[str, Sequence[tuple[int, bool, str] | None]]]


class Points(NamedTuple):
    sentences: Sequence[str]


class Section(NamedTuple):
    title: str
    parts: Sequence[Any]  # any of this module's, or a paragraph's text
    folded: bool = False


def render(
    title: str,
    verdict: "Verdict",
    sections: Iterable[Section],
    run: Mapping[str, Any],
    heading: str = "Verdict",
) -> bytes:
    """The verdict, the sections, and then the run's notes and settings."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pktjax.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["text"] = lambda x: "" if pd.isna(x) else printable(str(x))
    environment.filters["kind"] = lambda x: type(x).__name__
    environment.filters["base64"] = lambda x: base64.b64encode(x).decode()
    recorded = pd.DataFrame(_entries(run, ()), columns=["Setting", "Value"])
    ending = [Section("Notes", [Points(run["notes"])], len(run["notes"]) > 12)] * bool(run["notes"])
    ending.append(Section("Settings", [Table(recorded, names=2)], folded=True))
    page = environment.get_template("page.html").render(
        title=title, heading=heading, verdict=verdict, sections=[*sections, *ending], run=run
    )
    return page.encode(errors="backslashreplace")  # a file's name need not be valid Unicode


def _entries(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    if keys == ("inputs",):
        value = dict(enumerate(value, 1))
    if isinstance(value, Mapping):
        for key, inner in value.items():
            if (*keys, key) != ("notes",):
                yield from _entries(inner, (*keys, str(key)))
    else:
        text = json.dumps(value, ensure_ascii=False, default=np.generic.item)
        yield " / ".join(keys), value if isinstance(value, str) else text
