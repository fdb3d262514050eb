"""Which rows are strictly earlier than each."""

from typing import Any

import numpy as np

from pktjax.sorting import first_of_run


def strictly_earlier(moment: Any, *group: Any) -> tuple[Any, Any]:
    """The one rule of what a prediction may read, for rows that are grouped and in time order.

    The arrays are NumPy's, or else JAX's, which may be traced.

    Returns:
        [N] `start` and `end`: row `n` may read the rows from `start[n]` to just before `end[n]`.
        Those are its group's with a smaller `moment`, so neither itself nor any that ties with it.
    """
    first_of = first_of_run if isinstance(moment, np.ndarray) else _first_of_run_on_device
    start = first_of(*group)
    return start, first_of(start, moment)


def _first_of_run_on_device(*keys: Any) -> Any:
    import jax.numpy as jnp  # here, since the audit of a plain function needs no JAX
    from jax import lax

    opens = jnp.stack([key != jnp.roll(key, 1) for key in keys]).any(axis=0)
    return lax.cummax(jnp.where(opens, jnp.arange(len(opens)), 0))
