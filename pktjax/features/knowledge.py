"""Opens ECKT's knowledge vectors, and matches them to attempts."""

import hashlib
import io
import json
import os
import zipfile
import zlib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from pktjax.errors import InputError, refusing
from pktjax.reading import Log
from pktjax.reading.archives import fingerprint

Vectors = np.ndarray | Mapping[str, np.ndarray] | str | os.PathLike[str]
Kind = Literal["text", "code"]  # what was embedded: generated descriptions, or the code itself

_MODEL_FOR = {"text": "eckt", "code": "eckt-code"}
_EMBEDS = {"text": "generated descriptions", "code": "the code itself"}


class OpenedVectors(NamedTuple):
    name: str
    source: Any  # an array, or a mapping of arrays
    record: dict[str, Any] | None  # how `pktjax vectors` made them
    input: dict[str, Any]  # for a run's record: size, hash, and `record` as "made_with"

    def check_kind(self, needs: Collection[str]) -> None:
        """Refuses to let results from one kind of vectors bear the other model's name."""
        wanted = [kind for kind in _MODEL_FOR if f"{kind}-vectors" in needs]
        if len(wanted) > 1:
            raise InputError("eckt and eckt-code read different vectors. Give each its own run.")
        if self.record and wanted and (kind := self.record["kind"]) not in wanted:
            raise InputError(
                f"{self.name}: embeds {_EMBEDS[kind]}, so it is for the model {_MODEL_FOR[kind]}. "
                f"{_MODEL_FOR[wanted[0]]} needs vectors of {_EMBEDS[wanted[0]]}."
            )

    def origin(self) -> str | None:
        """The models behind the vectors. Vectors of another origin mean something else."""
        if not self.record:
            return None
        generator, encoder = self.record["generator"], self.record["encoder"]
        text = f"descriptions by {Path(generator['model']).name}" if generator else "code"
        return f"{text}, embedded by {Path(encoder['model']).name} ({encoder['pooling']} pooling)"


def code_sha256(code: str) -> str:
    """The key of a submission in a file of vectors."""
    return hashlib.sha256(code.encode(errors="surrogatepass")).hexdigest()


def to_arrays(
    vectors: np.ndarray, keys: Iterable[str], record: Mapping[str, Any] | None
) -> dict[str, np.ndarray]:
    """The contents of a .npz file. `record` says how the vectors were made."""
    arrays = {"vectors": vectors, "code_sha256": np.array([*keys], str)}
    return arrays | ({"record": np.array(json.dumps(record))} if record else {})


def open_vectors(vectors: Vectors) -> OpenedVectors:
    """Reads a file once, so that its hash is of the very bytes that are used.

    Args:
        vectors: An array with a row for each row of the log, a mapping with the arrays `vectors`
            and `code_sha256`, or the path of either as a .npy or .npz file.
    """
    if isinstance(vectors, str | os.PathLike):
        name = str(vectors)
        with refusing(name, "cannot be read"):
            data = Path(vectors).expanduser().read_bytes()
        source = _load(name, data)
    else:
        name, source = "vectors", vectors
        values = source.get("vectors", ()) if isinstance(source, Mapping) else source
        data = np.asarray(values).tobytes()
    record = _record(name, source)
    made_with = {"made_with": record} if record else {}
    return OpenedVectors(name, source, record, fingerprint(name, data) | made_with)


def kind_of(vectors: Vectors) -> Kind | None:
    """Whether vectors are for `eckt` ("text") or `eckt-code` ("code"); None if they do not say."""
    record = open_vectors(vectors).record
    return record["kind"] if record else None


def match_vectors(
    opened: OpenedVectors, log: Log, table: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """Returns [C, D] float32 vectors, and [N] the one for each attempt in `table`."""
    name, source = opened.name, opened.source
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


def _load(name: str, data: bytes) -> Any:
    try:
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        return dict(loaded) if isinstance(loaded, Mapping) else loaded
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{name}: is not a whole .npy or .npz file of plain arrays.") from error


def _record(name: str, source: Any) -> dict[str, Any] | None:
    if not (isinstance(source, Mapping) and "record" in source):
        return None
    cause = "its `record` is not one that `pktjax vectors` wrote"
    with refusing(name, cause, ValueError, KeyError, TypeError):
        record = json.loads(str(source["record"]))
        if record["kind"] not in _MODEL_FOR or not OpenedVectors(name, source, record, {}).origin():
            raise ValueError(f"no kind {record['kind']!r}")
    return record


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
