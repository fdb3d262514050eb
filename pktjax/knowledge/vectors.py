"""From a log's code to ECKT's vectors and their files, with a record of how they were made."""

import io
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from pktjax.errors import InputError
from pktjax.estimators import runs
from pktjax.features.knowledge import code_sha256, to_arrays
from pktjax.knowledge.cache import Cache
from pktjax.knowledge.describing import Backend, describe
from pktjax.progress import Progress
from pktjax.reading import Data
from pktjax.tables import marked
from pktjax.writing.files import Where, write_files

# The defaults are Kim and Kim's (2026).
GENERATOR = "Qwen/Qwen2.5-Coder-7B-Instruct"
ENCODER = "google-bert/bert-base-uncased"
_TOKENS_OF_TEXT, _TOKENS_OF_CODE = 128, 512

NO_CODE = "An empty submission."
_EMBEDDED = {
    "well_formed": "the description and concepts",
    "free_text": "the reply as written",
    "empty": "the code itself",
    "failed": "the code itself",
    "code": "the code itself",
    "no_code": f"the sentence {NO_CODE!r}",
}

_LIBRARIES = ("torch", "transformers", "openai")


class KnowledgeVectors(NamedTuple):
    arrays: dict[str, np.ndarray]  # the .npz file's contents, which `vectors=` takes
    texts: pd.DataFrame  # a row for each vector: the kind of reply, and the text that it gave
    run: dict[str, Any]  # its "vectors" is the record that `arrays` also holds


