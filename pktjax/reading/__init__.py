"""Reads submission logs, in any known layout, into one table of attempts in time order."""

from pktjax.reading.inspection import Inspection, inspect
from pktjax.reading.log import Log
from pktjax.reading.read import read_log

__all__ = ["Inspection", "Log", "inspect", "read_log"]
