"""`from_pykt`: calls a model as pyKT does, through pyKT's own `evaluate` where that knows it."""

import dataclasses
import importlib
import inspect
import io
from collections.abc import Callable, Iterator
from contextlib import nullcontext, redirect_stdout, suppress
from functools import partial
from types import FunctionType
from typing import Any, Self

import numpy as np
import pandas as pd

from pktjax.auditing.padded import Padded, PaddedModel
from pktjax.errors import InputError
from pktjax.probing.calling import seeded
from pktjax.probing.rounds import Auditable

_Batch = dict[str, Any]
_LENGTH = 200
_START = 1_700_000_000_000  # of every history, in ms. A time of 0 is padding.
# The attributes, of a model or its parts, that hold its number of each.
_SIZES = {
    "q": ("num_q", "n_pid", "n_exercise", "problem_num", "pro_max", "num_questions"),
    "c": ("num_c", "n_question", "n_skills", "skill_num", "skill_max", "concept_num", "num_skills"),
}
# For when `evaluate` is absent or lacks the model. Capitals are whole, and "+" is shifted.
_ARGUMENTS = {
    name: arguments.split()
    for arguments, names in {
        "c r": "dkt dkt+ atkt atktfix",
        "c r gaps": "dkt_forget",
        "c r c+": "sakt kqn",
        "C R": "dkvmn deep_irt skvmn gkt",
        "Q C r": "saint saint++",
        "C R Q": "akt extrakt folibikt robustkt fluckt lefokt_akt",
        "Q R IT": "lpkt",
        "C Q T R": "hawkes",
        "q c sd qd r q+ c+ sd+ qd+": "dimkt",
    }.items()
    for name in names.split()
}


def from_pykt(model: Any, *, length: int | None = None) -> Auditable:
    """Makes a function of a table from a model of pyKT, trained or not, for `audit`.

    Args:
        model: A PyTorch module with pyKT's `model_name`.
        length: The attempts in one of its sequences. By default its `seq_len`, or 200.
    """
    if not (hasattr(model, "model_name") and hasattr(model, "modules")):
        raise InputError(
            f"A {type(model).__name__} is not one of pyKT's models, which are PyTorch modules "
            "with a `model_name`. For another model, use from_padded."
        )
    if length is None:
        length = _size(model, "seq_len", "max_seq") or _LENGTH
    return _PyKTModel(_Call(model), np.asarray, [model], length, per="skill")


class _PyKTModel(PaddedModel):
    never_given = ("code", "score", "tests", "extras")

    def _narrowed(self, table: pd.DataFrame) -> Self:
        longest = int(table["student"].value_counts().max())
        narrow = dataclasses.replace(self, length=min(longest, self.length or longest))
        with suppress(Exception), seeded(0):  # some models take only their own length
            narrow(table)
            return narrow
        return self


class _Call:
    """Keeps to the first way of calling the model that works."""

    def __init__(self, model: Any) -> None:
        from pktjax.auditing.pytorch import tensors_for

        self._model, self._convert = model, tensors_for([model])
        self._ways: list[Callable[[_Batch], Any]] = [
            partial(self._through, evaluate, has_gaps)
            for evaluate in _evaluators(model)
            for has_gaps in (False, True)
        ]
        self._ways.append(self._directly)

    def __call__(self, padded: Padded) -> Any:
        arrays, errors = _batch_of(padded, self._model), []
        for way in self._ways:
            try:
                with redirect_stdout(io.StringIO()):
                    result = way({name: self._convert(x) for name, x in arrays.items()})
            except Exception as error:
                errors.append(error)
            else:
                self._ways = [way]
                result = result[0] if isinstance(result, tuple) else result
                is_whole = getattr(result, "shape", ()) == padded.mask.shape
                return result[:, 1:] if is_whole else result  # pyKT scores no first attempt
        # An `evaluate` that lacks the model never assigns its scores.
        raise errors[-1 if isinstance(errors[0], UnboundLocalError) else 0]

    def _through(self, evaluate: Any, has_gaps: bool, batch: _Batch) -> Any:
        """Runs a copy of `evaluate` up to where it picks the scores, with gradients left on."""
        names = evaluate.__globals__ | {"device": batch["masks"].device}
        names["torch"] = _StoppingTorch(names["torch"])
        copy = FunctionType(
            evaluate.__code__, names, None, evaluate.__defaults__, evaluate.__closure__
        )
        offered = {"model_name": self._model.model_name, "rel": _relations()}
        taken = {x: offered[x] for x in offered if x in inspect.signature(evaluate).parameters}
        with self._model.register_forward_hook(_sliceable):
            try:
                copy(self._model, [(batch, batch) if has_gaps else batch], **taken)
            except _Scores as stop:
                return stop.args[0]
        raise LookupError("pyKT's evaluate picked no scores")

    def _directly(self, batch: _Batch) -> Any:
        model = self._model

        def argument(name: str) -> Any:
            if name == "gaps":
                return batch
            key = name.lower().rstrip("+") + "seqs"
            own, shifted = batch[key].long(), batch[f"shft_{key}"].long()
            if name.islower():
                return shifted if name.endswith("+") else own
            whole = own.new_empty(len(own), own.shape[1] + 1)
            whole[:, :1], whole[:, 1:] = own[:, :1], shifted
            return whole

        if hasattr(model, "predict_one_step"):
            return model.predict_one_step(batch)
        if model.model_name in _ARGUMENTS:
            return model(*map(argument, _ARGUMENTS[model.model_name]))
        second = {"dgaps": batch, "rel_dict": _relations()}
        taken = inspect.signature(model.forward).parameters
        return model(batch, **{name: x for name, x in second.items() if name in taken})


