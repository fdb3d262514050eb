"""Texts to vectors, with a text encoder."""

from collections.abc import Generator, Sequence
from typing import Any

import numpy as np
import torch
from transformers import AutoModel

from pktjax.errors import InputError
from pktjax.knowledge.cache import Cache
from pktjax.knowledge.pretrained import Pretrained, batches_by_length, fitting_in_memory
from pktjax.progress import Progress


class Encoder:
    """Loads its weights at once, so that a wrong name fails before hours of generation."""

    def __init__(
        self, name: str, pooling: str, max_tokens: int, batch_size: int, device: str | None
    ) -> None:
        self._source = Pretrained(name, "--encoder", device)
        self._model = self._source.load(AutoModel, "float32")
        self._pooling, self._batch_size = pooling, batch_size
        self._most = min(max_tokens, self._source.longest)
        self.identity = self._source.identity() | {
            "pooling": self._pooling,
            "max_tokens": self._most,
        }
        # In a left-to-right model, the first token's vector is the same for every text.
        first, second = self._vectors(self._tokens(["a loop", "a test"], self._most))
        if np.allclose(first, second, atol=1e-5):
            raise InputError(
                f"--encoder {name}: gives different texts the same vector. Try "
                "--pooling mean, or more --max-tokens."
            )

    def embed(
        self, texts: Sequence[str], cache: Cache, progress: Progress
    ) -> tuple[np.ndarray, int]:
        """[len(texts), D] float32, and how many of the texts were cut to the limit on tokens."""

        def compute(new: list[str]) -> Generator[dict[int, bytes]]:
            tokens = dict(enumerate(self._tokens(new, self._most)))
            for batch in batches_by_length(tokens, self._batch_size):
                vectors = self._vectors([tokens[number] for number in batch])
                yield {number: x.tobytes() for number, x in zip(batch, vectors, strict=True)}

        stored = cache.results(texts, ("vector", self.identity), compute, progress, "Vectors")
        cut = sum(len(x) > self._most for x in self._tokens(texts, self._most + 1))
        return np.stack([np.frombuffer(each, "<f4") for each in stored]), cut

    def _tokens(self, texts: Sequence[str], most: int) -> list[list[int]]:
        settings: dict[str, Any] = {"truncation": True, "split_special_tokens": True}
        tokenize = self._source.tokenizer
        return tokenize(list(texts), max_length=most, **settings)["input_ids"] if texts else []

    @torch.inference_mode()
    def _vectors(self, rows: list[list[int]]) -> np.ndarray:
        device, width = self._source.device, max(map(len, rows))
        padding = self._source.tokenizer.pad_token_id or 0
        tokens = torch.tensor([x + [padding] * (width - len(x)) for x in rows], device=device)
        mask = torch.tensor([[1] * len(x) + [0] * (width - len(x)) for x in rows], device=device)
        with fitting_in_memory():
            states = self._model(input_ids=tokens, attention_mask=mask).last_hidden_state
        if self._pooling == "first":
            pooled = states[:, 0]
        else:
            pooled = (states * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)
        if not pooled.isfinite().all():
            raise InputError(f"--encoder {self._source.name}: gives vectors that are not finite.")
        return pooled.cpu().numpy().astype("<f4")
