"""Finished trainings on disk, so that a sweep that was killed goes on where it was."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from pktjax.errors import InputError, refusing
from pktjax.progress import Progress
from pktjax.sweep.keys import KEY_PATTERN, differences, name_in
from pktjax.sweep.outcomes import DROPPED, Packed, is_whole
from pktjax.writing.drafts import DRAFT_PATTERN, drafting

FOLDER = "kept-trainings"  # in a command's --out
_SUFFIXES = (".json", ".safetensors")
_OURS = re.compile(rf"{KEY_PATTERN}\.((json|safetensors)({DRAFT_PATTERN})?|[0-9a-f]{{32}}\.draft)")


class Checkpoints:
    """A record and the weights of each training. With no folder, nothing is kept."""

    def __init__(self, folder: str | os.PathLike[str] | None, progress: Progress) -> None:
        self.folder = None if folder is None else Path(folder).expanduser()
        self._progress = progress
        self._unused: set[str] = set()
        if self.folder:
            with refusing(str(self.folder), "cannot keep trainings"):
                self.folder.mkdir(parents=True, exist_ok=True)
                self._unused = {x.stem for x in _files_in(self.folder) if x.suffix == ".json"}
        self._earlier: dict[str, list[str]] = {}
        for key in self._unused:
            self._earlier.setdefault(name_in(key), []).append(key)

    def load(self, keys: Sequence[str], label: str) -> dict[int, Packed]:
        """Those that are kept, by their place in `keys`. Says what is wrong with any others."""
        found, damaged = {}, 0
        changes: set[str] = set()
        for index, key in enumerate(keys):
            earlier = self._earlier.get(name_in(key), [])
            if key not in earlier:
                nearest = sorted((differences(key, x) for x in earlier), key=len)[:1]
                changes.update(*nearest)
            elif is_whole(packed := Packed(*map(_read, self._paths(key))), key):
                found[index] = packed
            else:
                damaged += 1
        self._unused.difference_update(keys)
        if found:
            self._progress.note(f"{label}: resumes {len(found)} of {len(keys)} trainings.")
        if damaged:
            self._progress.note(f"{label}: trains {damaged} again, whose kept files are damaged.")
        if changes:
            self._progress.note(
                f"{label}: trains anew, as the kept trainings had other "
                f"{' and other '.join(sorted(changes))}."
            )
        return found

    def save(self, key: str, packed: Packed) -> None:
        # The record goes last. A file that a power cut tears fails its checksum.
        for path, content in reversed([*zip(self._paths(key), packed, strict=False)]):
            _write(path, content)

    def drop_weights(self, key: str) -> None:
        """For a training of which only the scores are still needed."""
        for path in self._paths(key)[1:]:
            _write(path, DROPPED)

    def forget(self, key: str) -> None:
        """Makes the next sweep that asks for it train it again."""
        self._earlier.pop(name_in(key), None)

    def say_unused(self) -> None:
        if self._unused:
            self._progress.note(
                f"{self.folder}: {len(self._unused)} trainings were not used. They are of other "
                "data, models or settings."
            )

    def _paths(self, key: str) -> list[Path]:
        return [self.folder / f"{key}{suffix}" for suffix in _SUFFIXES] if self.folder else []


@contextmanager
def keeping(folder: Path) -> Iterator[Path]:
    """Holds `folder` against other commands, and clears it if the block ends without an error.

    A script may give each of its comparisons a subfolder.
    """
    new = [path for path in folder.parents if not path.exists()]
    lock_file = folder / "running.lock"
    lock = filelock.FileLock(lock_file, blocking=False)
    with refusing(str(folder), "cannot keep trainings"):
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
        for own in (*filter(_holds_trainings, folder.iterdir()), folder):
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


def _holds_trainings(path: Path) -> bool:
    return (
        path.is_dir()
        and not path.is_symlink()
        and all(_OURS.fullmatch(x.name) for x in path.iterdir())
    )


def _files_in(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if _OURS.fullmatch(path.name)]


def _write(path: Path, content: bytes) -> None:
    with refusing(str(path), "cannot be written"), drafting([path]) as drafts:
        drafts[path].write_bytes(content)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""
