"""Reading what language models write."""

import pytest

from pktjax.knowledge.describing import Reply, ask_about, is_complete, read_reply

WANTED = "well_formed", "Sums a list. Concepts: loops, lists, sums"
FORMS = [
    "Description: Sums a list.\nConcepts: loops, lists, sums",
    "Description: Sums a list.\nConcepts: loops, lists, and sums.\n\nAnything else?",
    "Sure!\n**Description:** Sums a `list`.\n\n**Concepts**: loops; lists; sums; loops",
    "description: Sums a list.\nconcepts:\n\n1. **loops**: repeat\n\n2. lists - hold\n3. sums\nBye",
    "Description: Sums a list.\nConcepts:\n* loops\n* lists\n* sums",
    '```json\n{"description": "Sums a list.",\n"concepts": [\n"loops",\n"lists",\n"sums"\n]}\n```',
    "<think>Description: a Concepts: b</think>Description: Sums a list. Concepts: loops,lists,sums",
]


@pytest.mark.parametrize("text", FORMS)
def test_the_ways_of_writing_a_reply_give_one_text(text):
    assert read_reply(Reply(text)) == WANTED


@pytest.mark.parametrize(
    ("reply", "reading"),
    [
        (Reply("It sums\na list."), ("free_text", "It sums a list.")),
        (Reply("Description: Sums.\nConcepts:"), ("free_text", "Description: Sums. Concepts:")),
        (Reply("Description: ...\nConcepts:"), ("empty", "")),
        (Reply("<think>Let me see"), ("empty", "")),
        (Reply("", failure="HTTP 500"), ("failed", "")),
    ],
)
def test_other_replies_are_told_apart(reply, reading):
    assert read_reply(reply) == reading


@pytest.mark.parametrize("text", [FORMS[1], FORMS[3], "Description: A.\nConcepts: a,b,c,d,e,f,g"])
def test_stopping_once_a_reply_is_complete_loses_nothing(text):
    end = next(n for n in range(len(text) + 1) if is_complete(text[:n]))
    assert end < len(text)
    assert read_reply(Reply(text[:end])) == read_reply(Reply(text))


def test_code_cannot_close_its_own_fence():
    assert ask_about("s = '```' + f'{code}'").endswith("\n````\ns = '```' + f'{code}'\n````")
