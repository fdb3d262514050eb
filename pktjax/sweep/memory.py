"""How much memory trainings and predictions can have, and what to do if it is too little."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import psutil

from pktjax.errors import InputError
from pktjax.features.batches import Capacity, Dataset

# By the controllers of a line in /proc/self/cgroup (none in version 2): the folder, the files of
# the limit and of the usage, and the prefix of the counts in memory.stat.
_CGROUPS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", ""),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
_SMALL_CARD = 4 * 10**9  # for a device that says nothing of its memory
_SHARE_OF_FREE_MEMORY = 0.8


def usual_memory(devices: Iterable[Any]) -> float:
    return _SHARE_OF_FREE_MEMORY * min(map(free_memory, devices))


def does_not_fit(
    work: str, needed: float, memory: float, data: Dataset, largest: Capacity, weights: float = 0
) -> InputError:
    """Names what takes the most of the `needed` bytes, and the options that shrink it."""
    longest, items = data.attempts.lengths.max(), data.attempts.sizes.items
    if weights > min(memory, needed / 2):
        advice = (
            f"The weights alone, for {items:,} problems or skills, take {weights / 1e9:.2g} GB. "
            "Give the model fewer of those, or a smaller hidden, width or embedding"
        )
    elif 4 * longest >= largest.attempts:
        advice = f"The longest history has {longest:,} attempts. Cap it, as with --context 200"
    else:
        advice = (
            f"A batch has up to {largest.attempts:,} attempts. Make it smaller, as with "
            "MODEL+batch_size=4"
        )
    return InputError(
        f"{work} needs {needed / 1e9:.2g} GB, but {memory / 1e9:.2g} GB are available. {advice}, "
        "or allow more with --memory."
    )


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
