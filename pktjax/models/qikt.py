"""QIKT (Chen, Liu, Huang, Liu and Luo, 2023): question-centric interpretable knowledge tracing.

    e_t = [q[problem]; k[skill]]
    a_t = LSTM(e_t, placed by the answer)        g_t = LSTM(k[skill], placed by the answer)
    acquisition = MLP(a_s)[problem_t]        mastery = MLP(g_s)[skill_t]
    solving = MLP([e_t; g_s])[skill_t]
    P(attempt t is correct) = sigmoid(acquisition + mastery + solving)
    loss += auxiliary Σ cross-entropy(sigmoid(each of the three), answer_t)

`s` is the latest strictly earlier attempt. To place x by the answer is [x; 0] or [0; x].
"""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from pktjax.features.attempts import Attempts
from pktjax.models.blocks import Published, dropper
from pktjax.models.dropout import Dropout
from pktjax.models.kernels.rows import mean_of_rows


class QIKT(Published):
    """QIKT (Chen et al., 2023): question-centric interpretable knowledge tracing."""

    hidden: int = 64
    auxiliary: float = 1.0
    needs = ("skills", "problems")
    training = Published.training | {"learning_rate": 2e-3, "dropout": 0.4}
    grid: ClassVar = {"learning_rate": (5e-4, 2e-3), "auxiliary": (1.0, 2.0)}

    @nn.compact
    def __call__(self, attempts: Attempts, dropout: Dropout | None = None) -> jax.Array:
        drop, right, width = dropper(attempts, dropout), attempts.correct[:, None], self.hidden
        skill = self.embed("skill", attempts.sizes.items, width, attempts.items)
        question = jnp.hstack([self.embed_problems("problem", width, attempts), skill])

        def state(name: str, x: jax.Array) -> jax.Array:
            states = self.lstm(name, width, jnp.hstack([x * ~right, x * right]), attempts)
            return drop(self.before(name, states, attempts))

        def score(name: str, x: jax.Array, by_problem: bool = False) -> jax.Array:
            """Only the attempt's own row of the last layer is computed. It ends with a bias."""
            size = x.shape[1]
            if by_problem:
                own = self.embed_problems(name, size + 1, attempts)
            else:
                table = self.uniform(name, attempts.sizes.items, size + 1, fan_in=size)
                own = mean_of_rows(table, attempts.items)
            hidden = drop(nn.relu(self.dense(name, size, x, attempts)))
            return jnp.sum(hidden * own[:, :-1], axis=1) + own[:, -1]

        of_skills = state("skills", skill)
        scores = [
            score("acquisition", state("problems", question), by_problem=True),
            score("mastery", of_skills),
            score("solving", jnp.hstack([question, of_skills])),
        ]
        missed = sum(optax.sigmoid_binary_cross_entropy(x, attempts.correct) for x in scores)
        self.sow("losses", "scores", self.auxiliary * missed)
        return jnp.stack(scores).sum(axis=0)
