"""`BKT`: which model `fit`, `compare` and `cross_validate` fit to each skill, and how."""

import dataclasses
import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pktjax.bkt.inference import BKTParams
from pktjax.errors import InputError, check_from_zero, check_whole

Limit = bool | float | str | tuple[float, float]

FIRST_ANSWER = "first-answer"
# Each parameter's matrix (the prior's, the transition or the emission), and its row there.
PLACES = (0, 1, 2, 2, 1), (0, 0, 0, 1, 1)
_MARGIN = 1e-6  # from 0 and 1, so that no answer is ever impossible


@dataclasses.dataclass(frozen=True)
class BKT:
    """The settings of Bayesian knowledge tracing, for `fit` or `compare`.

    Each of the five parameters takes a number to fix it, or `(low, high)` or "low:high".

    Attributes:
        forget: Also True, to fit it freely. By default it is 0, except in a log of resubmissions,
            which gets limits of its own unless `learn`, `guess`, `slip` or `forget` is given.
        guess_by: A column of item classes, each with its own guess and slip, such as "problem".
        learn_by: A column whose value in an attempt chooses the learn and forget that follow it.
        pairs: The value in the skill's previous attempt chooses it too. `learn_by` is then
            "problem" by default, and first attempts share a class.
        prior_by: A column of student groups, or "first-answer".
        pseudo_counts: A weak prior: this many trials of each parameter at a typical value. 0 gives
            plain maximum likelihood.
        shrinkage: Further pseudo-counts, which pull each parameter toward its mean over skills.
        starts: How many runs of EM, of which the most likely wins.
        tolerance: EM stops at a smaller change in a skill's log-likelihood. With 0, it never does.
        by_skill: Other limits for some skills, as in `{"loops": {"slip": 0.1}}`.

    Example:
        >>> fitted = pktjax.fit("log.csv", pktjax.BKT(guess=0.2, slip=(0, 0.1)))
        >>> fitted.parameters["guess"].round(3).unique().tolist()
        [0.2]
    """

    prior: Limit = "0:1"
    learn: Limit = "0:1"
    guess: Limit = "0:0.49"
    slip: Limit = "0:0.49"
    forget: Limit = ""
    guess_by: str = ""
    learn_by: str = ""
    prior_by: str = ""
    shrinkage: float = 0.0
    starts: int = 4
    max_iterations: int = 2000
    tolerance: float = 5e-7
    by_skill: Mapping[str, Mapping[str, Limit]] | str = ""
    pseudo_counts: float = 10.0
    pairs: bool = False

    def __post_init__(self) -> None:
        # Plain values and text, which a model's name, a grid and a saved model can all hold.
        for name, value in vars(self).items():
            if isinstance(value, Mapping):
                value = json.dumps(value, sort_keys=True, default=np.generic.item) if value else ""
            elif name in BKTParams._fields:
                value = as_limit(value)
            object.__setattr__(self, name, value.item() if isinstance(value, np.generic) else value)
        for name in ("pseudo_counts", "shrinkage", "tolerance"):
            check_from_zero(f"BKT's {name}", getattr(self, name))
        check_whole("BKT's starts", self.starts, most=1000)
        check_whole("BKT's max_iterations", self.max_iterations, most=10**9)
        for skill in (None, *self.limits_by_skill):
            self.bounds(skill)

    @property
    def learn_column(self) -> str:
        return self.learn_by or "problem" * self.pairs

    @property
    def limits_by_skill(self) -> dict[str, dict[str, Limit]]:
        try:
            return {k: dict(x) for k, x in json.loads(str(self.by_skill or "{}")).items()}
        except (AttributeError, TypeError, ValueError):
            raise InputError(
                f"BKT's by_skill is like {{'loops': {{'slip': 0.1}}}}, not {self.by_skill}."
            ) from None

    def bounds_by_skill(self, skills: Iterable[str]) -> np.ndarray:
        """[skills, 2, 5] `bounds` for each of any skills."""
        usual, own = self.bounds(), self.limits_by_skill
        return np.array([self.bounds(x) if x in own else usual for x in skills])

    def bounds(self, skill: str | None = None) -> tuple[BKTParams, BKTParams]:
        """The lowest and the highest value of each parameter: as a rule, or for `by_skill`'s."""
        own = {} if skill is None else self.limits_by_skill[skill]
        if unknown := own.keys() - set(BKTParams._fields):
            raise InputError(f"BKT has no parameter {min(unknown)!r}, given for skill {skill!r}.")
        limits = (_interval(x, own.get(x, getattr(self, x))) for x in BKTParams._fields)
        low, high = (BKTParams(*ends) for ends in zip(*limits, strict=True))
        for one, other in (("guess", "slip"), ("learn", "forget")):
            if getattr(low, one) + getattr(low, other) > 1 + _MARGIN:
                raise InputError(
                    f"BKT's {one} and {other} must be able to sum to 1 or less. Otherwise a wrong "
                    "answer would leave mastery higher than a right one."
                )
        return low, high


def as_limit(value: Any) -> Any:
    """With a pair of bounds as text."""
    return ":".join(map(str, value)) if np.ndim(value) else value


def _interval(name: str, limit: Any) -> tuple[float, float]:
    limit = 0 if (name, limit) == ("forget", "") else limit
    ends = limit.split(":") if isinstance(limit, str) else limit
    ends = ends if isinstance(ends, tuple | list) else (0 if limit is True else limit, limit)
    try:
        low, high = map(float, ends)
    except (TypeError, ValueError):
        low, high = math.nan, math.nan
    if not 0 <= low <= high <= 1:
        raise InputError(
            f"BKT's {name} must be a number from 0 to 1, or bounds such as 0:0.3, not {limit!r}."
        )
    if name == "forget" and high == 0:
        return 0.0, 0.0
    return min(max(low, _MARGIN), 1 - _MARGIN), min(max(high, _MARGIN), 1 - _MARGIN)
