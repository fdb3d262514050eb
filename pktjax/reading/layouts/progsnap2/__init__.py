"""ProgSnap2: a main table of events, with metadata and code states beside it."""

from pktjax.reading.layouts.progsnap2.main_table import (
    HEADER,
    NAME,
    has_main_table,
    read,
    recognises,
)

__all__ = ["HEADER", "NAME", "has_main_table", "read", "recognises"]
