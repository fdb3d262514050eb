"""Runs, changes and trains PyTorch modules, and leaves them as they were."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import torch

from pktjax.errors import InputError
from pktjax.probing.rounds import WeightChange

_LEARNING_RATE, _WIDE = 0.01, 32  # a layer with more inputs than this learns more slowly


def _together(modules: Sequence[Any]) -> torch.nn.ModuleList:
    if strangers := [x for x in modules if not isinstance(x, torch.nn.Module)]:
        raise InputError(f"A {type(strangers[0]).__name__} is not a PyTorch module.")
    return torch.nn.ModuleList(modules)


def tensors_for(modules: Sequence[Any]) -> Callable[[np.ndarray], torch.Tensor]:
    """Puts arrays on the modules' device."""
    return partial(
        torch.as_tensor, device=next(_together(modules).parameters(), torch.empty(0)).device
    )


@contextmanager
def borrowed(modules: Sequence[Any], train_mode: bool) -> Iterator[None]:
    """Meanwhile the modules hold copies of their tensors, and stay in the mode that is asked for.

    A deep copy would not do, since the user's function refers to the modules themselves.
    """
    with ExitStack() as stack, torch.no_grad():
        for module in _together(modules).modules():
            state = vars(module)
            stack.callback(state.update, dict(state))
            stack.callback(state.clear)
            state |= {name: copy(state[name]) for name in ("_parameters", "_buffers", "_modules")}
            for tensor in (*module.parameters(False), *module.buffers(False), *state.values()):
                if isinstance(tensor, torch.Tensor) and tensor.is_leaf:
                    stack.callback(setattr, tensor, "grad", tensor.grad)
                    stack.callback(setattr, tensor, "data", tensor.data)
                    tensor.data, tensor.grad = tensor.data.clone(), None
            state |= {"training": train_mode, "eval": partial(lambda same: same, module)}
        if not torch.cuda.is_available():  # some models call it whatever the device
            stack.enter_context(mock.patch.object(torch.Tensor, "cuda", lambda x, *_, **__: x))
        # Or recurrent layers on a GPU want their weights in one block, and train mode to learn.
        stack.enter_context(torch.backends.cudnn.flags(enabled=False))
        yield


def change_weights(modules: Sequence[Any], weights: WeightChange, rng: np.random.Generator) -> None:
    for parameter, is_embedding in _trainable(modules):
        values = weights.applied(parameter.double().cpu().numpy(), is_embedding, rng)
        parameter.copy_(torch.as_tensor(values))


def train(
    modules: Sequence[Any], scored: Callable[[Any], tuple[Any, np.ndarray]], batches: Sequence[Any]
) -> None:
    """A step of Adam for each batch, which `scored` turns into probabilities and answers."""
    groups: dict[int, list[torch.Tensor]] = {}
    for parameter, is_embedding in _trainable(modules):
        inputs = 1 if is_embedding or parameter.ndim < 2 else parameter.shape[-1]
        groups.setdefault(max(inputs, _WIDE), []).append(parameter)
    optimizer = torch.optim.Adam(
        [{"params": x, "lr": _LEARNING_RATE * _WIDE / inputs} for inputs, x in groups.items()]
    )
    with torch.enable_grad(), ExitStack() as stack:
        if not _has_gradient(scored(batches[0])[0]):  # a model may detach what it returns
            stack.enter_context(mock.patch.object(torch.Tensor, "detach", lambda same: same))
        for batch in batches:
            p_correct, correct = scored(batch)
            if not _has_gradient(p_correct):
                raise InputError("Severity needs a gradient, which the model's predictions lack.")
            p_correct = p_correct.float()
            loss = torch.nn.functional.binary_cross_entropy(
                p_correct, p_correct.new_tensor(correct)
            )
            optimizer.zero_grad()
            loss.backward(inputs=[x for group in groups.values() for x in group])
            optimizer.step()


def _has_gradient(values: Any) -> bool:
    return getattr(values, "requires_grad", False)


def _trainable(modules: Sequence[Any]) -> list[tuple[torch.Tensor, bool]]:
    """Each weight that training would change, and whether it is an embedding."""
    every = _together(modules)
    embeddings = {x.weight for x in every.modules() if isinstance(x, torch.nn.Embedding)}
    return [(x, x in embeddings) for x in every.parameters() if x.requires_grad]
