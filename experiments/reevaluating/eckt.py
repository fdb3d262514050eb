"""Which model fills ECKT's rows, and from which vectors."""

from pathlib import Path
from typing import Any, NamedTuple

import pktjax
from pktjax import knowledge
from pktjax.estimators.runs import select
from pktjax.features.knowledge import Vectors, match_vectors, open_vectors
from pktjax.progress import Progress

_SMALL_ENCODER = {
    "encoder": "sentence-transformers/all-MiniLM-L6-v2",
    "pooling": "mean",
    "max_tokens": 256,
}


class Eckt(NamedTuple):
    about: str
    model: str | None = None  # as `compare` names it; None if the rows are left out
    vectors: Vectors | None = None
    input: dict[str, Any] | None = None  # the vectors' size, hash and making


def left_out(why: str) -> Eckt:
    return Eckt(f"ECKT's rows are left out: {why}.")


def choose(
    log: pktjax.Log,
    assignments: list[str],
    file: Path | None,
    encoder: str | None,
    quick: bool,
    progress: Progress,
) -> Eckt:
    """The given vectors; or else those of the code itself, made now; or else none."""
    if file is None and not knowledge.is_installed():
        return left_out("no --vectors were given, and the extra 'knowledge' is not installed")
    vectors = file or _embed_code(log, assignments, encoder, quick, progress)
    opened = open_vectors(vectors)
    match_vectors(opened, log, select(log, assignments, pool=False))  # fails now, not hours in
    if opened.record is None:
        about = "ECKT reads vectors from a file that does not say how they were made."
    elif opened.record["kind"] == "text":
        about = f"ECKT reads model-labelled {opened.origin()}."
    else:
        about = (
            "ECKT-code stands in for ECKT. It is the cheaper variant, not the paper's model: it "
            f"reads no generated text, but the {opened.origin()}."
        )
        return Eckt(about, "eckt-code", vectors, opened.input)
    return Eckt(about, "eckt", vectors, opened.input)


def _embed_code(
    log: pktjax.Log, assignments: list[str], encoder: str | None, quick: bool, progress: Progress
) -> Vectors:
    progress.note(
        "No --vectors were given, so the code itself is embedded for ECKT's rows. "
        "--models dkt,code-dkt leaves them out."
    )
    settings = (_SMALL_ENCODER if quick else {}) | ({"encoder": encoder} if encoder else {})
    return knowledge.knowledge_vectors(
        log, assignments=assignments, code_only=True, progress=progress, **settings
    ).arrays
