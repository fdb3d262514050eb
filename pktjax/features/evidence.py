"""How each attempt went, beyond right or wrong. Each row comes from that attempt alone."""

import re
from collections.abc import Mapping, Sequence
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd

from pktjax.features.attempts import Evidence
from pktjax.reading.numbers import is_true

COLUMNS = ("score", "tests", "compile_error", "code", "time")
PASSES = ("accepted", "success", "pass", "passed", "ok", "correct", "ac", "true", "1")
LINE_BUCKETS = 64

_LAYOUT = re.compile(r"presentation|format|^pe$")
_CRASH = re.compile(r"limit|timeout|signal|exit|runtime|exception|crash|^(tle|mle|ole|re|rte)$")
_UNBUILT = re.compile(r"compil|syntax|^ce$")


def verdicts_in(tests: str) -> list[str]:
    return [verdict for x in tests.lower().split(";") if (verdict := x.strip())]


def evidence_of(attempts: Mapping[Any, Any], columns: Sequence[str]) -> Evidence:
    """From arrays of `correct` and of each of `columns`. What is left out reads as neutral."""
    correct = np.asarray(attempts["correct"], np.float32)
    size, given = len(correct), {name: attempts[name] for name in columns}

    def each(name: str, describe: Any) -> np.ndarray:
        """[N, ...] Describes each distinct text of a column once."""
        if name not in given:
            return np.repeat([describe("")], size, axis=0)
        place, texts = pd.factorize(given[name], use_na_sentinel=False)
        return np.array([describe(str(text)) for text in texts])[place]

    passed, layout, crashed, unbuilt, tests = each("tests", _shares).T.astype(np.float32)
    score = np.where((tests > 0) & (correct == 0), passed, correct)
    if "score" in given:
        stated = np.asarray(given["score"], np.float32)
        score = np.where(np.isnan(stated), score, stated)
    if "compile_error" in given:
        broken = each("compile_error", is_true)
    else:
        broken = ((tests == 0) | (unbuilt > 0)) & (correct == 0) & ("tests" in given)
    seconds = np.zeros(size, np.int64)
    if "time" in given:
        seconds = pd.DatetimeIndex(given["time"]).as_unit("s").asi8
    return Evidence(
        score=score,
        compile_error=broken,
        layout_errors=layout,
        crashes=crashed,
        verdicts=each("tests", _identity),
        lines=each("code", _line_counts),
        seconds=seconds.astype(np.int32),
    )


def _shares(tests: str) -> list[float]:
    verdicts = verdicts_in(tests)
    kinds = PASSES.__contains__, _LAYOUT.search, _CRASH.search, _UNBUILT.search
    counts = [sum(bool(is_kind(x)) for x in verdicts) for is_kind in kinds]
    return [*(count / max(len(verdicts), 1) for count in counts), len(verdicts)]


def _identity(tests: str) -> np.uint32:
    return np.uint32(_hash(";".join(verdicts_in(tests))))


def _line_counts(code: str) -> np.ndarray:
    buckets = [_hash(line) % LINE_BUCKETS for x in code.splitlines() if (line := x.strip())]
    return np.bincount(buckets, minlength=LINE_BUCKETS).clip(max=255).astype(np.uint8)


def _hash(text: str) -> int:
    return crc32(text.encode(errors="surrogatepass"))
