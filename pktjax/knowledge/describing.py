"""Has a language model describe each submission: what it is asked, and how its reply is read.

It is shown the code alone. A reply comes from the cache, or else from either back end.
"""

import itertools
import json
import re
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any, Literal, NamedTuple, Protocol

import pandas as pd

from pktjax.errors import InputError
from pktjax.estimators.runs import Notes
from pktjax.knowledge.cache import Cache
from pktjax.progress import Progress

# What every prompt shares comes first, where a model computes it only once.
PROMPT = """Read the program below, and answer in two lines.
Description: <one sentence on what the program does>
Concepts: <3 to 5 programming concepts that it uses, separated by commas>

{code}"""
# Greedy decoding would only repeat an empty reply to the same words.
SECOND_PROMPT = PROMPT + "\n\nNow write the Description and the Concepts."

DESCRIPTION, CONCEPTS = "Description:", "Concepts:"
MOST_CONCEPTS = 5
_MOST_WITHOUT_TEXT = 0.1  # beyond this share, the vectors could not be called descriptions

_REASONING = re.compile(r"<think>.*?(</think>|\Z)", re.DOTALL)
_FIELDS = re.compile(r"(?is)description\W*?:(.*?)\bconcepts\W*?:\**(.*)")
_BULLET = re.compile(r"\s*(?:\d+[.)]|[-*•])\s")
_DECORATION = " *#\"'[]{},"


class Reply(NamedTuple):
    text: str
    cut_short: bool = False  # by the limit on new tokens
    failure: str | None = None  # why there is no reply


class ReplyText(NamedTuple):
    kind: Literal["well_formed", "free_text", "empty", "failed"]
    text: str = ""  # to embed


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


def ask_about(code: str, prompt: str = PROMPT) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return prompt.format(code=f"{fence}\n{code}\n{fence}")


def read_reply(reply: Reply) -> ReplyText:
    if reply.failure:
        return ReplyText("failed")
    text = _REASONING.sub("", reply.text)
    if fields := _FIELDS.search(text):
        description, (concepts, _) = _plain(fields[1]), _concepts(fields[2])
        if has_words(description) and concepts:
            return ReplyText("well_formed", f"{description} {CONCEPTS} {', '.join(concepts)}")
    return ReplyText("free_text", _plain(text)) if has_words(text) else ReplyText("empty")


def has_words(text: str) -> bool:
    return bool(re.search(r"[^\W\d_]", re.sub(r"(?i)description|concepts", "", text)))


def has_reached_concepts(text: str) -> bool:
    return bool(_FIELDS.search(text))


def is_complete(text: str) -> bool:
    """Whether the list of concepts has ended, so that whatever follows would be ignored."""
    fields = _FIELDS.search(text)
    return bool(fields and _concepts(fields[2])[1])


def _concepts(text: str) -> tuple[list[str], bool]:
    """The distinct names among the first few of a list, and whether those have all been written."""
    lines = [x for x in re.sub(r",\s+", ", ", text).splitlines(keepends=True) if _plain(x)]
    if not lines:
        return [], False
    if _BULLET.match(lines[0]):
        items = list(itertools.takewhile(_BULLET.match, lines))
        names = [re.split(": | - ", _BULLET.sub("", x, count=1))[0] for x in items]
        has_ended = any(map(has_words, lines[len(items) :]))
    else:
        names, has_ended = re.split("[,;]", lines[0]), lines[0].endswith("\n")
    plain = (
        _plain(name.strip().rstrip(".")).removeprefix("and ") for name in names[:MOST_CONCEPTS]
    )
    return [*dict.fromkeys(filter(None, plain))], has_ended or len(names) > MOST_CONCEPTS


def _plain(text: str) -> str:
    return " ".join(text.replace("`", "").split()).strip(_DECORATION)
