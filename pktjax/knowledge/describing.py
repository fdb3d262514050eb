"""A reply for each submission: from the cache, or else from either back end."""

import json
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any, Protocol

import pandas as pd

from pktjax.errors import InputError
from pktjax.estimators.runs import Notes
from pktjax.knowledge.cache import Cache
from pktjax.knowledge.prompt import PROMPT, SECOND_PROMPT, Reply, ask_about, read_reply
from pktjax.progress import Progress

_MOST_WITHOUT_TEXT = 0.1  # beyond this share, the vectors could not be called descriptions


class Backend(Protocol):
    identity: dict[str, Any]  # all that a reply depends on, besides the question
    notes: set[str]  # what the user should know of how the replies were made

    def replies(self, questions: Sequence[str]) -> Generator[dict[int, Reply]]:
        """Yields replies by their question's position, as they become ready."""


def describe(
    texts: pd.DataFrame,
    codes: pd.Series,
    backend: Backend,
    cache: Cache,
    notes: Notes,
    progress: Progress,
) -> dict[str, Any]:
    """Puts each reply's kind and text into `texts`, and returns the generator's record."""
    replies = _answers([*map(ask_about, codes)], backend, cache, progress, "Descriptions")
    empty = [n for n, reply in enumerate(replies) if read_reply(reply).kind == "empty"]
    if empty:
        questions = [ask_about(codes.iloc[n], SECOND_PROMPT) for n in empty]
        again = _answers(questions, backend, cache, progress, "Second tries")
        for number, reply in zip(empty, again, strict=True):
            replies[number] = reply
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
        "asked_again": len(empty),
        "replies_cut": sum(reply.cut_short for reply in replies),
        "without_text": dict(causes),
    }


def _answers(
    questions: list[str], backend: Backend, cache: Cache, progress: Progress, label: str
) -> list[Reply]:
    def ask(new: list[str]) -> Generator[dict[int, bytes]]:
        with closing(backend.replies(new)) as batches:
            for batch in batches:
                yield {number: json.dumps(reply).encode() for number, reply in batch.items()}

    def has_text(stored: bytes) -> bool:  # the next run asks again for the others
        return bool(read_reply(Reply(*json.loads(stored))).text)

    stored = cache.results(questions, ("reply", backend.identity), ask, progress, label, has_text)
    return [Reply(*json.loads(each)) for each in stored]
