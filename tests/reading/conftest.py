from pathlib import Path

import pytest

from pktjax.errors import InputError
from pktjax.reading import read_log


@pytest.fixture
def write(tmp_path):
    """Writes {path: text or bytes} under a fresh folder, and returns the folder."""

    def write(files, folder="data"):
        for name, content in files.items():
            path = tmp_path / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / folder

    return write


@pytest.fixture
def read(write):
    """Reads text as a log file, and checks that every row is accounted for."""

    def read(content, name="log.csv", **options):
        log = read_log(write({name: content}) / name, **options)
        assert log.rows_read == len(log.attempts) + sum(log.set_aside.values())
        return log

    return read


@pytest.fixture
def real_file(real_data):
    """Finds one of the real files. Few people have them all."""

    def real_file(name):
        if not (real_data / name).is_file():
            pytest.skip(f"PKTJAX_DATA does not hold {name}")
        return real_data / name

    return real_file


@pytest.fixture
def refusal(read):
    """The message with which text is refused."""

    def refusal(content, **options):
        with pytest.raises(InputError) as caught:
            read(content, **options)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return refusal


@pytest.fixture
def cases():
    """A folder of small invented files, each of a kind that users have."""
    return Path(__file__).parent / "cases"
