"""Unpacks compressed files and zips in memory, within the limits."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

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
