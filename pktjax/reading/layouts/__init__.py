"""The layouts that pktjax recognises. To add one, write its module and list it in `LAYOUTS`."""

from typing import Protocol

from pktjax.reading.layouts import (
    assistments,
    cognitive_tutor,
    cpack,
    gervet,
    lines,
    own,
    progsnap2,
    pykt,
)
from pktjax.reading.source import Source
from pktjax.reading.table import Table


class Layout(Protocol):
    """What a layout's module holds."""

    @property
    def NAME(self) -> str: ...

    @property
    def HEADER(self) -> tuple[str, ...]:
        """The column names by which its header line is found."""

    def recognises(self, source: Source) -> bool: ...

    def read(self, source: Source) -> Table:
        """Gives the columns pktjax's names and sets aside the rows that are not attempts."""


# The first that recognises a source reads it.
LAYOUTS: tuple[Layout, ...] = (
    *(cpack, progsnap2, lines.THREE, lines.AKT_THREE, lines.FOUR, lines.SIX),
    *(pykt, gervet, assistments, cognitive_tutor, own),
)
