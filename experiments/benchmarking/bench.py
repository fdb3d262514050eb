"""What the groups share: their inputs, and the timing of a whole process."""

import dataclasses
import os
import platform
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import joblib

import pktjax

Row = dict[str, str]

CPACK, ASSISTMENTS = "cpack/submissions.csv.gz", "assistments/skill_builder_rebuilt.csv.gz"
PKTJAX = (sys.executable, "-m", "pktjax")

# A child's peak memory starts from its parent's, so a small parent stands between.
_PEAK = """import resource, subprocess, sys
code = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)"""


class Timed(NamedTuple):
    seconds: float
    gigabytes: float  # the peak
    lines: list[str]


@dataclasses.dataclass(frozen=True)
class Bench:
    folder: Path  # for scratch files
    data: Path | None
    pybkt: Path | None
    only: str
    epochs: int
    precision: str

    def real(self, name: str) -> Path | None:
        return self.data / name if self.data and (self.data / name).exists() else None

    def course(self, students: int, assignments: int = 1) -> Path:
        """A simulated course, made once."""
        folder = self.folder / f"course-{students}-{assignments}"
        if not folder.exists():
            pktjax.simulate_course(folder, students=students, assignments=assignments, seed=7)
        return folder

    def scaffolds(self, students: int) -> Path:
        """A simulated log in ASSISTments' columns."""
        file = self.folder / f"scaffolds-{students}.csv"
        if not file.exists():
            pktjax.simulate_scaffolds(students=students, skills=40).to_csv(file, index=False)
        return file


def timed(*command: Any, cache: Path | None = None) -> Timed:
    """Runs a command with this folder of compiled programs, or with none."""
    settings = {"JAX_ENABLE_COMPILATION_CACHE": str(bool(cache)).lower()}
    settings |= {"JAX_COMPILATION_CACHE_DIR": str(cache)} if cache else {}
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-S", "-c", _PEAK, *map(str, command)],
        env=os.environ | settings,
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[1],
    )
    seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    *lines, peak = done.stdout.splitlines()
    return Timed(seconds, int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e9, lines)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 9.95 else f"{value:#.2g}"


def sides(title: str, ours: float, theirs: float, peer: str) -> Row:
    return {f"{title}: pktjax": figure(ours), f"{title}: {peer}": figure(theirs)}


def pair(title: str, ours: float, theirs: float, peer: str) -> Row:
    """A column for each side, and one for how many times faster pktjax is."""
    ratio = {f"{title.partition(',')[0]} ratio": f"{figure(theirs / ours)}x"}
    return sides(title, ours, theirs, peer) | ratio


def machine() -> str:
    versions = ", ".join(f"{name} {version(name)}" for name in ("jax", "flax"))
    cores = f"{joblib.cpu_count()} {platform.machine()} cores"
    return f"{cores}, Python {platform.python_version()}, {versions}"
