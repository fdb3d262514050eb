"""The paths of a table's code, and what a run should say about how it parsed."""

import pandas as pd

from pktjax.code import CodePaths, PathSettings, SourceError, extract_paths, guess_language
from pktjax.errors import InputError
from pktjax.reading import Log


def read_code(
    log: Log, table: pd.DataFrame, language: str | None, settings: PathSettings, notes: list[str]
) -> tuple[CodePaths, str]:
    """Also returns the language of rows that name none: `language`, or else the log's usual."""
    sources = table["code"].tolist()
    stated = table["language"] if "language" in table else pd.Series("", table.index)
    language = language or _usual_language(log, stated, sources, notes)
    languages = stated.mask(stated == "", language).tolist()
    try:
        code = extract_paths(sources, languages, settings)
    except SourceError as error:
        row = table["row"].iloc[error.index]
        raise InputError(
            f"{log.name}: row {row} (counted from 0): {error}. Empty that cell or drop the row."
        ) from error
    broken, bare = (~code.parsed[code.source]).sum(), (code.paths[code.source, 0] < 0).sum()
    if broken or bare:
        notes.append(
            f"Of {len(sources):,} submissions, {broken:,} have a syntax error and {bare:,} "
            "give no paths." + " Check --language." * bool(2 * broken > len(sources))
        )
    full = (code.paths[code.source, -1] >= 0).sum()
    if settings.keep == "first" and 2 * full > len(sources):
        notes.append(
            f"{full / len(sources):.0%} of the submissions reach the cap of {settings.max_paths} "
            "paths, so the model reads only their start (see --keep-paths)."
        )
    if cut := int(code.cut[code.source].sum()):
        notes.append(
            f"The parser gave up on {cut:,} submissions that do not look like programs; only "
            "their start is read."
        )
    return code, language


def _usual_language(log: Log, stated: pd.Series, sources: list[str], notes: list[str]) -> str:
    if (stated != "").any():
        return str(stated[stated != ""].mode()[0])
    try:
        language = guess_language(sources)
    except InputError as error:
        raise InputError(f"{log.name}: {error}") from error
    notes.append(f"The log names no language; its code is read as {language} (see --language).")
    return language
