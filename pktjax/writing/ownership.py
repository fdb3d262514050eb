"""Tells the files that pktjax wrote, and so may replace, from everything else.

A run's record lists the checksum of each file that was written with it.
"""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from pktjax.writing.drafts import drafts_of

CHECKSUMS = "pktjax_wrote"  # a record's entry
FIGURE_MARK = "Written by pktjax"  # in the metadata of a figure that has no record

# Early records have no checksums. Tables that users may also have are then told by a column.
_TELLING_COLUMN = {
    "parameters.csv": "log_likelihood",
    "class_parameters.csv": "at_bound",
    "scores.csv": "auc_low",
    "metrics.csv": "auc",
    "predictions.csv": "row",
    "splits.csv": "split",
}
_TELLING_COLUMN_OF_COMMAND = {"predict": "p_correct", "vectors": "code_sha256"}
_SECONDS_TO_SAVE = 60


class Record(NamedTuple):
    path: Path
    run: dict[str, Any]


def is_record(path: Path) -> bool:
    return path.name == "run.json" or path.name.endswith(".run.json")


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def records_among(paths: Iterable[Path]) -> list[Record]:
    """pktjax's own, with the draft of one that a kill stopped between renaming its files."""
    records = []
    for path in (x for own in filter(is_record, paths) for x in (own, *drafts_of(own))):
        try:
            run = json.loads(path.read_bytes()) if path.is_file() else {}
            if isinstance(run.get(CHECKSUMS), dict) or run["versions"].get("pktjax"):
                records.append(Record(path, run))
        except (OSError, ValueError, LookupError, AttributeError):
            continue
    return records


def is_own(path: Path, records: list[Record]) -> bool:
    """Whether an existing file is one of these records, or is as one of their runs left it."""
    if is_record(path):
        return any(record.path == path for record in records)
    if not records:
        return path.suffix.lower() in (".png", ".pdf", ".svg") and (
            FIGURE_MARK.encode() in path.read_bytes()
        )
    listed = [run[CHECKSUMS].get(path.name) for _, run in records if CHECKSUMS in run]
    return (any(listed) and checksum(path) in listed) or any(
        _looks_written_with(path, record) for record in records if CHECKSUMS not in record.run
    )


def _looks_written_with(path: Path, record: Record) -> bool:
    if path.stat().st_mtime > record.path.stat().st_mtime + _SECONDS_TO_SAVE:
        return False
    column = _TELLING_COLUMN_OF_COMMAND.get(record.run.get("command", ""))
    column = column or _TELLING_COLUMN.get(path.name)
    if column is None or path.suffix.lower() == ".npz":
        return True
    with pa.input_stream(path) as file:
        return column.encode() in file.read(4096).partition(b"\n")[0].split(b",")
