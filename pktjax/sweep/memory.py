"""How much memory trainings can still have."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import psutil

# By the controllers of a line in /proc/self/cgroup (none in version 2): the folder, the files of
# the limit and of the usage, and the prefix of the counts in memory.stat.
_CGROUPS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", ""),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
_SMALL_CARD = 4 * 10**9  # for a device that says nothing of its memory


def free_memory(device: Any) -> int:
    if device.platform == "cpu":
        return min([psutil.virtual_memory().available, *room_in_cgroups()])
    stats = device.memory_stats() or {}  # only JAX's default allocator keeps them
    limit = stats.get("bytes_limit") or getattr(device, "device_memory_bytes_limit", _SMALL_CARD)
    return limit - stats.get("bytes_in_use", 0)


def room_in_cgroups(root: Path = Path("/")) -> Iterator[int]:
    """Bytes left under each limit that a container or Slurm has set on this process."""
    own = root / "proc/self/cgroup"
    for line in own.read_text().splitlines() if own.exists() else ():
        _, controllers, group = line.split(":", 2)
        for kind in _CGROUPS.keys() & controllers.split(","):
            mount, limit, usage, prefix = _CGROUPS[kind]
            path = PurePosixPath(group.lstrip("/"))
            for folder in (root / mount / x for x in (path, *path.parents)):
                with suppress(OSError, ValueError, KeyError):  # not visible here, or "max"
                    most, used = (int((folder / x).read_text()) for x in (limit, usage))
                    counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    # Cached files count as used, but give way.
                    cached = sum(int(counts[f"{prefix}{x}_file"]) for x in ("active", "inactive"))
                    yield max(0, most - used + cached)