def knowledge_vectors(
    data: Data,
    *,
    assignments: str | Sequence[str] | None = None,
    code_only: bool = False,
    generator: str | None = None,
    encoder: str = ENCODER,
    server: str | None = None,
    api_key: str | None = None,
    max_new_tokens: int = 256,
    max_code_chars: int = 8000,
    max_tokens: int | None = None,
    pooling: Literal["first", "mean"] = "first",
    batch_size: int = 16,
    device: str | None = None,
    cache: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> KnowledgeVectors:
    """Has a language model describe each distinct submission, and embeds what it writes.

    Each vector depends on its own submission's code alone.

    Args:
        code_only: Embeds the code itself, for the model `eckt-code`. Nothing is generated.
        generator, encoder: Names on the Hugging Face hub, or folders. By default, the paper's.
        server: An OpenAI-compatible server that runs `generator`. The code is sent there.
        api_key: The server's key. None is taken from the environment.
        max_code_chars: Longer code is cut to this length, and counted.
        max_tokens: The most that the encoder reads: by default 128, or 512 with `code_only`.
        pooling: The first token's vector, or the mean over tokens.
        batch_size: Submissions in a batch, and requests at once.
        device: For PyTorch. By default an accelerator, if there is one.
        cache: A folder for replies and vectors. By default, in the user's cache folder.
    """
    if code_only and (generator is not None or server is not None):
        raise InputError("--code-only takes no --generator or --server.")
    if api_key is not None and server is None:
        raise InputError("An API key is for a server. Name one with --server.")
    if pooling not in ("first", "mean"):
        raise InputError(f"--pooling is first or mean, not {pooling!r}.")
    if max_tokens is None:
        max_tokens = _TOKENS_OF_CODE if code_only else _TOKENS_OF_TEXT
    for option, value, least in (
        ("--max-new-tokens", max_new_tokens, 1),
        ("--max-code-chars", max_code_chars, 1),
        ("--max-tokens", max_tokens, 3),
        ("--batch-size", batch_size, 1),
    ):
        if value < least:
            raise InputError(f"{option} must be at least {least}, not {value}.")
    require_extra()
    progress = progress or Progress()
    notes = runs.Notes(progress)
    log = runs.open_log(data, notes)
    table = runs.select(log, assignments, pool=False)
    if "code" not in table or table["code"].str.strip().eq("").all():
        raise InputError(
            f"{log.name}: has no code. If it is in a column of another name, give "
            "--column code=NAME."
        )
    distinct = table.sort_values("row").drop_duplicates("code").reset_index(drop=True)
    tidied = distinct["code"].map(_tidied)
    codes = tidied.str[:max_code_chars]
    texts = pd.DataFrame(
        {
            "row": distinct["row"],
            "code_sha256": distinct["code"].map(code_sha256),
            "kind": np.where(codes == "", "no_code", "code"),
            "text": "",
        }
    )

    from pktjax.knowledge.embedding import Encoder

    with closing(Cache(cache)) as kept:
        backend = generation = None
        if not code_only:
            name = generator or GENERATOR
            backend = _backend(name, server, api_key, max_new_tokens, batch_size, device)
        text_encoder = Encoder(encoder, pooling, max_tokens, batch_size, device)
        if backend:
            generation = describe(texts, codes[codes != ""], backend, kept, notes, progress)
        inputs = texts["text"].mask(texts["text"] == "", codes).mask(codes == "", NO_CODE)
        vectors, cut_by_encoder = text_encoder.embed(inputs.tolist(), kept, progress)

    kinds = Counter(texts["kind"])
    record: dict[str, Any] = {
        "kind": "code" if code_only else "text",
        "labels": None if code_only else "model-labelled",
        "generator": generation,
        "encoder": text_encoder.identity | {"inputs_cut": cut_by_encoder},
        "submissions": len(texts),
        "counts": {x: {"count": kinds[x], "embedded": _EMBEDDED[x]} for x in _EMBEDDED if kinds[x]},
        "max_code_chars": max_code_chars,
        "code_cut": int((tidied != codes).sum()),
        "versions": {x: version(x) for x in ("pktjax", "torch", "transformers")},
    }
    _say_what_was_cut(record, notes)
    run = {
        "simulated": log.simulated,
        "inputs": list(log.inputs),
        "command": "vectors",
        "assignments": sorted(table["assignment"].unique()),
        "vectors": record,
        "notes": list(notes),
    }
    texts = marked(texts, log.simulated, ()).assign(labels=record["labels"])
    return KnowledgeVectors(to_arrays(vectors, texts["code_sha256"], record), texts, run)


def _tidied(code: str) -> str:
    """Without blank lines, the spaces that end a line, or anything that is not Unicode text."""
    lines = code.encode(errors="replace").decode().splitlines()
    return "\n".join(filter(None, map(str.rstrip, lines)))


def _backend(
    name: str, server: str | None, key: str | None, most: int, batch_size: int, device: str | None
) -> Backend:
    if server is not None:
        from pktjax.knowledge.server import ServerGenerator

        return ServerGenerator(server, name, key, most, batch_size)
    from pktjax.knowledge.local import LocalGenerator

    return LocalGenerator(name, most, batch_size, device)


def _say_what_was_cut(record: dict[str, Any], notes: runs.Notes) -> None:
    generator, encoder = record["generator"], record["encoder"]
    cuts = [(record["code_cut"], "Submissions", record["max_code_chars"], "--max-code-chars")]
    if generator:
        most = generator["max_new_tokens"]
        cuts.append((generator["replies_cut"], "Replies", most, "--max-new-tokens"))
    cuts.append((encoder["inputs_cut"], "Encoder inputs", encoder["max_tokens"], "--max-tokens"))
    notes.say(*(f"{what} cut at {option} {most}: {n:,}." for n, what, most, option in cuts if n))


def vector_files(file: Where, texts: Where | None = None) -> list[Path]:
    path = Path(file).expanduser()
    if path.suffix.lower() != ".npz":
        raise InputError(f"{path}: vectors are written as .npz. End the name so.")
    if texts and not str(texts).lower().endswith((".csv", ".csv.gz")):
        raise InputError(f"{texts}: texts are written as CSV. End the name in .csv or .csv.gz.")
    return [path, path.with_suffix(".run.json"), *([Path(texts).expanduser()] if texts else [])]


def save_vectors(
    made: KnowledgeVectors, file: Where, *, texts: Where | None = None, overwrite: bool = False
) -> None:
    """Writes FILE.npz with FILE.run.json beside it, and `made.texts` to the CSV file `texts`."""
    archive = io.BytesIO()
    np.savez(archive, allow_pickle=False, **made.arrays)
    contents: tuple[Any, ...] = archive.getvalue(), made.run, made.texts
    write_files(dict(zip(vector_files(file, texts), contents, strict=False)), overwrite, made.run)


def is_installed() -> bool:
    """Whether the extra `knowledge` is installed. Imports nothing."""
    return all(find_spec(name) for name in _LIBRARIES)


def require_extra() -> None:
    if not is_installed():
        raise InputError(
            "Making knowledge vectors needs PyTorch, transformers and openai. In your clone of "
            'pktjax, run: pip install ".[knowledge]"'
        )
