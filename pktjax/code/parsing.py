"""Parses a source within a fixed amount of work, so that every machine gets the same tree.

tree-sitter's recovery from errors is quadratic: 2 KiB of `]!]!` take seconds. Only its log tells
of recoveries, and logging is slow. So a source is parsed without the log first, and that tree is
kept wherever the log could not have stopped the parse.
"""

import re
from functools import cache
from time import perf_counter
from typing import NamedTuple

import tree_sitter_c
import tree_sitter_cpp
import tree_sitter_java
import tree_sitter_python
from tree_sitter import Language, LogType, Node, Parser, Point

from pktjax.errors import InputError

GRAMMARS = {
    "java": tree_sitter_java,
    "python": tree_sitter_python,
    "c": tree_sitter_c,
    "cpp": tree_sitter_cpp,
}

# What is too large or too deep to be handed to the parser, found without parsing.
MAX_SOURCE_BYTES = 256 * 1024
MAX_BRACKETS = 1000  # open at once
MAX_INDENTS = 250  # tree-sitter's Python scanner overruns a buffer at some 380
# Where an expression breaks off, tree-sitter copies its stack once for each way to read it, in one
# step that nothing can interrupt: 3 GB for 32 KiB of `a<a<`.
MAX_OPERATORS = 2000

# The closing quote is optional, or a line of `\"` would take quadratic time.
STRING = rb""""(?:\\[\s\S]|[^"\\\n])*+"?|'(?:\\[\s\S]|[^'\\\n])*+'?"""
_MARKS = b"()[]{};,<>+*/&|^%~!?:=-#"
_C_MARKS, _PYTHON_MARKS = (
    re.compile(rb'%b|"""[\s\S]*?"""|%b|([%b])' % (skipped, STRING, re.escape(marks)))
    for skipped, marks in [
        (rb"//.*|/\*[\s\S]*?(?:\*/|\Z)", _MARKS),
        (rb"#.*|'''[\s\S]*?'''", _MARKS + b"\n"),
    ]
)
_INDENT = re.compile(rb"\n(?:[ \t\f]|\\\n)*+")

MAX_RECOVERIES = 500  # moves of the parser; an ordinary syntax error takes two or three
_FREE_STEPS = 1000  # of the parser, before recoveries are held against a source
_STEPS_PER_REPORT = 100  # tree-sitter's
_CHUNK = 1024
# Above this the log is always on: the last step over many errors cannot be interrupted.
_MOST_UNLOGGED_BYTES = 16 * 1024
# Seconds a step, past which the parse starts again with the log. No tree depends on this.
_PATIENCE = 3e-6
# The Python scanner reads the rest of a run of comments again for each of them.
_COMMENT_RUN = re.compile(rb"(?m)(?:^[ \t]*+#(?!.*(?:\"\"\"|''')).*\n(?:[ \t]*+\n)*+){16,}+")


class SourceError(InputError):
    """A source past the limits. From `extract_paths`, `index` is its first place in the input."""

    index = 0


class Parsed(NamedTuple):
    root: Node
    cut: bool  # the tree is that of the source's start alone

    @property
    def clean(self) -> bool:
        return not (self.cut or self.root.has_error)


@cache
def grammar(language: str) -> Language:
    return Language(GRAMMARS[language].language())


def source_bytes(source: str) -> bytes:
    """UTF-8 with every line ending as LF. Lone surrogates pass as invalid bytes."""
    return source.encode(errors="surrogatepass").replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def parse(text: bytes, language: str, recoveries: int = MAX_RECOVERIES) -> Parsed:
    """The syntax tree of `text`, or of as much as the parser had read when its work ran out."""
    given = text[: _check_source(text, language)]
    if language == "python":
        given = _COMMENT_RUN.sub(lambda run: b"\n".rjust(len(run[0])), given)
    meter = _Meter(given, recoveries, logged=len(given) > _MOST_UNLOGGED_BYTES)
    root = meter.parse(language)
    if not meter.logged and (root is None or (root.has_error and meter.steps > _FREE_STEPS)):
        meter = _Meter(given, recoveries, logged=True)
        root = meter.parse(language)
    if root is None:
        return Parsed(Parser(grammar(language)).parse(given[: meter.reached]).root_node, True)
    return Parsed(root, len(given) < len(text))


