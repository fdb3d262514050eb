"""Reads a small side table, such as a splits file, with the same tolerance as a log."""

import os
from collections.abc import Sequence
from typing import Any

import pandas as pd

from pktjax.reading.options import Options
from pktjax.reading.source import open_source
from pktjax.reading.table import Table, composed


def read_columns(
    source: str | os.PathLike[str] | pd.DataFrame, required: Sequence[str], optional: Sequence[str]
) -> tuple[pd.DataFrame, tuple[dict[str, Any], ...]]:
    """The named columns as trimmed text, and the source's fingerprint."""
    with open_source(source, Options(), [*required, *optional]) as opened:
        return named_columns(opened.table, required, optional), opened.inputs()


def named_columns(table: Table, required: Sequence[str], optional: Sequence[str]) -> pd.DataFrame:
    for name in required:
        if table.find(name) is None:
            raise table.missing(repr(name))
    names = filter(table.find, [*required, *optional])
    return pd.DataFrame({name: composed(table.text(name)) for name in names})
