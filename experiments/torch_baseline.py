"""DKT, Code-DKT and ECKT in plain PyTorch: dense padded batches, one configuration at a time.

This is the benchmarks' baseline and the tests' oracle. It is written from the papers' equations
and shares no arithmetic with pktjax. Axes: `B` students, `T` attempts, `P` paths.
"""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn

KNOWLEDGE_WIDTH = 768


class Padded(NamedTuple):
    real: Tensor  # [B, T] bool
    items: Tensor  # [B, T, Q] multi-hot
    correct: Tensor  # [B, T]
    visible: Tensor  # [B, T] how many earlier attempts a prediction may read
    paths: Tensor | None  # [B, T, P, 3] start, path, end; zeros for padding
    difficulty: Tensor | None  # [B, T]
    knowledge: Tensor | None  # [B, T, D]

    def take(self, students: np.ndarray) -> "Padded":
        """Some students, padded only as far as the longest of them."""
        rows = torch.as_tensor(students, dtype=torch.long, device=self.real.device)
        longest = int(self.real[rows].sum(1).max())
        return Padded(*(None if x is None else x[rows, :longest] for x in self))


def pad(attempts: Any, device: str = "cpu") -> Padded:
    """Lays pktjax's `Attempts` out as a row for each student."""
    lengths = np.asarray(attempts.lengths)
    real = np.arange(lengths.max()) < lengths[:, None]

    def spread(values: Any, dtype: torch.dtype) -> Tensor:
        values = np.asarray(values)[: lengths.sum()]
        padded = np.zeros((*real.shape, *values.shape[1:]), values.dtype)
        padded[real] = values
        return torch.as_tensor(padded, dtype=dtype, device=device)

    items = np.asarray(attempts.items)
    paths = difficulty = knowledge = None
    if attempts.paths is not None:
        rows = np.asarray(attempts.paths)
        paths = spread(np.asarray(attempts.path_table)[rows] * (rows >= 0)[..., None], torch.int32)
    if attempts.knowledge is not None:
        difficulty = spread(np.asarray(attempts.difficulty)[items[:, 0]], torch.long)
        knowledge = spread(attempts.knowledge, torch.float32)
    return Padded(
        torch.as_tensor(real, device=device),
        spread((items[..., None] == np.arange(attempts.sizes.items)).any(1), torch.float32),
        spread(attempts.correct, torch.float32),
        spread(attempts.visible, torch.long),
        paths,
        difficulty,
        knowledge,
    )


class CodeEncoder(nn.Module):
    def __init__(self, sizes: Any, settings: Any, dropout: float) -> None:
        super().__init__()
        self.width = width = 3 * settings.embedding + 2 * sizes.items
        self.tokens = nn.Embedding(sizes.tokens, settings.embedding)
        self.paths = nn.Embedding(sizes.paths, settings.embedding)
        self.dropout = nn.Dropout(dropout)
        self.transform = nn.Linear(width, width) if settings.scorer == "tanh" else None
        self.query = nn.Linear(width, 1, bias=False)
        self.w0 = nn.Linear(width, width) if settings.w0 else nn.Identity()
        self.axis = {"time": 1, "paths": 2}[settings.axis]

    def forward(self, paths: Tensor, x: Tensor) -> Tensor:
        start, path, end = paths.unbind(-1)
        response = x[:, :, None].expand(-1, -1, paths.shape[2], -1)
        e = torch.cat([self.tokens(start), self.tokens(end), self.paths(path), response], -1)
        e = self.dropout(e)
        scores = self.query(torch.tanh(self.transform(e)) if self.transform else e).squeeze(-1)
        real = path != 0
        alpha = scores.masked_fill(~real, -1e30).softmax(self.axis) * real
        return self.w0((alpha[:, :, None] @ e).squeeze(2))


