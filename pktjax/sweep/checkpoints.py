"""Finished trainings on disk, so that a sweep that was killed goes on where it was."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import filelock
import jax
import numpy as np

from pktjax.errors import InputError, refusing
from pktjax.models.contract import Params
from pktjax.progress import Progress
from pktjax.sweep.trials import Outcome, Trial
from pktjax.writing.drafts import DRAFT_PATTERN, drafting

FOLDER = "checkpoints"  # in a command's --out
_OURS = re.compile(rf"[0-9a-f]{{16}}-[0-9a-f]{{16}}\.npz({DRAFT_PATTERN})?")
_SCORES = ("best_epoch", "best_score", "diverged")
_CURVES = ("loss", "validation_auc")
_DAMAGE = (OSError, EOFError, KeyError, ValueError, BadZipFile)  # a zip has checksums


class Checkpoints:
    """A file for each finished training, named by its key. With no folder, there are none."""

    def __init__(self, folder: str | os.PathLike[str] | None, progress: Progress) -> None:
        self.folder = None if folder is None else Path(folder).expanduser()
        self._progress = progress
        self._earlier: set[str] = set()
        if self.folder:
            with refusing(str(self.folder), "cannot hold checkpoints"):
                self.folder.mkdir(parents=True, exist_ok=True)
                self._earlier = {x.stem for x in _files_in(self.folder) if x.suffix == ".npz"}
        self._names = {key.partition("-")[0] for key in self._earlier}
        self._unused = set(self._earlier)

    def load(
        self,
        keys: Sequence[str],
        trials: Sequence[Trial],
        shapes_of: Callable[[int], Params],
        label: str,
    ) -> Iterator[tuple[int, Outcome]]:
        """Those that are there, with their places. The model gives the weights' shapes."""
        self._unused.difference_update(keys)
        found = damaged = outdated = 0
        for index, key in enumerate(keys):
            if key not in self._earlier:
                outdated += key.partition("-")[0] in self._names
            elif (arrays := self._read(key)) is None:
                damaged += 1
            else:
                found += 1
                weights = arrays.get("weights")
                params = None if weights is None else _split(weights, shapes_of(index))
                figures: Any = *(arrays[x].item() for x in _SCORES), *(arrays[x] for x in _CURVES)
                yield index, Outcome(trials[index], params, *figures)._replace(key=key)
        notes = {
            f"resumes {found} of {len(keys)} trainings": found,
            f"trains {damaged} again, whose checkpoints are damaged": damaged,
            f"trains {outdated} anew, whose checkpoints had other data, code or settings": outdated,
        }
        for note in filter(notes.get, notes):
            self._progress.note(f"{label}: {note}.")

    def save(self, outcome: Outcome) -> None:
        if self.folder:
            # As plain bytes, since NumPy's files do not know all of JAX's dtypes.
            leaves = (np.ravel(x).view(np.uint8) for x in jax.tree.leaves(outcome.params))
            arrays = {name: getattr(outcome, name) for name in (*_SCORES, *_CURVES)}
            self._write(outcome.key, arrays | {"weights": np.hstack([np.empty(0, "u1"), *leaves])})

    def drop_weights(self, key: str) -> None:
        """For a training of which only the scores are still needed."""
        if key and (arrays := self._read(key)):
            self._write(key, {name: arrays[name] for name in (*_SCORES, *_CURVES)})

    def forget(self, key: str) -> None:
        """Makes the next sweep that asks for it train it again."""
        self._earlier.discard(key)
        self._names.discard(key.partition("-")[0])

    def say_unused(self) -> None:
        if self._unused:
            self._progress.note(
                f"{self.folder}: {len(self._unused)} checkpoints were not used. They are of other "
                "data, models or settings."
            )

    def _read(self, key: str) -> dict[str, np.ndarray] | None:
        with suppress(*_DAMAGE), Path(self.folder or "", f"{key}.npz").open("rb") as file:
            arrays = dict(np.load(file))
            return arrays if arrays.keys() >= {*_SCORES, *_CURVES} else None
        return None

    def _write(self, key: str, arrays: Mapping[str, Any]) -> None:
        path = Path(self.folder or "", f"{key}.npz")
        with (
            refusing(str(path), "cannot be written"),
            drafting([path]) as drafts,
            drafts[path].open("wb") as file,
        ):
            np.savez(file, **arrays)


def _split(weights: np.ndarray, shapes: Params) -> Params:
    leaves, nesting = jax.tree.flatten(shapes)
    parts = np.split(weights, np.cumsum([x.size * x.dtype.itemsize for x in leaves]))
    pairs = zip(parts[: len(leaves)], leaves, strict=True)
    return jax.tree.unflatten(nesting, (y.copy().view(x.dtype).reshape(x.shape) for y, x in pairs))


@contextmanager
def keeping(folder: Path) -> Iterator[Path]:
    """Holds `folder` against other commands, and clears it if the block ends without an error.

    A script may give each of its comparisons a subfolder.
    """
    new = [path for path in folder.parents if not path.exists()]
    lock_file = folder / "running.lock"
    lock = filelock.FileLock(lock_file, blocking=False)
    with refusing(str(folder), "cannot hold checkpoints"):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise InputError(
                f"{folder.parent}: another command is running into this folder. Wait for it, or "
                "choose another --out."
            ) from None
    try:
        yield folder
        for own in (*filter(_holds_checkpoints, folder.iterdir()), folder):
            for path in _files_in(own):
                path.unlink()
            with suppress(OSError):
                own.rmdir()
    finally:
        with suppress(OSError):  # Windows cannot remove an open file
            lock_file.unlink()
        lock.release()
        with suppress(OSError):  # what is not empty stays
            for path in (folder, *new):
                path.rmdir()


def _holds_checkpoints(path: Path) -> bool:
    return (
        path.is_dir()
        and not path.is_symlink()
        and all(_OURS.fullmatch(x.name) for x in path.iterdir())
    )


def _files_in(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if _OURS.fullmatch(path.name)]
