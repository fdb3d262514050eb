"""Opens folders, zips and compressed files within the limits, and fingerprints what was read."""

import bz2
import gzip
import hashlib
import io
import lzma
import os
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any
from zipfile import ZipInfo

import pyarrow as pa

from pktjax.errors import InputError, refusing
from pktjax.reading import limits

COMPRESSIONS: dict[str, Callable[[io.BytesIO], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda file: pa.input_stream(file, compression="zstd"),
}
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)


def fingerprint(name: str, data: bytes) -> dict[str, Any]:
    return {"name": name, "bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}


def _is_clutter(name: str) -> bool:
    return name in ("__MACOSX", ".git", ".DS_Store") or name.startswith("._")


class Folder:
    """Files are named by their path from the root, with "/". A folder's name ends in "/"."""

    def __init__(self, root: Path, chosen: str | None = None) -> None:
        self.root = root
        self._chosen = chosen  # the file that the user named, which may be a link to anywhere
        self._real_root = root.resolve()
        self._tables: dict[str, dict[str, Any]] = {}
        self._members: dict[str, dict[str, Any]] = {}

    def path(self, name: str) -> str:
        """A file's name for messages."""
        return str(self.root / name)

    def children(self, folder: str) -> list[str]:
        return sorted(path.name for path in (self.root / folder).glob("*"))

    def under(self, folder: str = "") -> list[str]:
        """Every file below a folder, sorted. A link to a folder is listed, and not followed."""
        names, folders = [], [folder]
        while folders:
            parent = folders.pop()
            with refusing(self.path(parent), "cannot be listed"):
                for entry in os.scandir(self._inside(parent)):
                    if _is_clutter(entry.name):
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(f"{parent}{entry.name}/")
                    else:
                        names.append(parent + entry.name)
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

    def size(self, name: str) -> int:
        return self._file(name).stat().st_size

    def room(self, name: str) -> int:
        """The most bytes that a file may unpack to."""
        return limits.room_for(self.size(name))

    def read_table(self, name: str) -> bytes:
        data = self._read(name)
        self._tables[name] = fingerprint(self.path(name), data)
        return data

    def read_member(self, name: str) -> bytes:
        """Reads one of a tree's many files."""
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

    def _inside(self, name: str) -> Path:
        if name == self._chosen:
            return self.root / name
        real = Path(os.path.realpath(self.root / name))
        if not real.is_relative_to(self._real_root):
            raise InputError(
                f"{self.path(name)}: is a link that leads out of the data set. "
                "If you trust it, put a copy in its place."
            )
        return real

    def _file(self, name: str) -> Path:
        path = self._inside(name)
        if name != self._chosen and not os.path.isfile(path):  # noqa: PTH113 (it never raises)
            raise InputError(f"{self.path(name)}: is not a file, nor a link to one.")
        return path

    def _read(self, name: str) -> bytes:
        with refusing(self.path(name), "cannot be read"):
            return self._file(name).read_bytes()


class Zip(Folder):
    """Members are read in memory, so no name in the archive can reach the disk."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self.archive = open_zip(str(root), "zip file", root, limits.room_for(root.stat().st_size))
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

    def size(self, name: str) -> int:
        return self._member(name).file_size

    def room(self, name: str) -> int:
        return limits.room_for(min(self._member(name).compress_size, self.root.stat().st_size))

    def inputs(self) -> tuple[dict[str, Any], ...]:
        return (fingerprint(str(self.root), self.root.read_bytes()),)

    def _member(self, name: str) -> ZipInfo:
        if name not in self._stored:
            raise InputError(f"{self.path(name)}: is not a file.")
        return self._stored[name]

    def _read(self, name: str) -> bytes:
        return unzip(self.path(name), self.archive, self._member(name))


def decompress(name: str, data: bytes, compression: str, room: int) -> bytes:
    """No stated size is believed. A large file is measured, piece by piece, before it is held."""
    with refusing(name, f"is not a readable {compression} file", *_DAMAGE):
        with COMPRESSIONS[compression](io.BytesIO(data)) as stream:
            kept, size = io.BytesIO(), 0
            while piece := stream.read(limits.MIB):
                size += len(piece)
                limits.check_unpacked(name, size, room)
                if size <= limits.ANY_FILE_UNPACKS_TO:
                    kept.write(piece)
        if kept.tell() == size:
            return kept.getvalue()
        kept.close()
        with COMPRESSIONS[compression](io.BytesIO(data)) as stream:
            return stream.read(size)


def open_zip(name: str, kind: str, file: Path | io.BytesIO, room: int) -> zipfile.ZipFile:
    """Checks the sizes that the zip states. `unzip` holds each member to its own."""
    with refusing(name, f"is not a readable {kind}", *_DAMAGE):
        archive = zipfile.ZipFile(file)
    members = archive.infolist()
    try:
        limits.check_members(name, len(members))
        limits.check_unpacked(name, sum(member.file_size for member in members), room)
        names = Counter(member.filename for member in members if not member.is_dir())
        if twice := [member for member, count in names.items() if count > 1]:
            raise InputError(f"{name}: holds two files named {twice[0]!r}. Zip it afresh.")
    except InputError:
        archive.close()
        raise
    return archive


def unzip(name: str, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    # With any other method, zipfile unpacks without bound before it looks at the stated size.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(f"{name}: is not zipped by the usual method, Deflate. Unpack it yourself.")
    damaged = refusing(name, "cannot be unpacked", OverflowError, *_DAMAGE)
    with damaged, archive.open(member) as stream:
        return stream.read(member.file_size + 1)  # one more, so that the checksum is reached
