"""Replies from a language model that runs in this process.

Small models ignore a format, so the two labels are written for them, and they fill in the rest.
"""

import copy
import inspect
import itertools
import re
from collections.abc import Callable, Generator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, DynamicCache
from transformers.cache_utils import DynamicLayer

from pktjax.knowledge import describing
from pktjax.knowledge.describing import CONCEPTS, DESCRIPTION, Reply
from pktjax.knowledge.pretrained import Pretrained, batches_by_length, fitting_in_memory

# From the tokens so far and the model's choice, to those that come next. An empty list ends.
Steer = Callable[[list[int], int], list[int]]

_SPARE_TOKENS = 64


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
        if describing.has_reached_concepts(DESCRIPTION + text) or not describing.has_words(text):
            return [] if wants_to_end or describing.is_complete(DESCRIPTION + text) else [choice]
        rest, new_line, _ = self._text([*written, choice])[len(text) :].partition("\n")
        new_sentence = text.endswith(".") and re.match(" [A-Z]", rest)
        if wants_to_end or new_line or new_sentence:
            ending = "" if new_sentence else rest
            return self._tokenizer.encode(f"{ending}\n{CONCEPTS}", add_special_tokens=False)
        return [choice]


class _RoomyLayer(DynamicLayer):
    """Appends in place, where its parent copies all keys and values for every new token."""

    _room: torch.Tensor | None = None  # [2, rows, heads, tokens, width]

    def update(
        self, key_states: torch.Tensor, value_states: torch.Tensor, *args: Any, **kwargs: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        if self.keys is None or self.values is None or key_states.shape != value_states.shape:
            return super().update(key_states, value_states, *args, **kwargs)
        rows, heads, used, width = self.keys.shape
        end, room = used + key_states.shape[2], self._room
        if room is None or room.data_ptr() != self.keys.data_ptr() or end > room.shape[3]:
            room = self._room = self.keys.new_empty(2, rows, heads, end + _SPARE_TOKENS, width)
            room[0, :, :, :used], room[1, :, :, :used] = self.keys, self.values
        room[0, :, :, used:end], room[1, :, :, used:end] = key_states, value_states
        self.keys, self.values = room[0, :, :, :end], room[1, :, :, :end]
        return self.keys, self.values


class Decoder:
    """Greedily continues prompts that are among, or start like, those that it was made with.

    Unlike `generate`, this reads the prompts' common start once, and drops rows as they finish.
    """

    @torch.inference_mode()
    def __init__(self, model: Any, prompts: Sequence[list[int]]) -> None:
        self._model, self._start, self._shared = model, DynamicCache(config=model.config), 0
        arguments = inspect.signature(model.forward).parameters
        self._cache_argument = "cache" if "cache" in arguments else "past_key_values"
        # Padding then follows the common start, which sliding windows and recurrences would feel.
        if all(type(layer) is DynamicLayer for layer in self._start.layers):
            self._start.layers = [_RoomyLayer() for _ in self._start.layers]
            columns = zip(*(x[:-1] for x in prompts), strict=False)
            common = [x[0] for x in itertools.takewhile(lambda x: len(set(x)) == 1, columns)]
            self._shared = len(common)
        if self._shared:
            tokens = torch.tensor([common], device=model.device)
            self._choose(tokens, torch.ones_like(tokens), self._start)

    @torch.inference_mode()
    def decode(
        self, prompts: Sequence[list[int]], most: int, steer: Steer
    ) -> list[tuple[list[int], bool]]:
        """Each prompt's new tokens, and whether the limit of `most` cut them short."""
        device, shared, width = self._model.device, self._shared, max(map(len, prompts))
        tokens = torch.tensor([[0] * (width - len(x)) + x[shared:] for x in prompts], device=device)
        mask = torch.tensor(
            [[1] * shared + [0] * (width - len(x)) + [1] * (len(x) - shared) for x in prompts],
            device=device,
        )
        cache = copy.deepcopy(self._start)
        if shared:
            cache.batch_repeat_interleave(len(prompts))
        written: list[list[int]] = [[] for _ in prompts]
        rows, running = list(range(len(prompts))), set(range(len(prompts)))
        for step in range(most):
            choices = self._choose(tokens, mask, cache)
            for row, choice in zip(rows, choices, strict=True):
                if row in running and len(written[row]) == step:
                    written[row] += steer(written[row], choice)
                    if len(written[row]) == step:
                        running.remove(row)
            if not running:
                break
            if 4 * len(running) <= 3 * len(rows):  # dropping rows copies the cache, so do it seldom
                kept = torch.tensor([n for n, x in enumerate(rows) if x in running], device=device)
                cache.reorder_cache(kept)  # type: ignore[arg-type]
                mask, rows = mask[kept], sorted(running)
            tokens = torch.tensor([written[x][step : step + 1] or [0] for x in rows], device=device)
            mask = torch.cat([mask, torch.ones_like(tokens)], dim=1)
        return [(x[:most], row in running) for row, x in enumerate(written)]

    def _choose(self, tokens: torch.Tensor, mask: torch.Tensor, cache: Any) -> list[int]:
        positions = (mask.cumsum(dim=1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
        output = self._model(
            input_ids=tokens,
            attention_mask=mask,
            position_ids=positions,
            use_cache=True,
            logits_to_keep=1,
            **{self._cache_argument: cache},
        )
        return output.logits[:, -1].argmax(dim=-1).tolist()
