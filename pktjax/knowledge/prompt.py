"""What a language model is asked, and how its reply is read. It is shown the code alone."""

import itertools
import re
from typing import Literal, NamedTuple

# What every prompt shares comes first, where a model computes it only once.
PROMPT = """Read the program below, and answer in two lines.
Description: <one sentence on what the program does>
Concepts: <3 to 5 programming concepts that it uses, separated by commas>

{code}"""
# Greedy decoding would only repeat an empty reply to the same words.
SECOND_PROMPT = PROMPT + "\n\nNow write the Description and the Concepts."

DESCRIPTION, CONCEPTS = "Description:", "Concepts:"
MOST_CONCEPTS = 5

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
