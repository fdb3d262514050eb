"""Past a limit, input is refused before the memory is used. The tests lower the limits."""

import bz2
import gzip
import lzma
import struct
import tracemalloc
import zipfile
import zlib

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from pktjax.errors import InputError
from pktjax.reading import limits, read_log
from pktjax.reading.limits import MIB
from tests.reading.saving import archive, members, workbook

HEAD = "student,problem,correct,code\n"
FRAME = pd.DataFrame({"student": ["s"], "problem": "p", "correct": 1})
SHEET = "xl/worksheets/sheet1.xml"


def text(size):
    return f"{HEAD}s,p,1,{'x' * size}\n".encode()


def padded_workbook(size):
    parts = members(workbook(log=FRAME))
    return parts | {SHEET: parts[SHEET] + b" " * size}


PACKERS = {
    "log.csv.gz": lambda size: gzip.compress(text(size)),
    "log.csv.bz2": lambda size: bz2.compress(text(size)),
    "log.csv.xz": lambda size: lzma.compress(text(size), preset=0),
    "log.csv.zst": lambda size: pa.compress(text(size), "zstd", asbytes=True),
    "log.zip": lambda size: archive({"log.csv": text(size)}),
    "nested.zip": lambda size: archive({"log.csv.gz": gzip.compress(text(size), 1)}),
    "log.xlsx": lambda size: archive(padded_workbook(size)),
    "log.parquet": lambda size: FRAME.assign(code="x" * size).to_parquet(compression="zstd"),
}


@pytest.fixture
def cheap_refusal(refusal, monkeypatch):
    """`refusal`, with room for 1 MiB, which may take no more than a few."""
    monkeypatch.setattr(limits, "ANY_FILE_UNPACKS_TO", MIB)

    def cheap_refusal(content, name):
        tracemalloc.start()
        try:
            message = refusal(content, name=name)
            assert tracemalloc.get_traced_memory()[1] < 8 * MIB
        finally:
            tracemalloc.stop()
        return message

    return cheap_refusal


@pytest.mark.parametrize("name", PACKERS)
def test_a_file_that_unpacks_to_too_much(read, cheap_refusal, name):
    assert len(read(PACKERS[name](MIB // 2), name).attempts) == 1
    assert "unpacks to more than" in cheap_refusal(PACKERS[name](12 * MIB), name)


@pytest.mark.parametrize("name", ["log.csv.gz", "log.csv.zst", "log.zip"])
def test_a_larger_file_has_more_room_up_to_a_limit(read, refusal, monkeypatch, name):
    monkeypatch.setattr(limits, "ANY_FILE_UNPACKS_TO", 100)
    content = PACKERS[name](1000)
    assert read(content, name).attempts["code"].tolist() == ["x" * 1000]
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1000)
    assert "unpacks to more than" in refusal(content, name=name)


def understated(files, name, size):
    """A zip that gives the size and checksum of only the start of one member."""
    content = files[name]
    data = archive(files)
    data = data.replace(struct.pack("<I", len(content)), struct.pack("<I", size))
    return data.replace(*(struct.pack("<I", zlib.crc32(x)) for x in (content, content[:size])))


def test_no_more_is_unpacked_than_a_zip_states(cheap_refusal):
    content = understated({"log.csv": text(12 * MIB)}, "log.csv", len(HEAD))
    assert "no data rows" in cheap_refusal(content, "log.zip")
    content = understated(padded_workbook(12 * MIB), SHEET, 200)
    assert "not a readable workbook" in cheap_refusal(content, "log.xlsx")


def test_a_zip_method_that_cannot_be_bounded(refusal):
    assert "Deflate" in refusal(archive({"log.csv": text(1)}, zipfile.ZIP_BZIP2), name="log.zip")


def test_members(read, refusal, monkeypatch):
    monkeypatch.setattr(limits, "MEMBERS", 2)
    files = {"log.csv": text(1), "a": ""}
    assert len(read(archive(files), "log.zip").attempts) == 1
    assert "more than 2 files" in refusal(archive(files | {"b": ""}), name="log.zip")


def test_a_stray_cell_in_the_far_corner_of_a_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(tmp_path / "log.xlsx")
    with pytest.raises(InputError, match="limit"):
        read_log(tmp_path / "log.xlsx")


def test_columns(refusal):
    assert "16,384 columns" in refusal(HEAD.strip() + "," * limits.COLUMNS)


MAIN = "EventType,SubjectID,CodeStateID,Score\nSubmit,s,1,1\n"
STEM = "lab01/ex01/stu_001/sub_001/ex01-stu_001-sub_001"
SUBMISSIONS = {
    "log.csv, line 2, column 'code'": lambda code: {"log.csv": f"{HEAD}s,p,1,{code}"},
    "CodeStates/1": lambda code: {"MainTable.csv": MAIN, "CodeStates/1/a.c": code},
    "sub_001.c": lambda code: {f"{STEM}.md": "```diff\n+ ex01_0: Accepted\n```", f"{STEM}.c": code},
}


@pytest.mark.parametrize("place", SUBMISSIONS)
@pytest.mark.parametrize("as_zip", [False, True])
def test_a_submission(write, monkeypatch, place, as_zip):
    def saved(code):
        files = SUBMISSIONS[place](code)
        return write({"a.zip": archive(files)}) / "a.zip" if as_zip else write(files)

    monkeypatch.setattr(limits, "SUBMISSION_BYTES", 100)
    assert read_log(saved("é" * 50)).attempts["code"].tolist() == ["é" * 50]
    with pytest.raises(InputError, match=f"{place}: .*the limit for one submission"):
        read_log(saved("é" * 51))


def test_one_state_shared_by_many_attempts(write, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 150)
    folder = write({"MainTable.csv": MAIN, "CodeStates/1/a.c": "x" * 100})
    assert len(read_log(folder).attempts) == 1
    with pytest.raises(InputError, match="the attempts' code comes to more than"):
        read_log(write({"MainTable.csv": MAIN + "Submit,s,1,0\n"}))
