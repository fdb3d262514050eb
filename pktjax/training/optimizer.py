"""Any optax optimiser, with its numbers traced wherever optax allows that."""

import inspect
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import optax

from pktjax.errors import refusing

AnyOptimizer: TypeAlias = Callable[..., optax.GradientTransformation] | optax.GradientTransformation
Numbers = tuple[tuple[str, Any], ...]  # by name, in a form that can be hashed
_OPTIONAL = ("learning_rate", "momentum", "weight_decay")  # which optax may default to None


class Optimizer(NamedTuple):
    """A function from numbers to a transformation, such as `optax.adamw`, or a transformation."""

    make: AnyOptimizer = optax.adam
    static: Numbers = ()  # each value of these costs a compilation

    def __call__(self, **traced: Any) -> optax.GradientTransformationExtraArgs:
        made = self.make
        if callable(made):
            given = traced | dict(self.static)
            made = made(**{name: given[name] for name in numbers_of(made) if name in given})
        return optax.with_extra_args_support(made)


def numbers_of(make: AnyOptimizer) -> dict[str, Any]:
    """The arguments that a grid may vary, with their defaults; None where there is none."""
    parameters = inspect.signature(make).parameters.values() if callable(make) else ()
    return {
        x.name: None if x.default is x.empty else x.default
        for x in parameters
        if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)
        and (x.default is x.empty or isinstance(x.default, int | float) or x.name in _OPTIONAL)
    }


@cache
def split_numbers(make: AnyOptimizer, numbers: Numbers) -> tuple[Optimizer, Numbers]:
    """The optimiser with the numbers that must be static, and those that can be traced."""

    def step(name: str, value: Any) -> Any:
        optimizer = Optimizer(make)(**dict(numbers) | {name: value})
        params = {"weight": jnp.ones((2, 2), jnp.float32)}
        extras = {"value": jnp.float32(1), "grad": params, "value_fn": optax.tree.norm}
        return optimizer.update(params, optimizer.init(params), params, **extras)

    def can_trace(name: str, value: Any) -> bool:
        try:
            jax.eval_shape(partial(step, name), jnp.float32(0))
        except (TypeError, ValueError):  # some schedules compare their numbers in Python
            with refusing("The optimizer", "cannot be made", TypeError, ValueError):
                jax.eval_shape(partial(step, name, value))
            return False
        return not isinstance(value, bool)

    traced = tuple(x for x in numbers if can_trace(*x))
    return Optimizer(make, tuple(x for x in numbers if x not in traced)), traced
