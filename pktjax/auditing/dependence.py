"""The dependence matrix: entry [t, s] says how far attempt s's outcome moves prediction t.

A causal model has zeros on and above the diagonal.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from pktjax.auditing.loading import set_up
from pktjax.errors import InputError
from pktjax.probing.calling import Caller, as_array
from pktjax.probing.checks import OUTCOMES
from pktjax.probing.edits import Editor
from pktjax.probing.judges import rounding_of
from pktjax.reading import Data

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DECADES = 6  # of the colour scale; anything fainter keeps its lightest shade


def dependence_matrix(
    model: Any, data: Data | None = None, *, length: int = 16, seed: int = 0
) -> np.ndarray:
    """[length, length] for any model that `audit` takes, on one history.

    Entry [t, s] is how far prediction t moves when attempt s's outcomes change. A causal model has
    zeros on and above the diagonal.
    """
    function, pool, _, rng = set_up(model, data, length, seed)
    picks = rng.integers(len(pool.attempts), size=length)
    table = pool.deal(np.array([length]), picks, np.zeros(length, bool))
    caller, editor = Caller(function, is_real=pool.is_real), Editor(table, pool, rng)
    usual = caller(table)
    rounding = rounding_of(usual, 0).fine
    if np.abs(caller(table, seed=1) - usual).max() > rounding:
        raise InputError("A random model has no dependence matrix. Turn dropout and sampling off.")
    probes = (editor.change(table.index == x, editor.open, OUTCOMES) for x in range(length))
    moves = np.abs([caller.observe(x, x.after) - usual[editor.open] for x in probes]).T
    return np.where(moves > rounding, moves, 0)


def gradient_matrix(function: Callable[[Any], Any], inputs: Any) -> np.ndarray:
    """[T, T] norms of the derivatives of a JAX or PyTorch function, by reverse mode.

    Args:
        function: Maps `inputs` to [T] predictions.
        inputs: [T, ...] floats, row `t` describing attempt `t`'s outcome. A tensor for PyTorch.
    """
    if hasattr(inputs, "requires_grad_"):
        jacobian = _torch_jacobian(function, inputs.detach().requires_grad_())
    else:
        import jax

        jacobian = as_array(jax.jit(jax.jacrev(function))(inputs))
    count = len(inputs)
    if jacobian.shape != (count, *inputs.shape):
        raise InputError(f"The function must return a prediction for each of the {count} rows.")
    return np.linalg.norm(jacobian.reshape(count, count, -1), axis=2)


def _torch_jacobian(function: Callable[[Any], Any], inputs: Any) -> np.ndarray:
    rows = []
    for prediction in function(inputs).flatten():
        inputs.grad = inputs.new_zeros(inputs.shape)
        prediction.backward(inputs=[inputs], retain_graph=True)  # leaves the weights' gradients
        rows.append(as_array(inputs.grad))
    return np.array(rows)


def draw_dependence(matrix: np.ndarray, title: str = "") -> "Figure":
    """Draws a [T, T] dependence matrix: what a prediction may read in blue, and leaks in red."""
    from matplotlib import colormaps
    from matplotlib.colors import ListedColormap, LogNorm
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    count, top = len(matrix), matrix.max() or 1
    is_past = np.tri(count, k=-1, dtype=bool)
    figure = Figure(figsize=(6.8, 4.8), dpi=150, layout="compressed")
    axes = figure.subplots()
    for name, shown, label in [
        ("Reds", ~is_past, "Leak: its own or a later attempt"),
        ("Blues", is_past, "Allowed: an earlier attempt"),
    ]:
        image = axes.imshow(
            np.ma.masked_where(~shown | (matrix == 0), matrix),
            cmap=ListedColormap(colormaps[name](np.linspace(0.2, 1, 256))),
            norm=LogNorm(top / 10**_DECADES, top),
            extent=(0.5, count + 0.5, count + 0.5, 0.5),
        )
        figure.colorbar(image, ax=axes, label=label, aspect=30, pad=0.03)
    edges = np.arange(count + 1) + 0.5
    axes.step(edges, edges, where="pre", color="0.2", linewidth=0.8)
    axes.set(xlabel="Attempt whose outcome changes", ylabel="Attempt predicted")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    axes.set_title(title, parse_math=False)
    return figure
