"""Writes results. A file appears whole or not at all, and replaces only one of pktjax's."""

import json
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from pktjax.errors import InputError, refusing
from pktjax.tables import as_cell
from pktjax.writing.drafts import drafting, remove_abandoned_drafts
from pktjax.writing.ownership import (
    CHECKSUMS,
    FIGURE_MARK,
    checksum,
    is_own,
    is_record,
    records_among,
)

Where = str | os.PathLike[str]

_MARKS_OF_A_RUN = (
    *("trainings.csv", "sources.csv", "model.json", "cohort.csv", "table1.csv", "ledger.csv"),
)
_COMPRESSION = {".gz": "gzip", ".bz2": "bz2", ".lz4": "lz4"}
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')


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
        records = records_among(paths)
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
            if _holds_something(path) and not is_own(path, records):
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
    for path, earlier in records_among(contents):
        if earlier.get("command") != run.get("command"):
            raise InputError(f"{path}: is another command's record. Choose another --out.")
        checksums |= earlier.get(CHECKSUMS, {})  # some may not be written again
    for path in contents:
        checksums.pop(path.name, None)
    written = sorted((path for path, x in contents.items() if x is not None), key=is_record)
    mark = None if any(map(is_record, written)) else {"Creator": FIGURE_MARK}
    with drafting(written) as drafts:
        for path, draft in drafts.items():
            content = (
                {**contents[path], CHECKSUMS: checksums} if is_record(path) else contents[path]
            )
            with refusing(str(path), "cannot be written"):
                draft.parent.mkdir(parents=True, exist_ok=True)
                _write(draft, content, path.suffix.lower(), mark)
                checksums[path.name] = checksum(draft)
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
        content.pop(CHECKSUMS, None)  # they describe the folder, not the run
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
