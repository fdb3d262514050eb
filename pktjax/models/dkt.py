"""DKT, Code-DKT and ECKT. Each returns [N] logits of a correct answer; see `Model`."""

from typing import ClassVar

import flax.linen as nn
import jax

from pktjax.arrays.attempts import Attempts
from pktjax.errors import InputError
from pktjax.models.code2vec import Axis, CodeEncoder, Scorer
from pktjax.models.dropout import Dropout
from pktjax.models.layers import Layer, Tracer
from pktjax.models.recurrence import GRU, LSTM


class DKT(Layer):
    """Deep knowledge tracing (Piech et al., 2015): an LSTM over problems and outcomes.

    Gives [N] logits. Row `n` reads its own items, and the items and answers of its visible rows.
    """

    hidden: int = 128
    carries_state: ClassVar[bool] = True

    @nn.compact
    def __call__(self, attempts: Attempts, dropout: Dropout | None = None) -> jax.Array:
        return Tracer(LSTM, self.hidden, name="tracer")(attempts)


class _ReadsCode(Layer):
    axis: Axis  # no default: "time" reads the future
    w0: bool = False
    scorer: Scorer = "tanh"
    embedding: int = 100
    hidden: int = 128
    needs: ClassVar[tuple[str, ...]] = ("paths",)
    uses_dropout = True

    @property
    def flaws(self) -> tuple[str, ...]:
        return ("time-softmax",) if self.axis == "time" else ()

    @property
    def carries_state(self) -> bool:
        return self.axis == "paths"

    @nn.nowrap
    def encode(self, attempts: Attempts, dropout: Dropout | None) -> jax.Array:
        encoder = CodeEncoder(self.embedding, self.axis, self.w0, self.scorer, name="encoder")
        return encoder(attempts, dropout)


class CodeDKT(_ReadsCode):
    """Code-DKT (Shi et al., 2022): DKT that also reads each submission's syntax paths.

    Gives [N] logits. With `axis="paths"`, row `n` reads the code of its visible rows alone. With
    "time" it reads its own and later attempts too, which is a leak.
    """

    @nn.compact
    def __call__(self, attempts: Attempts, dropout: Dropout | None = None) -> jax.Array:
        code = self.encode(attempts, dropout)
        return Tracer(LSTM, self.hidden, name="tracer")(attempts, code=code)


class ECKT(_ReadsCode):
    """ECKT (Yu et al., 2024) as Kim and Kim (2026) rebuilt it.

    A GRU reads each submission's paths, its problem's difficulty and its knowledge vector. Its [N]
    logits may read the same rows as `CodeDKT`'s.
    """

    difficulty_width: int = 32
    needs = ("paths", "knowledge")
    knowledge_of = "text"

    @nn.compact
    def __call__(self, attempts: Attempts, dropout: Dropout | None = None) -> jax.Array:
        if attempts.knowledge is None:
            raise InputError("ECKT needs `attempts.knowledge`; see docs/knowledge-vectors.md.")
        ranks = self.normal("difficulty_table", attempts.sizes.items, self.difficulty_width)
        return Tracer(GRU, self.hidden, name="tracer")(
            attempts,
            code=self.encode(attempts, dropout),
            difficulty=ranks[attempts.difficulty][attempts.items[:, 0]],
            knowledge=attempts.knowledge.astype(ranks.dtype),
        )


class ECKTCode(ECKT):
    """ECKT whose knowledge vector embeds the code itself: cheaper, and not the paper's model."""

    knowledge_of = "code"
