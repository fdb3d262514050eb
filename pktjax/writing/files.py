"""Writes results. A file appears whole or not at all, and replaces only one of pktjax's.

Those are known by the run's record, which lists the checksum of each file written with it.
"""

import hashlib
import json
import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from pktjax.errors import InputError, refusing
from pktjax.tables import as_cell
from pktjax.writing.drafts import drafting, drafts_of, remove_abandoned_drafts

Where = str | os.PathLike[str]

_MARKS_OF_A_RUN = (
    *("trainings.csv", "sources.csv", "model.json", "cohort.csv", "table1.csv", "ledger.csv"),
)
_COMPRESSION = {".gz": "gzip", ".bz2": "bz2", ".lz4": "lz4"}
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')

_CHECKSUMS = "pktjax_wrote"  # a record's entry
_FIGURE_MARK = "Written by pktjax"  # in the metadata of a figure that has no record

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


def model_files(folder: Where) -> list[Path]:
    names = "model.safetensors", "model.json", "run.json", "parameters.csv", "class_parameters.csv"
    return files_in(folder, *names)


def files_in(folder: Where, *names: str) -> list[Path]:
    return [Path(folder, name).expanduser() for name in names]


def check_writable(paths: Collection[Path], overwrite: bool, *inputs: Where | None) -> None:
    """Refuses now what would otherwise fail after the training, or destroy something else.

    `paths` includes the run's record, which tells what an earlier run wrote.
    """
    read = {os.path.realpath(Path(name).expanduser()) for name in inputs if name}
    with refusing("--out", "cannot be written"):
        records = _records_among(paths)
    for path in paths:
        with refusing(str(path), "cannot be written"):
            if os.path.realpath(path) in read:
                raise InputError(f"{path}: is an input of this run. Choose another --out.")
            if path.exists() and not path.is_file():
                raise InputError(f"{path}: is not an ordinary file. Choose another --out.")
            # Each command and script writes a run.json, so no two can share a folder.
            marks = {*map(path.with_name, _MARKS_OF_A_RUN)}
            if path in marks and any(other.exists() for other in marks - {path}):
                raise InputError(
                    f"{path.parent}: holds another command's run. Choose another --out."
                )
            if _holds_something(path) and not _is_own(path, records):
                raise InputError(
                    f"{path}: already exists, and is not as this command wrote it, so --overwrite "
                    "does not replace it. Move it, or choose another --out."
                )
            if _holds_something(path) and not overwrite:
                raise InputError(f"{path}: already exists. Give --overwrite to replace it.")
            folder = next(parent for parent in path.absolute().parents if parent.exists())
            if not (folder.is_dir() and os.access(folder, os.W_OK)):
                raise InputError(f"{path}: cannot be written, as {folder} is no writable folder.")


def write_files(contents: Mapping[Path, Any], overwrite: bool, run: Mapping[str, Any]) -> None:
    """Writes DataFrames as CSV, bytes and figures as they are, and anything else as JSON.

    None removes what an earlier run left under that name. The record, a file named `run.json` or
    `NAME.run.json`, also gets the others' checksums. Without one, only a figure can be replaced.
    """
    check_writable(contents, overwrite, *(entry["name"] for entry in run["inputs"]))
    checksums: dict[str, str] = {}
    for path, earlier in _records_among(contents):
        if earlier.get("command") != run.get("command"):
            raise InputError(f"{path}: is another command's record. Choose another --out.")
        checksums |= earlier.get(_CHECKSUMS, {})  # some may not be written again
    for path in contents:
        checksums.pop(path.name, None)
    written = sorted((path for path, x in contents.items() if x is not None), key=_is_record)
    mark = None if any(map(_is_record, written)) else {"Creator": _FIGURE_MARK}
    with drafting(written) as drafts:
        for path, draft in drafts.items():
            content = (
                {**contents[path], _CHECKSUMS: checksums} if _is_record(path) else contents[path]
            )
            with refusing(str(path), "cannot be written"):
                draft.parent.mkdir(parents=True, exist_ok=True)
                _write(draft, content, path.suffix.lower(), mark)
                checksums[path.name] = _checksum(draft)
        for path in filter(_holds_something, contents.keys() - written):
            path.unlink()
    remove_abandoned_drafts(contents)


