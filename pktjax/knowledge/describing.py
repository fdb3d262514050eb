"""A reply for each submission: from the cache, or else from either back end."""

import json
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any, Protocol

from pktjax.knowledge.cache import Cache, key_of
from pktjax.knowledge.counting import Counter
from pktjax.knowledge.prompt import SECOND_PROMPT, Reply, ask_about, read_reply
from pktjax.progress import Progress


class Backend(Protocol):
    identity: dict[str, Any]  # all that a reply depends on, besides the question
    notes: set[str]  # what the user should know of how the replies were made

    def replies(self, questions: Sequence[str]) -> Generator[dict[int, Reply]]:
        """Yields replies by their question's position, as they become ready."""


def describe(
    codes: Sequence[str], backend: Backend, cache: Cache, progress: Progress
) -> tuple[list[Reply], int]:
    """The replies, and how many of them come from asking again after an empty one."""
    replies = _answers([*map(ask_about, codes)], backend, cache, progress, "Descriptions")
    empty = [n for n, reply in enumerate(replies) if read_reply(reply).kind == "empty"]
    if empty:
        questions = [ask_about(codes[n], SECOND_PROMPT) for n in empty]
        again = _answers(questions, backend, cache, progress, "Second tries")
        for number, reply in zip(empty, again, strict=True):
            replies[number] = reply
    return replies, len(empty)


def _answers(
    questions: list[str], backend: Backend, cache: Cache, progress: Progress, label: str
) -> list[Reply]:
    keys = [key_of("reply", backend.identity, question) for question in questions]
    known = {key: Reply(*json.loads(value)) for key, value in cache.get(keys).items()}
    missing = {key: x for key, x in zip(keys, questions, strict=True) if key not in known}
    counter, asked = Counter(progress, label, len(known), len(missing)), list(missing)
    with closing(backend.replies(list(missing.values()))) as batches:
        for batch in batches:
            new = {asked[number]: reply for number, reply in batch.items()}
            # The next run asks again for whatever gave no text.
            cache.put({key: json.dumps(x).encode() for key, x in new.items() if read_reply(x).text})
            known |= new
            counter.add(len(new))
    return [known[key] for key in keys]
