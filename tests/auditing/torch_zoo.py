"""Small PyTorch models, with faults to switch on."""

import torch

from pktjax.auditing import from_padded


def torch_dkt(*, bidirectional=False, dropout=0.0, dtype=torch.float32, seed=0):
    torch.manual_seed(seed)
    embedding = torch.nn.Embedding(12, 8, dtype=dtype)
    lstm = torch.nn.LSTM(8, 8, batch_first=True, bidirectional=bidirectional, dtype=dtype)
    output = torch.nn.Linear(8 + 8 * bidirectional, 6, dtype=dtype)

    def model(batch):
        states = lstm(embedding(2 * batch.problem + batch.correct))[0]
        states = torch.nn.functional.pad(torch.dropout(states, dropout, train=True), (0, 0, 1, 0))
        logits = output(states)[torch.arange(len(states))[:, None], batch.visible, batch.problem]
        return torch.sigmoid(logits)

    return from_padded(model, torch.as_tensor)


def _next(values):
    return torch.nn.functional.pad(values[:, 1:], (0, 1))


# [B, T] values that a prediction may not read.
FAULTS = {
    "own_answer": lambda x: x.correct,
    "next_answer": lambda x: _next(x.correct),
    "next_is_retry": lambda x: _next(x.problem + x.mask) == x.problem + 1,
    "is_last": lambda x: ~_next(x.mask),
    "other_answer": lambda x: x.correct.roll(1, 0),
}


class Recurrent(torch.nn.Module):
    """DKT, whose dropout is always on. Each of `FAULTS` is added to its logits with a weight."""

    def __init__(self, dropout=0.0, norm=False, mix=None, **faults):
        super().__init__()
        self.embedding, self.output = torch.nn.Embedding(12, 8), torch.nn.Linear(8, 6)
        self.gru, self.dropout, self.mix = torch.nn.GRU(8, 8, batch_first=True), dropout, mix
        self.norm = torch.nn.BatchNorm1d(8) if norm else torch.nn.Identity()
        weights = {name: torch.tensor(x) for name, x in faults.items() if x is not None}
        self.faults = torch.nn.ParameterDict(weights)

    def forward(self, batch):
        x = self.embedding(2 * batch.problem + batch.correct)
        x = self.mix(x, batch) if self.mix else x
        states = torch.dropout(self.gru(self.norm(x.mT).mT)[0], self.dropout, train=True)
        logits = self.output(states[:, :-1]).gather(2, batch.problem[:, 1:, None])[..., 0]
        for name, weight in self.faults.items():
            logits = logits + weight * FAULTS[name](batch)[:, 1:]
        return logits.sigmoid()


class TopK(torch.nn.Module):
    """Keeps the weights at or above the third largest. If that one is 0, so are the masked."""

    def __init__(self, is_mended=False):
        super().__init__()
        self.embedding, self.is_mended = torch.nn.Embedding(12, 8), is_mended
        self.query, self.output = torch.nn.Linear(8, 8), torch.nn.Linear(8, 6)

    def forward(self, batch):
        x = self.embedding(2 * batch.problem + batch.correct)
        allowed = torch.ones(x.shape[1], x.shape[1]).tril().bool()
        weights = (self.query(x) @ x.mT).masked_fill(~allowed, -1e32).softmax(-1)
        third = torch.nn.functional.pad(weights, (0, 2)).topk(3).values[..., -1:]
        is_kept = (weights >= third) & (allowed | ~torch.tensor(self.is_mended))
        is_kept[:, :2] = allowed[:2]
        return self.output(weights.masked_fill(~is_kept, -1e32).softmax(-1) @ x)[:, :-1].sigmoid()


def _dropout_by_problem(x, batch):
    """Later problems change which draws an earlier attempt gets."""
    x = x.clone()
    for problem in range(6):
        x[batch.problem == problem] = torch.dropout(x[batch.problem == problem], 0.3, train=True)
    return x


def _by_fourier_transform(x, batch):
    """A causal convolution, whose rounding depends on every later attempt."""
    size = 2 * x.shape[1]
    kernel = torch.fft.rfft(0.8 ** torch.arange(x.shape[1]), size)[:, None]
    return torch.fft.irfft(torch.fft.rfft(x, size, dim=1) * kernel, size, dim=1)[:, : x.shape[1]]


def _own_noise(x, batch, generator=torch.Generator().manual_seed(0)):  # noqa: B008
    return x + 0.1 * torch.randn(x.shape, generator=generator)


SOUND = {
    "recurrent": Recurrent,
    "top-k, mended": lambda: TopK(is_mended=True),
    "Fourier": lambda: Recurrent(mix=_by_fourier_transform),
    "dropout": lambda: Recurrent(dropout=0.3),
    "dropout by problem": lambda: Recurrent(dropout=0.3, mix=_dropout_by_problem),
    "its own generator": lambda: Recurrent(mix=_own_noise),
}