class _Scores(Exception):
    """Carries the predictions out of `evaluate`."""


@dataclasses.dataclass
class _StoppingTorch:
    torch: Any
    no_grad = nullcontext

    def masked_select(self, scores: Any, mask: Any) -> None:
        raise _Scores(scores)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.torch, name)


class _Outputs(tuple[Any, ...]):
    """Some models return a tuple where `evaluate` slices a tensor."""

    def __getitem__(self, index: Any) -> Any:
        return self[0][index] if isinstance(index, tuple) else super().__getitem__(index)


def _sliceable(module: Any, arguments: Any, result: Any) -> Any:
    return _Outputs(result) if type(result) is tuple else result


def _evaluators(model: Any) -> Iterator[Any]:
    """The `evaluate` beside the model's class, or beside one that it inherits from."""
    modules = [kind.__module__ for kind in type(model).__mro__]
    for package in filter(None, (name.rpartition(".")[0] for name in modules)):
        with suppress(ImportError, AttributeError):
            yield inspect.unwrap(importlib.import_module(f"{package}.evaluate_model").evaluate)
            return


def _size(model: Any, *names: str) -> int | None:
    values: Any = (getattr(part, name, None) for part in model.modules() for name in names)
    sizes = (len(x) if getattr(x, "ndim", 0) else x for x in values)
    return next((int(x) for x in sizes if isinstance(x, int | np.integer) and x > 0), None)


def _relations() -> np.ndarray:
    """RKT's, between any two of an audit's problems. They are fitted once, so never change."""
    return np.random.default_rng(0).random((32, 32))


def _batch_of(padded: Padded, model: Any) -> _Batch:
    """pyKT's dictionary of [B, T - 1] arrays, together with its second one, of gaps."""
    problem, skill = (
        ids % (_size(model, *_SIZES[kind]) or ids.max() + 1)
        for ids, kind in ((padded.problem, "q"), (padded.skill, "c"))
    )
    minutes = padded.time / 60
    is_same = (skill[:, :, None] == skill[:, None]) & np.tri(skill.shape[1], k=-1, dtype=bool)
    last_same = np.where(is_same, minutes[:, None], 0).max(axis=2)

    def level(values: np.ndarray, name: str) -> np.ndarray:
        most = (_size(model, f"num_{name}", f"{name}_eye") or 10) - 1
        return np.log2(1 + values.clip(min=0)).round().clip(max=most).astype(np.int64)

    since_last = np.diff(minutes, prepend=0)
    whole = {
        "qseqs": problem,
        "cseqs": skill,
        "rseqs": padded.correct.astype(np.float32),
        "tseqs": _START + 1000 * padded.time.astype(np.int64),
        "utseqs": np.zeros_like(skill),
        "itseqs": level(since_last, "it"),
        "sdseqs": 1 + skill % 2,  # levels of difficulty
        "qdseqs": 1 + problem % 2,
        "rgaps": level(np.where(is_same.any(axis=2), 2 * (minutes - last_same) + 1, 0), "rgap"),
        "sgaps": level(2 * since_last + (np.arange(skill.shape[1]) > 0), "sgap"),
        "pcounts": level(is_same.sum(axis=2), "pcount"),
    }
    mask = padded.mask[:, 1:]
    batch = {"masks": mask, "smasks": mask}
    for name, values in whole.items():
        batch |= {name: values[:, :-1] * mask, f"shft_{name}": values[:, 1:] * mask}
    if hasattr(model, "predict_one_step"):  # it takes a list of skills, padded with -1
        lists = np.full((*skill.shape, _size(model, "max_concepts", "max_concept") or 4), -1)
        lists[..., 0] = np.where(padded.mask, skill, -1)
        batch |= {"cseqs": lists[:, :-1], "shft_cseqs": lists[:, 1:]}
    return batch
