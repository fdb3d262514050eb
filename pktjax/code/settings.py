"""Which paths are kept."""

from dataclasses import dataclass
from typing import Literal

from pktjax.errors import InputError


@dataclass(frozen=True)
class PathSettings:
    """Code-DKT's paper has these limits, with `unparsable="no-paths"` and `keep="first"`."""

    max_paths: int = 100  # per source
    max_nodes: int = 8  # on a path, counting both tokens
    max_width: int = 2  # how many siblings apart the two branches under the top node may be
    unparsable: Literal["recover", "no-paths"] = "recover"
    keep: Literal["spread", "first"] = "spread"  # over the whole source, or from its start

    def __post_init__(self) -> None:
        for name, least in (("max_paths", 1), ("max_nodes", 3), ("max_width", 1)):
            if (value := getattr(self, name)) < least:
                raise InputError(f"{name} must be at least {least}, not {value}")
        if self.unparsable not in ("recover", "no-paths"):
            raise InputError(f"unparsable must be 'recover' or 'no-paths', not {self.unparsable!r}")
        if self.keep not in ("spread", "first"):
            raise InputError(f"keep must be 'spread' or 'first', not {self.keep!r}")


DEFAULT_SETTINGS = PathSettings()
