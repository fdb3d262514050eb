"""An epoch of each network, in pktjax and in pyKT, on the same students, sizes and cores.

The students train the first fold of pyKT's ASSISTments 2009 split. pktjax runs with its defaults,
and its time is the second epoch of one `fit`. pyKT runs its own training step as its users do: a
row for each skill, in pieces of 200. Its batches all have one shape, so a few stand for them all.
"""

import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from pykt_models import ABSENT, has_pykt, import_pykt

import pktjax
from benchmarking.bench import Bench, Row, figure
from pktjax.estimators.registry import variant_of
from pktjax.progress import Progress
from pktjax.reading.merging import skills_in

_DATA = "pykt/assist2009_rebuilt"
_PIECE, _TIMED_BATCHES, _DROPOUT = 200, 3, 0.2
_MODELS = (
    "dkt+hidden=128",
    "dkt-plus+hidden=128",
    "dkvmn+width=64+slots=32",
    "sakt+width=64+layers=1+heads=4",
    "akt+width=64+layers=1+heads=4+inner=256",
    "rekt+hidden=128",
    "qikt+hidden=64",
    "simplekt+width=64+layers=1+window=200",
    "simplekt+width=256+layers=2+window=200",
)


def each_epoch(bench: Bench) -> Iterator[Row]:
    if not (folder := bench.real(_DATA)):
        return
    if not has_pykt():
        sys.exit(ABSENT)
    log = pktjax.read_log(folder)
    learners = log.splits["student"][log.splits["split"].astype(str).isin([*"1234"])]
    table = log.attempts[log.attempts["student"].isin(learners)]
    pieces = _pieces(table)
    for name in (name for name in _MODELS if bench.only in name):
        ours, theirs = _pktjax_epoch(name, table), _pykt_epoch(name, pieces)
        yield {
            "Model": f"`{name}`",
            "pktjax, s": figure(ours),
            "pyKT, s": figure(theirs) if theirs else "",
            "Ratio": f"{figure(theirs / ours)}x" if theirs else "",
        }


class _Clock(Progress):
    def __init__(self) -> None:
        self.ends: list[float] = []

    def epoch(self, label: str, number: int) -> None:
        self.ends.append(time.perf_counter())


def _pktjax_epoch(name: str, table: pd.DataFrame) -> float:
    pktjax.fit(table, name, epochs=2, progress=(clock := _Clock()))
    first, second = clock.ends
    return second - first


def _pieces(table: pd.DataFrame) -> np.ndarray:
    """[4, pieces, 200] Problems, skills, answers and a mask. pyKT drops pieces shorter than 3."""
    rows = table.assign(skill=table["skill"].map(skills_in)).explode("skill")
    turn, slot = np.divmod(rows.groupby("student").cumcount().to_numpy(), _PIECE)
    piece = rows.groupby(["student", turn]).ngroup().to_numpy()
    pieces = np.zeros((4, piece.max() + 1, _PIECE), int)
    ids = (pd.factorize(rows[name])[0] for name in ("problem", "skill"))
    pieces[:, piece, slot] = *ids, rows["correct"], np.ones(len(rows))
    return pieces[:, pieces[3].sum(axis=1) >= 3]


def _pykt_model(name: str, problems: int, skills: int) -> tuple[Any, int]:
    """The model of the size in `_MODELS`, if this pyKT has it, and the size of its batches."""
    kind = name.partition("+")[0]
    if not has_pykt(kind.replace("-", "_")):
        return None, 0
    match kind:
        case "dkt":
            return import_pykt("dkt").DKT(skills, 128, _DROPOUT), 256
        case "dkt-plus":
            return import_pykt("dkt_plus").DKTPlus(skills, 128, 0.01, 0.003, 3, _DROPOUT), 256
        case "dkvmn":
            return import_pykt("dkvmn").DKVMN(skills, 64, 32, _DROPOUT), 64
        case "sakt":
            return import_pykt("sakt").SAKT(skills, _PIECE, 64, 4, _DROPOUT, num_en=1), 64
        case "akt":
            sizes = {"d_ff": 256, "final_fc_dim": 256, "num_attn_heads": 4}
            return import_pykt("akt").AKT(skills, problems, 64, 1, _DROPOUT, **sizes), 64
        case "rekt":
            return import_pykt("rekt").ReKT(skills, problems, 128, _DROPOUT), 64
        case "simplekt":
            ours = variant_of(name).estimator.model
            sizes = dict.fromkeys(["d_ff", "final_fc_dim", "final_fc_dim2"], ours.width)
            shape = skills, problems, ours.width, ours.layers, _DROPOUT
            return import_pykt("simplekt").simpleKT(*shape, num_attn_heads=4, **sizes), 64
    return None, 0


def _loss(model: Any, batch: dict[str, Any]) -> Any:
    """pyKT's own. The newer models are called directly, as its trainer calls them."""
    import torch

    if model.model_name not in ("rekt", "simplekt"):
        return import_pykt("train_model").model_forward(model, batch)
    probabilities, scored = model(batch)[:, 1 - _PIECE :], batch["smasks"]
    return torch.nn.BCELoss()(probabilities[scored].double(), batch["shft_rseqs"][scored].double())


def _pykt_epoch(name: str, pieces: np.ndarray) -> float | None:
    import torch

    model, batch_size = _pykt_model(name, *(int(ids.max()) + 1 for ids in pieces[:2]))
    if model is None:
        return None
    adam, ends = torch.optim.Adam(model.parameters()), []
    for start in range(0, (1 + _TIMED_BATCHES) * batch_size, batch_size):
        problem, skill, answer, mask = torch.tensor(pieces[:, start : start + batch_size])
        whole = {"qseqs": problem, "cseqs": skill, "rseqs": answer.float(), "tseqs": 0 * mask}
        batch = {key: x[:, :-1] for key, x in whole.items()}
        batch |= {f"shft_{key}": x[:, 1:] for key, x in whole.items()}
        adam.zero_grad()
        _loss(model, batch | dict.fromkeys(["masks", "smasks"], mask[:, 1:].bool())).backward()
        adam.step()
        ends.append(time.perf_counter())
    return float(np.median(np.diff(ends))) * pieces.shape[1] / batch_size
