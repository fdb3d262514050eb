"""A DataFrame as a Markdown or LaTeX table. Cells, names, captions and notes all stay text."""

import re
from collections.abc import Callable, Iterable

import pandas as pd

from pktjax.report.console import printable
from pktjax.report.fonts import code_points, family_with

# Markup, and what makes a bare address a link.
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~$#]|:(?=//)|(?<=www)\.")
_OPENS_BLOCK = re.compile(r"^(\d*)([-+.)])")

_LATEX = str.maketrans(
    {
        **{x: f"\\{x}" for x in "&%$#_{}"},
        # At the start of a row, the line break before would take these for its own arguments.
        **{x: f"{{{x}}}" for x in "*[]"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "±": r"$\pm$",
        "†": r"\dag{}",
        "\N{GREEK CAPITAL LETTER DELTA}": r"$\Delta$",
        "\N{MINUS SIGN}": "$-$",
    }
)
# All but the characters that LaTeX's default fonts have.
_OTHER_SCRIPT = re.compile(
    r"[^ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ-ăĆ-ďĚ-ģŁ-ňŌ-ťŨ-űŴ-ž\u2013\u2014\u2018\u2019“”…]+"
)
_LIGATURE = re.compile(r"([-',])(?=\1)")


def to_markdown(
    table: pd.DataFrame, caption: str = "", notes: Iterable[str] = (), *, decimals: int = 4
) -> str:
    """A table as GitHub reads it, under its caption and above a list of notes.

    The index is left out, missing values are empty, and numbers are aligned on the right.
    """
    header, *body = _cells(table, decimals, _as_markdown)
    rule = ["---:" if x else "---" for x in _is_number(table)]
    blocks = [
        _as_block(caption),
        "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body)),
        "\n".join(f"- {_as_block(note)}" for note in notes),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def to_latex(
    table: pd.DataFrame, caption: str = "", notes: Iterable[str] = (), *, decimals: int = 4
) -> str:
    """As `to_markdown`, but a `table` environment that needs no package."""
    header, *body = (" & ".join(row) + r" \\" for row in _cells(table, decimals, _as_latex))
    columns = "".join("r" if x else "l" for x in _is_number(table))
    lines = [
        r"\begin{table}",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
        caption and rf"\caption{{{_as_latex(caption)}}}",
        rf"\begin{{tabular}}{{{columns}}}",
        *(r"\hline", header, r"\hline", *body, r"\hline"),
        r"\end{tabular}",
        *(rf"\par\smallskip{{\raggedright {_as_latex(note)}\par}}" for note in notes),
        r"\end{table}",
    ]
    return "\n".join(filter(None, lines)) + "\n"


def _cells(table: pd.DataFrame, decimals: int, escape: Callable[[str], str]) -> list[list[str]]:
    def text(value: object) -> str:
        return f"{value:.{decimals}f}" if pd.api.types.is_float(value) else str(value)

    rows = table.astype(object).mask(table.isna(), "").itertuples(index=False)
    return [[escape(str(x)) for x in table], *([escape(text(x)) for x in row] for row in rows)]


def _is_number(table: pd.DataFrame) -> list[bool]:
    return [dtype.kind in "iuf" for dtype in table.dtypes]


def _as_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text).strip())


def _as_block(text: str) -> str:
    return _OPENS_BLOCK.sub(r"\1\\\2", _as_markdown(text))


def _as_latex(text: str) -> str:
    escaped = _LIGATURE.sub(r"\1{}", printable(text).translate(_LATEX))
    return _OTHER_SCRIPT.sub(_in_its_own_font, escaped)


def _in_its_own_font(match: re.Match[str]) -> str:
    """XeLaTeX and LuaLaTeX use an installed font. pdfLaTeX has none, so shows code points."""
    spelled = code_points(match[0]).translate(_LATEX)
    if not re.fullmatch(r"[\w -]+", family := family_with(frozenset(match[0])) or ""):
        return spelled
    return rf'{{\ifdefined\Umathcode\font\own="{family}" at 1em \own {match[0]}\else {spelled}\fi}}'
