"""The languages that can be parsed: their names, their parsers, and telling them apart."""

import re
from collections.abc import Sequence
from functools import cache

import tree_sitter_c
import tree_sitter_cpp
import tree_sitter_java
import tree_sitter_python
from tree_sitter import Language, Node, Parser

from pktjax.errors import InputError

# The first paths come from the start of a source, so little is lost. Think before raising this:
# tree-sitter's recovery from errors is quadratic in time and memory (3 GB for 32 KiB of `a<a<`),
# and its Python scanner overruns a buffer at some 380 levels of indentation, which fit in 12 KiB.
# A limit on size, unlike a timeout, gives the same paths on every machine.
MAX_SOURCE_BYTES = 8192

_GRAMMARS = {
    "java": tree_sitter_java,
    "python": tree_sitter_python,
    "c": tree_sitter_c,
    "cpp": tree_sitter_cpp,
}
_SPELLINGS = {
    **{name: name for name in _GRAMMARS},
    **dict.fromkeys(["javac", "jdk", "openjdk"], "java"),
    **dict.fromkeys(["py", "cpython", "pypy"], "python"),
    **dict.fromkeys(["gcc", "ansi c", "gnu c"], "c"),
    **dict.fromkeys(["c++", "cxx", "cc", "cplusplus", "g++", "gnu c++"], "cpp"),
}
_SAMPLE_SIZE = 60


def language_name(spelling: str) -> str:
    """Returns "java", "python", "c" or "cpp" for a spelling such as "Java 8" or "C++17"."""
    without_version = re.sub(r"[\s_-]*v?\d.*", "", str(spelling).lower()).strip(" .")
    if without_version not in _SPELLINGS:
        raise InputError(
            f"cannot parse code in the language {spelling!r}: choose java, python, c or cpp"
        )
    return _SPELLINGS[without_version]


@cache
def grammar(language: str) -> Language:
    return Language(_GRAMMARS[language].language())


def source_bytes(source: str) -> bytes:
    """UTF-8 with every line ending as LF. Lone surrogates pass as invalid bytes."""
    return source.encode(errors="surrogatepass").replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def parse(text: bytes, language: str) -> Node:
    """The root of the syntax tree of the first MAX_SOURCE_BYTES of `text`."""
    # A parser may not be shared between threads, and a new one costs little.
    return Parser(grammar(language)).parse(text[:MAX_SOURCE_BYTES]).root_node


def guess_language(sources: Sequence[str]) -> str:
    """The language whose grammar parses most of an evenly spaced sample of `sources`."""
    whole = [s for s in dict.fromkeys(sources) if s.strip() and len(s) <= MAX_SOURCE_BYTES]
    sample = [source_bytes(source) for source in whole[:: len(whole) // _SAMPLE_SIZE + 1]]
    parsed = {
        language: sum(not parse(text, language).has_error for text in sample)
        for language in _GRAMMARS
    }
    # The C++ grammar reads nearly all C, so it counts only where it reads clearly more.
    parsed.pop("cpp" if parsed["cpp"] <= 1.1 * parsed["c"] else "c")
    best, second, *_ = sorted(parsed, key=parsed.__getitem__, reverse=True)
    if parsed[best] <= max(1.1 * parsed[second], len(sample) / 4):
        counts = ", ".join(f"{count} as {language}" for language, count in parsed.items())
        raise InputError(
            f"cannot tell the language of the code (of {len(sample)} sampled sources, these "
            f"parse: {counts}); name it with --language"
        )
    return best
