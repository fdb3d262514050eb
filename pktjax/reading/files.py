"""A folder and a zip behind one interface, with a fingerprint of what was read."""

import hashlib
import lzma
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

from pktjax.errors import InputError, refusing


def fingerprint(name: str, data: bytes) -> dict[str, Any]:
    return {"name": name, "bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}


def _is_clutter(name: str) -> bool:
    return name in ("__MACOSX", ".git", ".DS_Store") or name.startswith("._")


class Folder:
    """Files are named by their path from the root, with "/". A folder's name ends in "/"."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._real_root = root.resolve()
        self._tables: dict[str, dict[str, Any]] = {}
        self._members: dict[str, dict[str, Any]] = {}

    def path(self, name: str) -> str:
        """A file's name for messages."""
        return str(self.root / name)

    def children(self, folder: str) -> list[str]:
        return sorted(path.name for path in (self.root / folder).glob("*"))

    def under(self, folder: str = "") -> list[str]:
        """Every file below a folder, sorted. Links to other folders are not followed."""
        names = []
        for parent, folders, files in os.walk(self.root / folder):
            folders[:] = [name for name in folders if not _is_clutter(name)]
            prefix = f"{Path(parent).relative_to(self.root).as_posix()}/".removeprefix("./")
            names += [prefix + name for name in files if not _is_clutter(name)]
        return sorted(names)

    def find(self, path: str) -> str | None:
        """The stored spelling of a path, whatever its letter case."""
        found = ""
        for part in path.split("/"):
            matches = [name for name in self.children(found) if name.lower() == part.lower()]
            if not matches:
                return None
            found += f"{part if part in matches else matches[0]}/"
        return found.removesuffix("/")

    def read_table(self, name: str) -> bytes:
        data = self._read(name)
        self._tables[name] = fingerprint(self.path(name), data)
        return data

    def read_member(self, name: str) -> bytes:
        """Reads one of a tree's many files. Students may have supplied it, links included."""
        real = Path(os.path.realpath(self.root / name))
        if not (real.is_relative_to(self._real_root) and real.is_file()):
            raise InputError(f"{self.path(name)}: is a link that leads to no file of the data set.")
        data = self._read(name)
        self._members[name] = fingerprint(name, data)
        return data

    def inputs(self) -> tuple[dict[str, Any], ...]:
        """An entry per table, and one for all other files: the hash of their `sha256sum` lines."""
        members = [self._members[name] for name in sorted(self._members)]
        listing = "".join(f"{member['sha256']}  {member['name']}\n" for member in members)
        combined = fingerprint(f"{self.root} ({len(members)} files)", os.fsencode(listing))
        combined["bytes"] = sum(member["bytes"] for member in members)
        return (*self._tables.values(), *([combined] if members else []))

    def _read(self, name: str) -> bytes:
        with refusing(self.path(name), "cannot be read"):
            return (self.root / name).read_bytes()


class Zip(Folder):
    """Members are read in memory, so no name in the archive can reach the disk."""

    _DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        with refusing(str(root), "is not a readable zip file", *self._DAMAGE):
            self.archive = zipfile.ZipFile(root)
        # Some Windows tools write backslashes.
        stored = {info.filename.replace("\\", "/"): info for info in self.archive.infolist()}
        self._stored = {
            name.removeprefix("./"): info
            for name, info in sorted(stored.items())
            if not name.endswith("/") and not any(map(_is_clutter, name.split("/")))
        }

    def children(self, folder: str) -> list[str]:
        return sorted({name.removeprefix(folder).split("/")[0] for name in self.under(folder)})

    def under(self, folder: str = "") -> list[str]:
        return [name for name in self._stored if name.startswith(folder)]

    def read_member(self, name: str) -> bytes:
        return self._read(name)

    def inputs(self) -> tuple[dict[str, Any], ...]:
        return (fingerprint(str(self.root), self.root.read_bytes()),)

    def _read(self, name: str) -> bytes:
        with refusing(self.path(name), "cannot be unpacked", KeyError, *self._DAMAGE):
            return self.archive.read(self._stored[name])
