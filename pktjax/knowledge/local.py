"""Replies from a language model that runs in this process.

Small models ignore a format, so the two labels are written for them, and they fill in the rest.
"""

import re
from collections.abc import Generator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from transformers import AutoModelForCausalLM

from pktjax.knowledge import prompt
from pktjax.knowledge.decoding import Decoder
from pktjax.knowledge.pretrained import Pretrained, batches_by_length, fitting_in_memory
from pktjax.knowledge.prompt import CONCEPTS, DESCRIPTION, Reply


class LocalGenerator:
    def __init__(self, name: str, max_new_tokens: int, batch_size: int, device: str | None) -> None:
        self._source = Pretrained(name, "--generator", device)
        self._tokenizer = self._source.tokenizer
        self._most, self._batch_size = max_new_tokens, batch_size
        # Most processors only emulate half precision, several times more slowly.
        self._dtype = "float32" if self._source.device.type == "cpu" else "auto"
        self.notes: set[str] = set()
        self.identity = self._source.identity() | {
            "dtype": self._dtype,
            "max_new_tokens": max_new_tokens,
            "labels_given": [DESCRIPTION, CONCEPTS],
        }

    def replies(self, questions: Sequence[str]) -> Generator[dict[int, Reply]]:
        prompts = dict(enumerate(map(self._tokens, questions)))
        room = self._source.longest - self._most
        too_long = Reply("", failure="too long for the model; lower --max-code-chars")
        yield {number: too_long for number, x in prompts.items() if len(x) > room}
        prompts = {number: x for number, x in prompts.items() if len(x) <= room}
        if not prompts:
            return
        with fitting_in_memory():
            decoder = Decoder(self._model, list(prompts.values()))
            for batch in batches_by_length(prompts, self._batch_size):
                written = decoder.decode([prompts[x] for x in batch], self._most, self._steer)
                replies = (Reply(DESCRIPTION + self._text(x), cut) for x, cut in written)
                yield dict(zip(batch, replies, strict=True))

    @cached_property
    def _model(self) -> Any:
        return self._source.load(AutoModelForCausalLM, self._dtype)

    @cached_property
    def _end_tokens(self) -> set[int]:
        return {self._tokenizer.eos_token_id, *np.ravel(self._model.generation_config.eos_token_id)}

    @cached_property
    def _markers(self) -> list[str]:
        return [x.content for x in self._tokenizer.added_tokens_decoder.values() if x.special]

    def _tokens(self, question: str) -> list[int]:
        for marker in self._markers:  # with <|im_end|> or the like, code could end its own turn
            question = question.replace(marker, f"{marker[0]} {marker[1:]}")
        if not self._tokenizer.chat_template:
            return self._tokenizer.encode(f"{question}\n\n{DESCRIPTION}")
        chat = self._tokenizer.apply_chat_template(
            [{"role": "user", "content": question}],
            add_generation_prompt=True,
            tokenize=False,
            enable_thinking=False,
        )
        return self._tokenizer.encode(chat + DESCRIPTION, add_special_tokens=False)

    def _text(self, tokens: list[int]) -> str:
        return self._tokenizer.decode(tokens, skip_special_tokens=True)

    def _steer(self, written: list[int], choice: int) -> list[int]:
        """Follows the model, but turns to the concepts after one sentence, and ends after them."""
        text, wants_to_end = self._text(written), choice in self._end_tokens
        if prompt.has_reached_concepts(DESCRIPTION + text) or not prompt.has_words(text):
            return [] if wants_to_end or prompt.is_complete(DESCRIPTION + text) else [choice]
        rest, new_line, _ = self._text([*written, choice])[len(text) :].partition("\n")
        new_sentence = text.endswith(".") and re.match(" [A-Z]", rest)
        if wants_to_end or new_line or new_sentence:
            ending = "" if new_sentence else rest
            return self._tokenizer.encode(f"{ending}\n{CONCEPTS}", add_special_tokens=False)
        return [choice]
