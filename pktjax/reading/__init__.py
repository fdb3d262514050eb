"""Reads submission logs, in any known layout, into one table of attempts in time order."""

from pktjax.reading.inspection import Inspection, inspect
from pktjax.reading.log import FINDINGS, NO_SKILL, Log
from pktjax.reading.options import Options
from pktjax.reading.read import Data, log_of, read_log, read_own_table

__all__ = [
    "FINDINGS",
    "NO_SKILL",
    "Data",
    "Inspection",
    "Log",
    "Options",
    "inspect",
    "log_of",
    "read_log",
    "read_own_table",
]
