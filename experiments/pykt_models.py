"""pyKT's own code, as an oracle and a baseline.

`pip install --no-deps pykt-toolkit==0.0.38` is enough, since its start-up, which wants wandb, is
never run.
"""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

ABSENT = "pyKT is not installed: pip install --no-deps pykt-toolkit==0.0.38"


def has_pykt(model: str = "dkt") -> bool:
    spec = importlib.util.find_spec("pykt")
    return bool(spec) and Path(spec.submodule_search_locations[0], f"models/{model}.py").exists()


def import_pykt(name: str) -> ModuleType:
    """One file of `pykt/models`, such as "akt" or "evaluate_model"."""
    if "pykt" not in sys.modules:
        root = Path(importlib.util.find_spec("pykt").submodule_search_locations[0])
        for folder in ("", "models", "datasets"):
            spec = ModuleSpec(f"pykt.{folder}".rstrip("."), None, is_package=True)
            spec.submodule_search_locations = [str(root / folder)]
            sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"pykt.models.{name}")
