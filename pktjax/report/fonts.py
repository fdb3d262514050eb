"""Finds installed fonts for names in any script. What none can show is spelled as code points."""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@cache
def family_with(characters: frozenset[str]) -> str | None:
    """A font that has them all: matplotlib's own if it can be, and a plain one before others."""
    from matplotlib import font_manager

    fonts = font_manager.fontManager.ttflist
    for font in sorted(fonts, key=lambda x: (x.name != "DejaVu Sans", x.weight != 400, x.name)):
        if "last" in font.name.lower() and "resort" in font.name.lower():
            continue  # has a box for everything
        face = font_manager.get_font(font.fname)
        if all(face.get_char_index(ord(x)) for x in characters):
            return font.name
    return None


def code_points(text: str) -> str:
    return "".join(f"<U+{ord(x):04X}>" for x in text)


def draw_any_script(figure: "Figure") -> "Figure":
    from matplotlib.text import Text

    for text in figure.findobj(Text):
        found = {x: family_with(frozenset(x)) for x in text.get_text() if not x.isascii()}
        text.set_fontfamily(
            [*dict.fromkeys([*text.get_fontfamily(), *filter(None, found.values())])]
        )
        text.set_text("".join(x if found.get(x, x) else code_points(x) for x in text.get_text()))
    return figure
