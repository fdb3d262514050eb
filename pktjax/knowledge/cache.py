"""Keeps replies and vectors between runs. SQLite makes it safe to kill a run, or to start two."""

import hashlib
import json
import os
import sqlite3
import time
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any

import platformdirs

from pktjax.errors import refusing
from pktjax.progress import Progress

_SECONDS_TO_WAIT = 120  # for another run's write
_SECONDS_BETWEEN_LINES = 10


def key_of(*parts: Any) -> str:
    """A key for everything that a result depends on."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class Cache:
    """Replies can quote students' code, so only its owner may read the file."""

    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        folder = Path(folder or platformdirs.user_cache_path("pktjax") / "knowledge").expanduser()
        self._path = folder / "cache.sqlite"
        with self._refusing():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.touch(mode=0o600)
            self._database = sqlite3.connect(self._path, timeout=_SECONDS_TO_WAIT)
            self._database.execute("CREATE TABLE IF NOT EXISTS kept (key TEXT PRIMARY KEY, value)")

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        query = "SELECT key, value FROM kept WHERE key IN (SELECT value FROM json_each(?))"
        with self._refusing():
            return dict(self._database.execute(query, [json.dumps([*keys])]))

    def put(self, values: Mapping[str, bytes]) -> None:
        with self._refusing(), self._database:
            self._database.executemany("INSERT OR IGNORE INTO kept VALUES (?, ?)", values.items())

    def results(
        self,
        inputs: Sequence[str],
        depends_on: tuple[Any, ...],
        compute: Callable[[list[str]], Generator[dict[int, bytes]]],
        progress: Progress,
        label: str,
        is_kept: Callable[[bytes], bool] = lambda result: True,
    ) -> list[bytes]:
        """Each input's result. `compute` yields those that are new, by position, as they come."""
        keys = [key_of(*depends_on, text) for text in inputs]
        known = self.get(keys)
        missing = {key: text for key, text in zip(keys, inputs, strict=True) if key not in known}
        progress.note(f"{label}: {len(known):,} in the cache, {len(missing):,} to do.")
        asked, done = list(missing), 0
        start = last_line = time.monotonic()
        with closing(compute(list(missing.values()))) as batches:
            for batch in batches:
                new = {asked[number]: result for number, result in batch.items()}
                self.put({key: result for key, result in new.items() if is_kept(result)})
                known |= new
                done, now = done + len(new), time.monotonic()
                if new and now - last_line > _SECONDS_BETWEEN_LINES:
                    last_line, left = now, (now - start) / 60 * (len(asked) / done - 1)
                    progress.note(
                        f"{label}: {done:,} of {len(asked):,}, about {left:,.0f} min left."
                    )
        return [known[key] for key in keys]

    def close(self) -> None:
        self._database.close()

    def _refusing(self) -> AbstractContextManager[None]:
        cause = "cannot serve as the cache; delete it, or name another folder with --cache"
        return refusing(str(self._path), cause, sqlite3.Error)
