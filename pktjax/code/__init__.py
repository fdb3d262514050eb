"""Source code to leaf-to-leaf paths of its syntax tree. The code is parsed, never run."""

from pktjax.code.extract import CodePaths, Path, describe_paths, extract_paths
from pktjax.code.languages import guess_language, language_name
from pktjax.code.parsing import MAX_SOURCE_BYTES, SourceError
from pktjax.code.paths import PathSettings

__all__ = [
    "MAX_SOURCE_BYTES",
    "CodePaths",
    "Path",
    "PathSettings",
    "SourceError",
    "describe_paths",
    "extract_paths",
    "guess_language",
    "language_name",
]
