import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from pktjax.report.typesetting import to_latex, to_markdown

MARKUP = [
    *("a|b", r"a\|b", "ends\\", "*DKT*", "_x_", "`code`", "~~gone~~", "&amp;", "<b>bold</b>"),
    *("[link](x)", "![picture](x)", "# title", "- item", "+ item", "1. item", "2) item", "---"),
    "> quote",
]
PLAIN = ["paragraph", "table", "thead", "tbody", "tr", "th", "td", "bullet_list", "list_item"]


def parsed(markdown):
    """The kinds of element that a Markdown parser finds, and each piece of text."""
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(markdown)
    inline = [token.children for token in tokens if token.type == "inline"]
    kinds = [x.type.removesuffix("_open") for x in tokens if x.nesting >= 0 and x.type != "inline"]
    kinds += [x.type for children in inline for x in children if x.type != "text"]
    return kinds, ["".join(x.content for x in children) for children in inline]


@pytest.mark.parametrize("text", MARKUP)
def test_a_markdown_parser_gives_the_text_back(text):
    kinds, texts = parsed(to_markdown(pd.DataFrame({text: [text], "n": [1]}), text, [text]))
    assert texts == [text, text, "n", text, "1", text]
    assert {*kinds} == {*PLAIN}
    unescaped = parsed(f"{text}\n\n| {text}| n |\n|-|-|\n| {text}| 1 |\n\n- {text}\n")
    assert unescaped != (kinds, texts)


def test_numbers_gaps_and_line_breaks():
    table = pd.DataFrame(
        {
            "name": ["two\nlines", None],
            "auc": np.array([0.5, np.nan], np.float32),
            "count": pd.array([None, 3], "Int64"),
        },
        index=["left", "out"],
    )
    assert to_markdown(table, decimals=2).splitlines() == [
        "| name | auc | count |",
        "| --- | ---: | ---: |",
        r"| two\\nlines | 0.50 |  |",
        "|  |  | 3 |",
    ]
    latex = to_latex(table).splitlines()
    assert r"\begin{tabular}{lrr}" in latex
    assert r"two\textbackslash{}nlines & 0.5000 &  \\" in latex
    assert not any("caption" in line for line in latex)


def test_an_address_is_not_made_a_link():
    assert r"http\://a.example www\.a.example" in to_markdown(
        pd.DataFrame({"x": ["http://a.example www.a.example"]})
    )


@pytest.mark.parametrize(
    ("text", "written"),
    [
        (r"\emph{x}", r"\textbackslash{}emph\{x\}"),
        ("a&b 5% $x$ #1 a_b", r"a\&b 5\% \$x\$ \#1 a\_b"),
        ("^^5c~", r"\textasciicircum{}\textasciicircum{}5c\textasciitilde{}"),
        ("*DKT [1]", "{*}DKT {[}1{]}"),
        ("a<b|c>d", r"a\textless{}b\textbar{}c\textgreater{}d"),
        ("--quick", "-{}-quick"),
        ("Δ 0.5 ± 0.1†", r"$\Delta$ 0.5 $\pm$ 0.1\dag{}"),
    ],
)
def test_latex_escapes_every_place_that_holds_text(text, written):
    lines = to_latex(pd.DataFrame({text: [text]}), text, [text]).splitlines()
    assert lines.count(rf"{written} \\") == 2
    assert rf"\caption{{{written}}}" in lines
    assert rf"\par\smallskip{{\raggedright {written}\par}}" in lines