def _check_source(text: bytes, language: str) -> int:
    """Refuses a source past the limits. Returns how many of its bytes the parser may be given."""
    if len(text) > MAX_SOURCE_BYTES:
        raise SourceError(
            f"the code is {len(text):,} bytes long, and the limit is {MAX_SOURCE_BYTES:,}"
        )
    if len(text) <= MAX_BRACKETS:  # too short to pass any other limit
        return len(text)
    if language == "python" and len(set(_INDENT.findall(text))) > MAX_INDENTS:
        raise SourceError(f"the code has more than {MAX_INDENTS} levels of indentation")
    if len(text) - len(text.translate(None, _MARKS)) <= MAX_BRACKETS:
        return len(text)
    return _follow_nesting(text, language == "python")


def _follow_nesting(text: bytes, is_python: bool) -> int:
    """Where an expression passes MAX_OPERATORS, or the end. Comments and strings are skipped."""
    around: list[tuple[int, int]] = []  # the two counts below, at each open bracket
    operators = angles = 0  # of the unfinished expression; a comma does not finish a `<`
    for match in (_PYTHON_MARKS if is_python else _C_MARKS).finditer(text):
        if not (mark := match[1]):
            continue
        if mark in b"([{":
            around.append((operators, angles))
            angles = 0
        elif mark in b")]}" and around:
            operators, angles = around.pop()
        operators, angles = operators + (mark != b"\n"), angles + (mark == b"<")
        if mark in b";," or (mark == b"\n" and not around if is_python else mark in b"}#"):
            angles = angles if mark == b"," else 0
            operators = angles + (around[-1][0] + 1 if around else 0)
        if len(around) > MAX_BRACKETS:
            raise SourceError(f"the code has more than {MAX_BRACKETS:,} brackets open at once")
        if operators > MAX_OPERATORS:
            return match.start()
    return len(text)


class _Meter:
    """Counts the work of one parse, and stops it when that is more than any program needs."""

    def __init__(self, text: bytes, recoveries: int, *, logged: bool) -> None:
        self.text, self.logged = text, logged
        self.work_left = 100_000 + 6 * len(text)  # steps and bytes read; programs need 3 a byte
        self.recoveries_left = recoveries
        self.steps = self.reached = 0
        self.started = perf_counter()

    def parse(self, language: str) -> Node | None:
        # A parser may not be shared between threads, and a new one costs little.
        parser = Parser(grammar(language), logger=self._log if self.logged else None)
        try:
            tree = parser.parse(self._read, progress_callback=self._should_stop)
        except ValueError:  # how a stopped parse ends
            return None
        return tree.root_node if self.work_left >= 0 else None

    def _read(self, offset: int, _point: Point) -> bytes:
        chunk = self.text[offset : offset + _CHUNK] if self.work_left >= 0 else b""
        self.work_left -= len(chunk)
        return chunk

    def _log(self, _kind: LogType, message: str) -> None:
        if message.startswith(("resume", "recover")):
            self.recoveries_left -= 1

    def _should_stop(self, offset: int, _in_error: bool) -> bool:
        self.steps += _STEPS_PER_REPORT
        self.work_left -= _STEPS_PER_REPORT
        if self.work_left < 0 or (self.recoveries_left < 0 and self.steps > _FREE_STEPS):
            return True
        if self.recoveries_left >= 0:
            self.reached = offset
        return not self.logged and perf_counter() - self.started > _PATIENCE * (self.steps + 5000)
