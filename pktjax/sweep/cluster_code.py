"""How a user's own code and data travel to a cluster's workers, and that none runs old code."""

import hashlib
import io
import site
import sys
import sysconfig
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import jax

from pktjax.errors import InputError, refusing

_imported: dict[str, str] = {}  # on a worker: the digest of each own module when it was first met


class Parcel:
    """A value that Dask moves as bytes, and that each worker unpacks once."""

    def __init__(self, content: bytes) -> None:
        self.content = content

    @classmethod
    def of(cls, value: Any, modules: list[ModuleType]) -> "Parcel":
        """What it uses of `modules` travels as code. cloudpickle's list of those is global."""
        with ExitStack() as undoing, io.BytesIO() as file:
            registered = cloudpickle.list_registry_pickle_by_value()
            for module in (x for x in modules if x.__name__ not in registered):
                cloudpickle.register_pickle_by_value(module)
                undoing.callback(cloudpickle.unregister_pickle_by_value, module)
            _Pickler(file).dump(value)
            return cls(file.getvalue())

    def __reduce__(self) -> tuple[Any, ...]:
        return Parcel, (self.content,)

    def __sizeof__(self) -> int:
        return len(self.content)

    @cached_property
    def value(self) -> Any:
        cause = "cannot load the model. Install there all that it imports"
        with refusing("A worker", cause, ImportError, AttributeError, TypeError):
            return cloudpickle.loads(self.content)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value) is jax.custom_vjp:  # whose own `__new__` would want the function
            return object.__new__, (jax.custom_vjp,), vars(value)
        return super().reducer_override(value)


def own_modules() -> list[ModuleType]:
    """Those not installed. They travel as code, so as a rule no worker needs a copy."""
    folders = *site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")
    return [
        module
        for name, module in sys.modules.copy().items()
        if type(module) is ModuleType
        and name == module.__name__
        and name.partition(".")[0] != "pktjax"
        and (file := vars(module).get("__file__") or "").endswith(".py")
        and not (file.startswith(folders) or "site-packages" in file or "dist-packages" in file)
    ]


def own_digests() -> dict[str, str]:
    """Of the files of `own_modules`, less the script, which travels whole."""
    digests = {}
    for module in (x for x in own_modules() if not x.__name__.startswith("__")):
        with suppress(OSError):
            digests[module.__name__] = hashlib.sha256(
                Path(module.__file__ or "").read_bytes()
            ).hexdigest()
    return digests


def refuse_old_code(clients: Mapping[str, str]) -> None:
    """A cached function, or an import inside a function, makes a worker import its own copy."""
    for name, on_disk in own_digests().items():
        if not _imported.setdefault(name, on_disk) == on_disk == clients.get(name, on_disk):
            raise InputError(
                f"A worker has imported another version of your module {name}. Give it the "
                "present one, and start the workers again."
            )
