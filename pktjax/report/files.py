"""Writes results. A file appears whole or not at all, and replaces another only on request."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from pktjax.cells import as_cell
from pktjax.errors import InputError

if TYPE_CHECKING:
    from pktjax.evaluation.comparing import Comparison
    from pktjax.evaluation.fitting import Predictions

Where = str | os.PathLike[str]

_TABLES = ("metrics", "predictions", "splits", "trainings", "curves")
_DOCUMENTS = ("settings", "run")


def comparison_files(folder: Where) -> list[Path]:
    names = *(f"{name}.csv" for name in _TABLES), *(f"{name}.json" for name in _DOCUMENTS)
    return [Path(folder, name) for name in names]


def model_files(folder: Where) -> list[Path]:
    return [Path(folder, name) for name in ("model.safetensors", "model.json", "run.json")]


def prediction_files(file: Where) -> list[Path]:
    return [Path(file), Path(file).parent / f"{Path(file).stem}.run.json"]


def save_comparison(comparison: "Comparison", folder: Where, *, overwrite: bool = False) -> None:
    """Writes each table as NAME.csv, with `settings.json` and `run.json`."""
    write_files(
        {path: getattr(comparison, path.stem) for path in comparison_files(folder)}, overwrite
    )


def save_predictions(predictions: "Predictions", file: Where, *, overwrite: bool = False) -> None:
    """Writes FILE.csv, with its record beside it as FILE.run.json."""
    write_files(dict(zip(prediction_files(file), predictions, strict=True)), overwrite)


def check_writable(paths: Iterable[Path], overwrite: bool) -> None:
    """Refuses now what would otherwise fail after the training."""
    for path in paths:
        with _refusing(path):
            if path.is_dir():
                raise InputError(f"{path}: is a folder, where a file is to be written.")
            if path.exists() and path.stat().st_size and not overwrite:
                raise InputError(f"{path}: already exists. Give --overwrite to replace it.")
            folder = next(parent for parent in path.absolute().parents if parent.exists())
            if not (folder.is_dir() and os.access(folder, os.W_OK)):
                raise InputError(f"{path}: cannot be written, as {folder} is no writable folder.")


def write_files(contents: Mapping[Path, Any], overwrite: bool) -> None:
    """Writes DataFrames as CSV, bytes as they are, and anything else as JSON."""
    check_writable(contents, overwrite)
    drafts = {path: path.with_name(f".draft-{os.getpid()}-{path.name}") for path in contents}
    try:
        for path, content in contents.items():
            with _refusing(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                _write(drafts[path], content)
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def read_settings(path: Path) -> Any:
    """A comparison's winning settings, from its folder or from its `settings.json`."""
    return read_json(path / "settings.json" if path.is_dir() else path)


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from error
    except ValueError as error:
        raise InputError(f"{path}: is not whole, valid JSON ({error}).") from error


def _write(path: Path, content: Any) -> None:
    if isinstance(content, pd.DataFrame):
        text = content.select_dtypes(exclude=["number", "bool"])
        content.assign(**{str(name): _as_cells(text[name]) for name in text}).to_csv(
            path, index=False
        )
    elif isinstance(content, bytes):
        path.write_bytes(content)
    else:
        path.write_text(json.dumps(content, indent=2) + "\n")


def _as_cells(column: pd.Series) -> pd.Series:
    changed = {x: as_cell(x) for x in column.unique() if isinstance(x, str) and as_cell(x) != x}
    return column.mask(column.isin(changed), column.map(changed)) if changed else column


@contextmanager
def _refusing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror}).") from error
