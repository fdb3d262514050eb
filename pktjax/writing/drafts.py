"""Files that appear whole or not at all: each is written as a draft, and then renamed."""

import os
import re
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pktjax.errors import refusing

# Not hidden, since one that a kill leaves behind can hold students' ids.
DRAFT_PATTERN = r"\.[0-9a-f]{8}\.pktjax-draft"
_SECONDS_TO_ABANDON = 3600


@contextmanager
def drafting(paths: Iterable[Path]) -> Iterator[dict[Path, Path]]:
    """Names a draft for each path. If the block ends well, they take their places in order."""
    drafts = {x: Path(f"{_target(x)}.{secrets.token_hex(4)}.pktjax-draft") for x in paths}
    try:
        yield drafts
        for path, draft in drafts.items():
            with refusing(str(path), "cannot be written"):
                draft.replace(_target(path))
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


def drafts_of(path: Path) -> list[Path]:
    target = _target(path)
    return _drafts_in(target.parent, re.escape(target.name))


def remove_abandoned_drafts(paths: Iterable[Path]) -> None:
    """Those of `paths`, and any beside them that is too old to be another running command's."""
    targets = [*map(_target, paths)]
    for folder in {target.parent for target in targets}:
        for draft in _drafts_in(folder, ".+"):
            with suppress(OSError):
                is_old = time.time() - draft.stat().st_mtime > _SECONDS_TO_ABANDON
                if is_old or draft.with_suffix("").with_suffix("") in targets:
                    draft.unlink()


def _drafts_in(folder: Path, name_pattern: str) -> list[Path]:
    found = folder.glob("*.pktjax-draft")
    return [x for x in found if re.fullmatch(name_pattern + DRAFT_PATTERN, x.name)]


def _target(path: Path) -> Path:
    return Path(os.path.realpath(path))