def _holds_something(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def read_settings(where: Where) -> Any:
    """A comparison's winning settings, from its folder or from its `settings.json`."""
    path = Path(where).expanduser()
    return read_json(path / "settings.json" if path.is_dir() else path)


def read_json(path: Path) -> Any:
    with refusing(str(path), "cannot be read"):
        text = path.read_bytes()
    with refusing(str(path), "is not whole, valid JSON", ValueError):
        content = json.loads(text)
    if isinstance(content, dict):
        content.pop(_CHECKSUMS, None)  # they describe the folder, not the run
    return content


def _write(path: Path, content: Any, suffix: str, figure_mark: dict[str, str] | None) -> None:
    if isinstance(content, pd.DataFrame):
        _write_csv(path, content, _COMPRESSION.get(suffix))
    elif isinstance(content, bytes):
        path.write_bytes(content)
    elif hasattr(content, "savefig"):
        content.savefig(path, dpi=150, format=suffix[1:] or None, metadata=figure_mark)
    else:
        path.write_text(json.dumps(content, indent=2, default=np.generic.item) + "\n")


def _write_csv(path: Path, table: pd.DataFrame, compression: str | None) -> None:
    """With Arrow, which is several times faster than pandas. It quotes all text or none."""
    columns, needs_quotes = [], False
    for _, column in table.items():
        if column.dtype.kind in "iuf":
            columns.append(pa.array(column))
            continue
        place, values = pd.factorize(column)
        cells = [as_cell(str(value)) for value in values]
        needs_quotes |= bool(_NEEDS_QUOTES.search("".join(cells)))
        columns.append(pa.array(cells, pa.large_string()).take(pa.array(place, mask=place < 0)))
    options = csv.WriteOptions(
        include_header=False, quoting_style="needed" if needs_quotes else "none"
    )
    with pa.output_stream(path, compression) as file:
        file.write(table.head(0).to_csv(index=False, lineterminator="\n").encode())
        csv.write_csv(pa.table(columns, names=[*map(str, table)]), file, options)


class _Record(NamedTuple):
    path: Path
    run: dict[str, Any]


def _is_record(path: Path) -> bool:
    return path.name == "run.json" or path.name.endswith(".run.json")


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _records_among(paths: Iterable[Path]) -> list[_Record]:
    """pktjax's own, with the draft of one that a kill stopped between renaming its files."""
    records = []
    for path in (x for own in filter(_is_record, paths) for x in (own, *drafts_of(own))):
        try:
            run = json.loads(path.read_bytes()) if path.is_file() else {}
            if isinstance(run.get(_CHECKSUMS), dict) or run["versions"].get("pktjax"):
                records.append(_Record(path, run))
        except (OSError, ValueError, LookupError, AttributeError):
            continue
    return records


def _is_own(path: Path, records: list[_Record]) -> bool:
    """Whether an existing file is one of these records, or is as one of their runs left it."""
    if _is_record(path):
        return any(record.path == path for record in records)
    if not records:
        return path.suffix.lower() in (".png", ".pdf", ".svg") and (
            _FIGURE_MARK.encode() in path.read_bytes()
        )
    listed = [run[_CHECKSUMS].get(path.name) for _, run in records if _CHECKSUMS in run]
    return (any(listed) and _checksum(path) in listed) or any(
        _looks_written_with(path, record) for record in records if _CHECKSUMS not in record.run
    )


def _looks_written_with(path: Path, record: _Record) -> bool:
    if path.stat().st_mtime > record.path.stat().st_mtime + _SECONDS_TO_SAVE:
        return False
    column = _TELLING_COLUMN_OF_COMMAND.get(record.run.get("command", ""))
    column = column or _TELLING_COLUMN.get(path.name)
    if column is None or path.suffix.lower() == ".npz":
        return True
    with pa.input_stream(path) as file:
        return column.encode() in file.read(4096).partition(b"\n")[0].split(b",")
