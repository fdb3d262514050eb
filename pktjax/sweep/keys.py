"""Names each training by all that determines it, so that no other can be taken for it."""

import dataclasses
import hashlib
from collections.abc import Hashable, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.mlir import ir, passmanager
from jax.interpreters.mlir import make_ir_context

from pktjax.features.planning import Prepared
from pktjax.models.contract import hyperparameters_of
from pktjax.sweep.groups import lower_alone
from pktjax.sweep.trials import Trial, member_of
from pktjax.training import Optimizer, Setup

_PACKAGES = ("jax", "jaxlib", "flax", "optax")
_COMPUTING = ("features", "models", "training", "flaws")
_JAX_SETTINGS = ("jax_enable_x64", "jax_default_matmul_precision", "jax_threefry_partitionable")


def keys_of(
    prepared: Prepared, trials: Sequence[Trial], setups: Sequence[Setup], label: str, *others: Any
) -> list[str]:
    """Each is a digest of what the user calls the training, and one of all else and `others`."""
    shared = _digest(prepared.data, prepared.capacities, *software().values(), *others)
    code: dict[Hashable, str] = {}
    keys = []
    for trial, setup in zip(trials, setups, strict=True):
        member = member_of(trial, prepared)
        if trial.program not in code:
            # pktjax's own source is in `software`, so its models need no tracing.
            known = trial.optimizer == Optimizer() and _built_in(trial.model)
            code[trial.program] = _digest(known or _programs(setup, prepared, trial))
        static = hyperparameters_of(trial.model), trial.optimizer.static
        name = _digest(label, static, member._asdict() | {"plan": None})
        rest = _digest(shared, member.plan, setup.stopping, setup.precision, code[trial.program])
        keys.append(f"{name}-{rest}")
    return keys


def software() -> dict[str, Any]:
    """What must be equal for a training to give the same result. No message is part of it."""
    return _versions() | {name: jax.config.values.get(name) for name in _JAX_SETTINGS}


def _digest(*tree: Any) -> str:
    leaves, nesting = jax.tree.flatten(tree)
    digest = hashlib.sha256(str(nesting).encode())
    for array in map(np.asarray, leaves):
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ravel(array).view(np.uint8).data)
    return digest.hexdigest()[:16]


@cache
def _versions() -> dict[str, str]:
    package = Path(__file__).parents[1]
    files = sorted(x for name in _COMPUTING for x in (package / name).rglob("*.py"))
    source = _digest([np.frombuffer(x.read_bytes(), np.uint8) for x in files])
    return {"pktjax": source} | {name: version(name) for name in _PACKAGES}


def _built_in(value: Any) -> str | None:
    """Spells out a model, unless any part of it is the user's own."""
    if value is None or type(value) in (bool, int, float, str):
        return repr(value)
    if not (dataclasses.is_dataclass(value) and type(value).__module__.startswith("pktjax.")):
        return None
    fields = {x.name: _built_in(getattr(value, x.name)) for x in dataclasses.fields(value)}
    return f"{type(value).__qualname__}{fields}" if all(fields.values()) else None


def _programs(setup: Setup, prepared: Prepared, trial: Trial) -> list[np.ndarray]:
    """What a model computes. Unlike its source, this covers all that it imports or closes over."""
    programs = []
    for lowered in lower_alone(setup, prepared.data, member_of(trial, prepared)):
        with make_ir_context():
            module = ir.Module.parse(lowered.as_text())
            # Which functions are shared, and their names, depend on what JAX has cached.
            passmanager.PassManager.parse("builtin.module(inline)").run(module.operation)
            programs.append(np.frombuffer(str(module).encode(), np.uint8))
    return programs
