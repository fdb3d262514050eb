"""Writes the vectors, their record, and on request the generated texts."""

import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pktjax.errors import InputError
from pktjax.writing.files import Where, write_files

if TYPE_CHECKING:
    from pktjax.knowledge.making import KnowledgeVectors


def vector_files(file: Where, texts: Where | None = None) -> list[Path]:
    path = Path(file).expanduser()
    if path.suffix.lower() != ".npz":
        raise InputError(f"{path}: vectors are written as .npz. End the name so.")
    if texts and not str(texts).lower().endswith((".csv", ".csv.gz")):
        raise InputError(f"{texts}: texts are written as CSV. End the name in .csv or .csv.gz.")
    return [path, path.with_suffix(".run.json"), *([Path(texts).expanduser()] if texts else [])]


def save_vectors(
    made: "KnowledgeVectors", file: Where, *, texts: Where | None = None, overwrite: bool = False
) -> None:
    """Writes FILE.npz with FILE.run.json beside it, and `made.texts` to the CSV file `texts`."""
    archive = io.BytesIO()
    np.savez(archive, allow_pickle=False, **made.arrays)
    contents: tuple[Any, ...] = archive.getvalue(), made.run, made.texts
    write_files(dict(zip(vector_files(file, texts), contents, strict=False)), overwrite, made.run)