class Network(nn.Module):
    """The model that `settings`, one of pktjax's, describes."""

    def __init__(self, sizes: Any, settings: Any, dropout: float = 0.0) -> None:
        super().__init__()
        kind, width = type(settings).__name__, 2 * sizes.items
        self.encoder = self.difficulty = None
        if kind != "DKT":
            self.encoder = CodeEncoder(sizes, settings, dropout)
            width += self.encoder.width
        if kind == "ECKT":
            self.difficulty = nn.Embedding(sizes.items, settings.difficulty_width)
            width += settings.difficulty_width + KNOWLEDGE_WIDTH
        cell = nn.GRU if kind == "ECKT" else nn.LSTM
        self.recurrent = cell(width, settings.hidden, batch_first=True)
        self.start = nn.Parameter(torch.zeros(settings.hidden))
        self.output = nn.Linear(settings.hidden, sizes.items)

    def forward(self, batch: Padded) -> Tensor:
        """[B, T] logits."""
        right = batch.correct[..., None]
        inputs = [torch.cat([batch.items * right, batch.items * (1 - right)], -1)]
        if self.encoder:
            inputs.append(self.encoder(batch.paths, inputs[0]))
        if self.difficulty:
            inputs += [self.difficulty(batch.difficulty), batch.knowledge]
        states = self.recurrent(torch.cat(inputs, -1))[0]
        states = torch.cat([self.start.expand(len(states), 1, -1), states], 1)
        logits = self.output(states).take_along_dim(batch.visible[..., None], 1)
        return (logits * batch.items).sum(-1) / batch.items.sum(-1).clamp(min=1)

    def loss(self, batch: Padded) -> Tensor:
        losses = nn.functional.binary_cross_entropy_with_logits(
            self(batch), batch.correct, reduction="none"
        )
        return ((losses * batch.real).sum(1) / batch.real.sum(1).clamp(min=1)).sum()


def as_state(params: Any) -> dict[str, Tensor]:
    """pktjax's parameters, or their gradient, under the names and layout of `Network`."""
    tracer, encoder = params["params"]["tracer"], params["params"].get("encoder", {})
    inputs = (tracer.get(f"{x}_kernel") for x in ("response", "code", "difficulty", "knowledge"))
    state = {
        "recurrent.weight_ih_l0": np.concatenate([x for x in inputs if x is not None]).T,
        "recurrent.bias_ih_l0": tracer["input_bias"],
        "recurrent.weight_hh_l0": tracer["state_kernel"].T,
        "recurrent.bias_hh_l0": tracer["state_bias"],
        "start": tracer["start_state"],
        "output.weight": tracer["output_kernel"],
        "output.bias": tracer["output_bias"],
        "difficulty.weight": params["params"].get("difficulty_table"),
        "encoder.tokens.weight": encoder.get("token_table"),
        "encoder.paths.weight": encoder.get("path_table"),
        "encoder.query.weight": encoder["query"][None] if encoder else None,
        "encoder.transform.weight": encoder["kernel"].T if "kernel" in encoder else None,
        "encoder.transform.bias": encoder.get("bias"),
        "encoder.w0.weight": encoder["w0_kernel"].T if "w0_kernel" in encoder else None,
        "encoder.w0.bias": encoder.get("w0_bias"),
    }
    return {name: torch.tensor(np.array(x)) for name, x in state.items() if x is not None}


def validation_aucs(network: Network, data: Padded, plan: Any, rate: float) -> Iterator[float]:
    """Trains on the batches of a pktjax `Plan`, and yields the validation AUC after each epoch."""
    optimizer = torch.optim.Adam(network.parameters(), rate, fused=True)
    for batches in plan.training:
        network.train()
        for batch in _taken(data, batches):
            optimizer.zero_grad()
            network.loss(batch).backward()
            optimizer.step()
        network.eval()
        with torch.no_grad():
            scored = [
                (x.correct[x.real], network(x)[x.real]) for x in _taken(data, plan.validation)
            ]
        yield roc_auc_score(*(torch.cat(column).cpu() for column in zip(*scored, strict=True)))


def train(
    network: Network, data: Padded, plan: Any, rate: float, patience: int, least_gain: float
) -> list[float]:
    """Stops early, leaves `network` at its best epoch, and returns every epoch's validation AUC."""
    curve, best, best_epoch, best_state = [], -np.inf, 0, None
    for epoch, auc in enumerate(validation_aucs(network, data, plan, rate)):
        curve.append(auc)
        if auc > best + least_gain:
            best, best_epoch, best_state = auc, epoch, copy.deepcopy(network.state_dict())
        elif epoch - best_epoch >= patience:
            break
    network.load_state_dict(best_state)
    return curve


def _taken(data: Padded, batches: np.ndarray) -> Iterator[Padded]:
    return (data.take(students[students >= 0]) for students in batches if students.max() >= 0)
