"""Matches ECKT's knowledge vectors to attempts."""

import hashlib
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pktjax.errors import InputError
from pktjax.reading import Log
from pktjax.reading.files import fingerprint

Vectors = np.ndarray | Mapping[str, np.ndarray] | str | os.PathLike[str]


def code_sha256(code: str) -> str:
    """The key of a submission in a file of vectors."""
    return hashlib.sha256(code.encode(errors="surrogatepass")).hexdigest()


def match_vectors(vectors: Vectors, log: Log, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Returns [C, D] float32 vectors, and [N] the one for each attempt in `table`.

    Args:
        vectors: An array with a row for each row of the log, a mapping with the arrays `vectors`
            and `code_sha256`, or the path of either as a .npy or .npz file.
    """
    is_file = isinstance(vectors, str | os.PathLike)
    name = str(vectors) if is_file else "vectors"
    source = _load(name) if is_file else vectors
    if isinstance(source, Mapping):
        if not {"vectors", "code_sha256"} <= source.keys():
            raise InputError(f"{name}: needs the arrays `vectors` and `code_sha256`.")
        keys = pd.Index(np.ravel(source["code_sha256"]).astype(str))
        matrix = _matrix(name, source["vectors"], len(keys), "each `code_sha256`")
        if keys.has_duplicates:
            raise InputError(f"{name}: `code_sha256` lists {keys[keys.duplicated()][0]} twice.")
        rows = keys.get_indexer(pd.Index(table["code"].map(code_sha256)))
    else:
        matrix = _matrix(name, source, log.rows_read, f"each row of {log.name}")
        rows = table["row"].to_numpy()

    # The appended entry is what row -1, a missing key, finds.
    unusable = ~np.append(np.isfinite(matrix).all(axis=1), False)[rows]
    if unusable.any():
        raise InputError(
            f"{name}: {unusable.sum():,} of the attempts have no vector, or one that is not "
            f"finite. The first is row {table['row'][unusable].min()} of {log.name}."
        )
    return matrix, rows


def fingerprint_of(vectors: Vectors, matrix: np.ndarray) -> dict[str, Any]:
    if isinstance(vectors, str | os.PathLike):
        return fingerprint(str(vectors), Path(vectors).expanduser().read_bytes())
    return fingerprint("vectors", matrix.tobytes())


def _load(path: str) -> Any:
    try:
        loaded = np.load(Path(path).expanduser(), allow_pickle=False)
        return dict(loaded) if isinstance(loaded, Mapping) else loaded
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from error
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: is not a whole .npy or .npz file of plain arrays.") from error


def _matrix(name: str, values: Any, rows: int, each: str) -> np.ndarray:
    matrix = np.asarray(values)
    if (
        matrix.dtype.kind not in "biuf"
        or matrix.ndim != 2
        or len(matrix) != rows
        or not matrix.size
    ):
        raise InputError(
            f"{name}: needs a row of numbers for {each} ({rows:,} rows), but holds "
            f"{matrix.dtype} of shape {matrix.shape}."
        )
    return matrix.astype(np.float32, copy=False)
