"""Which language code is in: by the name that a log gives, or else by parsing a sample."""

import re
from collections.abc import Sequence

from pktjax.code.parsing import GRAMMARS, SourceError, parse, source_bytes
from pktjax.errors import InputError

_SPELLINGS = {
    **{name: name for name in GRAMMARS},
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


def guess_language(sources: Sequence[str]) -> str:
    """The language whose grammar parses most of an evenly spaced sample of `sources`."""
    whole = [s for s in dict.fromkeys(sources) if s.strip()]
    sample = [source_bytes(source) for source in whole[:: len(whole) // _SAMPLE_SIZE + 1]]
    parsed = {language: sum(_parses(text, language) for text in sample) for language in GRAMMARS}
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


def _parses(text: bytes, language: str) -> bool:
    try:
        return parse(text, language, recoveries=0).clean
    except SourceError:
        return False  # `extract_paths` refuses it, and can say which it is
