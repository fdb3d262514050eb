"""Audits every model of pykt-toolkit 0.0.38, and prints the table of audit_pykt.md."""

import io
from contextlib import redirect_stdout
from importlib.metadata import version
from typing import Annotated, Any

import torch
from pykt_models import ABSENT, has_pykt, import_pykt
from typer import Argument, Option

import pktjax
from pktjax.auditing import from_pykt
from pktjax.auditing.severity import COURSES
from pktjax.cli.startup import run_script

SKILLS, PROBLEMS, WIDTH, HEADS, LENGTH, DROPOUT = 6, 10, 32, 4, 200, 0.1
CONTROL = "atktfix"  # is trained though it passes, to show that the courses give nothing away
_MEMORY = SKILLS, WIDTH, 16
_BY_PROBLEM = PROBLEMS, SKILLS, WIDTH
_SAINT = PROBLEMS, SKILLS, LENGTH, WIDTH, HEADS, DROPOUT

# The file, class and arguments of each. `init_model` does not offer the last three, nor
# `akt_que`, whose constructor fails.
MODELS: dict[str, tuple[str, str, tuple[Any, ...], dict[str, Any]]] = {
    "dkt": ("dkt", "DKT", (SKILLS, WIDTH), {}),
    "dkt+": ("dkt_plus", "DKTPlus", (SKILLS, WIDTH, 0.01, 0.003, 3.0), {}),
    "dkt_forget": ("dkt_forget", "DKTForget", (SKILLS, 16, 16, 8, WIDTH), {}),
    "dkvmn": ("dkvmn", "DKVMN", _MEMORY, {}),
    "deep_irt": ("deep_irt", "DeepIRT", _MEMORY, {}),
    "skvmn": ("skvmn", "SKVMN", _MEMORY, {}),
    "sakt": ("sakt", "SAKT", (SKILLS, LENGTH, WIDTH, HEADS, DROPOUT), {}),
    "saint": ("saint", "SAINT", _SAINT, {}),
    "akt": ("akt", "AKT", (SKILLS, PROBLEMS, WIDTH, 1, DROPOUT), {"num_attn_heads": HEADS}),
    "kqn": ("kqn", "KQN", (SKILLS, WIDTH, WIDTH, WIDTH, DROPOUT), {}),
    "atkt": ("atkt", "ATKT", (SKILLS, WIDTH, WIDTH, WIDTH), {"fix": False}),
    "atktfix": ("atkt", "ATKT", (SKILLS, WIDTH, WIDTH, WIDTH), {"fix": True}),
    "gkt": ("gkt", "GKT", (SKILLS, WIDTH, WIDTH), {"graph": (1 - torch.eye(SKILLS)) / 5}),
    "lpkt": (
        "lpkt",
        "LPKT",
        (16, 16, PROBLEMS, SKILLS, WIDTH, WIDTH, WIDTH),
        {"q_matrix": torch.eye(SKILLS + 1).repeat(2, 1)},
    ),
    "hawkes": ("hawkes", "HawkesKT", (SKILLS, PROBLEMS, WIDTH, 5), {}),
    "iekt": ("iekt", "IEKT", (*_BY_PROBLEM, 2), {}),
    "qdkt": ("qdkt", "QDKT", _BY_PROBLEM, {}),
    "saint++": ("saint_plus_plus", "SAINT", _SAINT, {}),
    "dkt_que": ("dkt_que", "DKTQue", _BY_PROBLEM, {"emb_type": "qid"}),
    "iekt_ce": ("iekt_ce", "IEKTCE", (*_BY_PROBLEM, 2), {}),
}


def build(name: str, seed: int = 0) -> torch.nn.Module:
    """Small and untrained."""
    file, kind, arguments, keywords = MODELS[name]
    torch.manual_seed(seed)
    with redirect_stdout(io.StringIO()):
        model = getattr(import_pykt(file), kind)(*arguments, **keywords)
    return model.double().apply(model.init_weights) if name == "hawkes" else model


def row_of(name: str, train_all: bool) -> list[str]:
    model = from_pykt(build(name))
    result = pktjax.audit(model)
    in_training = "" if result.leaks else verdict(pktjax.audit(model, train_mode=True, longest=32))
    figures = [""] * len(COURSES)
    if result.leaks or train_all or name == CONTROL:
        aucs = pktjax.audit(model, severity=True, skip=result.leaks.keys(), longest=32).severity
        figures = [f"**{x}**" if x.is_harmful else str(x) for x in aucs.values()]
    return [f"`{name}`", verdict(result), in_training, *figures]


def verdict(result: pktjax.auditing.Audit) -> str:
    if result.leaks:
        return "**leaks**: " + ", ".join(result.leaks)
    return "inconclusive" if result.is_inconclusive else "passes"


def main(
    models: Annotated[list[str] | None, Argument(help="By default, all.")] = None,
    train_all: Annotated[bool, Option(help="Give the severity of sound models too.")] = False,
) -> None:
    if not has_pykt():
        raise pktjax.InputError(ABSENT)
    if unknown := {*(models or ())} - MODELS.keys():
        raise pktjax.InputError(f"pyKT has no {min(unknown)!r}. It has {', '.join(MODELS)}.")
    torch.set_num_threads(1)
    print(f"pykt-toolkit {version('pykt-toolkit')}, torch {version('torch')}\n")
    courses = [course.capitalize() for course in COURSES]
    header = ["Model", "Verdict", "In train mode", *courses]
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for name in models or MODELS:
        print("|", " | ".join(row_of(name, train_all)), "|", flush=True)


if __name__ == "__main__":
    run_script(main, __doc__)
