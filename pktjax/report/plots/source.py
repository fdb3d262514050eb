"""A submission's source, shaded by a model's attention."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font
from matplotlib.patches import Rectangle
from matplotlib.ticker import PercentFormatter

from pktjax.estimators.fitting import FittedModel
from pktjax.reading import Data
from pktjax.report.console import remarks
from pktjax.report.fonts import draw_any_script
from pktjax.report.plots.attention import attend
from pktjax.report.wording import LITERAL, label

_FONT, _POINTS = "DejaVu Sans Mono", 10  # it comes with matplotlib
_CELL = 0.6021 * _POINTS / 72, 1.5 * _POINTS / 72  # inches
_WRAP, _TAB, _GUTTER = 100, 4, 6  # columns
_CONTEXT = 10  # rows that are kept on either side of a shaded one
_SHADES = ListedColormap(colormaps["Oranges"](np.linspace(0.05, 0.7, 256)))  # black stays legible
_GREY = "#808080"
_PLAIN = -1  # in place of a token's number


class _Row(NamedTuple):
    """A row of the picture: a line of the source, or part of a long one."""

    line: int
    cells: list[tuple[str, int]]  # a character, and its place in the source
    span: range  # of the source, with the line's ending


def plot_attention(
    fitted: FittedModel, data: Data, row: int, *, show_student: bool = False
) -> Figure:
    """Draws a submission, with each token shaded by the paths that start or end at it.

    A path gives half of its weight to each end, so the shades sum to 1, and a token on many paths
    is darker for that alone. They show what the model averaged, not why the student failed. Grey
    text ends no path that was read, and a grey background was not read at all. A triangle is a
    token that the parser had to supply. The figure shows the student's code, comments included.

    A model without attention or with `axis="time"`, an unseen problem, and code with no paths each
    raise `InputError`. ECKT needs no vectors here.

    Args:
        fitted: A code-dkt or eckt model.
        row: The attempt's `row`, as in the predictions and in `read_log(data).attempts`.
        show_student: Puts the student's identifier in the title.

    Example:
        >>> fitted = pktjax.fit("log.csv", "code-dkt+embedding=4+hidden=8", epochs=2)
        >>> pktjax.plot_attention(fitted, "log.csv", row=0).savefig("attention.png")
        >>> round(float(pktjax.attention_table(fitted, "log.csv", row=0)["weight"].sum()), 3)
        1.0
    """
    paths, attempt, unread, run = attend(fitted, data, row)
    source, tokens = attempt["code"], _tokens(paths)
    rows = list(_rows(source))
    shown = _near_tokens(rows, tokens["from"].to_numpy())
    columns = max(64, *(len(x.cells) for x in shown if isinstance(x, _Row)))
    figure, axes = _canvas(columns, len(shown) + 2 * bool(unread))
    shades = ScalarMappable(Normalize(0, tokens["weight"].max()), _SHADES)
    _write(axes, shown, tokens, shades.to_rgba(tokens["weight"].to_numpy()), len(source))
    if unread:
        _cover(axes, shown, tokens["to"].max(), columns, f"Unread by the model: {unread}")

    whose = f"student {label(attempt['student'], 20)}, " * show_student
    title = f"Attention of {label(fitted.name, 40)}{remarks(run)}\n{whose}problem "
    title += f"{label(attempt['problem'], 30)}, {'right' if attempt['correct'] else 'wrong'} answer"
    axes.set_title(title, fontsize=11, pad=12, **LITERAL)
    inch = 1 / figure.get_figheight()
    bar = figure.add_axes((0.2, 0.75 * inch, 0.6, 0.12 * inch))
    figure.colorbar(shades, bar, orientation="horizontal", format=PercentFormatter(1))
    bar.tick_params(labelsize=8)
    bar.set_xlabel("Share of attention. Grey text ends no path that the model read.", fontsize=9)
    return draw_any_script(figure)


def _tokens(paths: pd.DataFrame) -> pd.DataFrame:
    """`from`, `to` and `weight` of each token that ends a path."""
    ends = [
        pd.DataFrame({"from": paths[f"{end}_from"], "to": paths[f"{end}_to"]})
        for end in ("start", "end")
    ]
    halves = pd.concat([end.assign(weight=paths["weight"] / 2) for end in ends])
    return halves.groupby(["from", "to"]).sum().reset_index()


def _rows(source: str) -> Iterator[_Row]:
    drawable = {x for x in map(chr, get_font(findfont(_FONT)).get_charmap()) if x.isprintable()}
    for number, line in enumerate(re.finditer(r"([^\r\n]*)(?:\r\n?|\n|\Z)", source), 1):
        if not line[0]:
            return
        cells: list[tuple[str, int]] = []
        for place, character in enumerate(line[1], line.start()):
            if character == "\t":
                cells += [(" ", place)] * (_TAB - len(cells) % _TAB)
            else:
                cells.append((character if character in drawable else "\ufffd", place))
        pieces = [cells[first : first + _WRAP] for first in range(0, len(cells) or 1, _WRAP)]
        edges = [line.start(), *(piece[0][1] for piece in pieces[1:]), line.end()]
        for k, piece in enumerate(pieces):
            yield _Row(number, piece, range(edges[k], edges[k + 1]))


def _near_tokens(rows: list[_Row], starts: np.ndarray) -> list[_Row | int]:
    """Replaces each stretch of rows that is far from any token by its length."""
    near = np.zeros(len(rows), bool)
    for row in np.unique(np.searchsorted([x.span.start for x in rows], starts, "right") - 1):
        near[max(row - _CONTEXT, 0) : row + _CONTEXT + 1] = True
    shown: list[_Row | int] = []
    for is_near, pairs in groupby(zip(near, rows, strict=True), lambda pair: pair[0]):
        stretch = [row for _, row in pairs]
        shown += stretch if is_near or len(stretch) <= _CONTEXT else [len(stretch)]
    return shown


def _canvas(columns: int, rows: int) -> tuple[Figure, Axes]:
    """Axes in which a unit is one character, and one row."""
    inner = np.multiply(_CELL, (columns + _GUTTER, rows))
    width, height = np.add(inner, (0.4, 1.85))
    figure = Figure(figsize=(width, height))
    axes = figure.add_axes((0.2 / width, 1.1 / height, inner[0] / width, inner[1] / height))
    axes.set(xlim=(-_GUTTER, columns), ylim=(rows, 0))
    axes.set_axis_off()
    return figure, axes


def _write(
    axes: Axes, shown: list[_Row | int], tokens: pd.DataFrame, shades: np.ndarray, length: int
) -> None:
    def put(x: float, y: int, text: str, colour: str = _GREY, **style: Any) -> None:
        axes.text(x, y + 0.75, text, color=colour, family=_FONT, size=_POINTS, **LITERAL, **style)

    owner = np.full(length, _PLAIN)
    for number, (start, stop) in enumerate(zip(tokens["from"], tokens["to"], strict=True)):
        owner[start:stop] = number
    supplied = (tokens["from"] == tokens["to"]).to_numpy()  # by the parser, as a forgotten `;`
    for y, row in enumerate(shown):
        if isinstance(row, int):
            put(0, y, f"… {row:,} rows are not drawn …", style="italic")
            continue
        put(-1.5, y, str(row.line), "#B0B0B0", ha="right")
        x = 0
        for token, cells in groupby(row.cells, lambda cell: owner[cell[1]]):
            text = "".join(character for character, _ in cells)
            if token != _PLAIN:
                axes.add_patch(Rectangle((x, y + 0.05), len(text), 0.9, fc=shades[token]))
            # In short pieces, or the font's rounding would move text off its shade.
            for piece in re.finditer(r"\S{1,12}", text):
                put(x + piece.start(), y, piece[0], _GREY if token == _PLAIN else "black")
            x += len(text)
        for shade, place in zip(shades[supplied], tokens["from"][supplied], strict=True):
            if min(place, length - 1) in row.span:
                x = sum(before < place for _, before in row.cells)
                axes.plot(x, y + 0.9, "^", mfc=shade, mec="black", mew=0.5, clip_on=False)


def _cover(axes: Axes, shown: list[_Row | int], start: int, columns: int, why: str) -> None:
    """Greys out everything from place `start` of the source on."""
    drawn = [(y, row) for y, row in enumerate(shown) if isinstance(row, _Row)]
    y, row = [(y, row) for y, row in drawn if row.span.start < max(start, 1)][-1]
    x, bottom = sum(place < start for _, place in row.cells), len(shown) + 2
    across = [x, columns, columns, 0, 0, x]
    axes.fill(across, [y, y, bottom, bottom, y + 1, y + 1], "#E8E8E8", zorder=0, gid="unread")
    axes.text(columns / 2, bottom - 0.7, why, ha="center", weight="bold", color="#444444")
