"""`knowledge_vectors`: from a log's code to ECKT's vectors, with a record of how they were made."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from importlib.metadata import version
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from pktjax.errors import InputError
from pktjax.estimators import runs
from pktjax.features.knowledge import code_sha256, to_arrays
from pktjax.knowledge.cache import Cache
from pktjax.knowledge.describing import Backend, describe
from pktjax.knowledge.extra import require_extra
from pktjax.knowledge.prompt import PROMPT, SECOND_PROMPT, read_reply
from pktjax.knowledge.settings import ENCODER, GENERATOR, Settings
from pktjax.progress import Progress
from pktjax.reading import Data
from pktjax.tables import marked

NO_CODE = "An empty submission."
_MOST_WITHOUT_TEXT = 0.1  # beyond this share, the vectors could not be called descriptions
_EMBEDDED = {
    "well_formed": "the description and concepts",
    "free_text": "the reply as written",
    "empty": "the code itself",
    "failed": "the code itself",
    "code": "the code itself",
    "no_code": f"the sentence {NO_CODE!r}",
}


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
    limits = max_new_tokens, max_code_chars, max_tokens
    settings = Settings(
        code_only, generator, encoder, server, api_key, *limits, pooling, batch_size, device
    )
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

    from pktjax.knowledge.encoding import Encoder

    with closing(Cache(cache)) as kept:
        backend, text_encoder = None if code_only else _backend(settings), Encoder(settings)
        generation = None
        if backend:
            generation = _fill_in(texts, codes[codes != ""], backend, kept, notes, progress)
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


def _backend(settings: Settings) -> Backend:
    name, most = settings.generator or GENERATOR, settings.max_new_tokens
    if settings.server is not None:
        from pktjax.knowledge.server import ServerGenerator

        return ServerGenerator(settings.server, name, settings.api_key, most, settings.batch_size)
    from pktjax.knowledge.local import LocalGenerator

    return LocalGenerator(name, most, settings.batch_size, settings.device)


def _fill_in(
    texts: pd.DataFrame,
    codes: pd.Series,
    backend: Backend,
    cache: Cache,
    notes: runs.Notes,
    progress: Progress,
) -> dict[str, Any]:
    """Puts each reply's kind and text into `texts`, and returns the generator's record."""
    replies, asked_again = describe(codes.tolist(), backend, cache, progress)
    notes.say(*sorted(backend.notes))
    readings = [*map(read_reply, replies)]
    texts.loc[codes.index, ["kind", "text"]] = readings
    causes = Counter(
        reply.failure or "empty reply" + ", cut at --max-new-tokens" * reply.cut_short
        for reply, reading in zip(replies, readings, strict=True)
        if not reading.text
    )
    listed = ", ".join(f"{cause}: {count:,}" for cause, count in causes.most_common())
    summary = f"{causes.total():,} of {len(replies):,} submissions got no description ({listed})"
    if causes.total() > _MOST_WITHOUT_TEXT * len(replies):
        raise InputError(
            f"{backend.identity['model']}: {summary}, too many to make vectors. The next run "
            "asks again for those alone."
        )
    if causes:
        notes.say(f"{summary}. Their code is embedded instead; the next run asks again.")
    return backend.identity | {
        "prompt": PROMPT,
        "second_prompt": SECOND_PROMPT,
        "asked_again": asked_again,
        "replies_cut": sum(reply.cut_short for reply in replies),
        "without_text": dict(causes),
    }


def _say_what_was_cut(record: dict[str, Any], notes: runs.Notes) -> None:
    generator, encoder = record["generator"], record["encoder"]
    cuts = [(record["code_cut"], "Submissions", record["max_code_chars"], "--max-code-chars")]
    if generator:
        most = generator["max_new_tokens"]
        cuts.append((generator["replies_cut"], "Replies", most, "--max-new-tokens"))
    cuts.append((encoder["inputs_cut"], "Encoder inputs", encoder["max_tokens"], "--max-tokens"))
    notes.say(*(f"{what} cut at {option} {most}: {n:,}." for n, what, most, option in cuts if n))
