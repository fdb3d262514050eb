"""Source code to leaf-to-leaf paths of its syntax tree. The code is parsed, never run."""

from pktjax.code.describe import Path, describe_paths
from pktjax.code.extract import CodePaths, extract_paths
from pktjax.code.languages import MAX_SOURCE_BYTES, guess_language, language_name
from pktjax.code.settings import PathSettings

__all__ = [
    "MAX_SOURCE_BYTES",
    "CodePaths",
    "Path",
    "PathSettings",
    "describe_paths",
    "extract_paths",
    "guess_language",
    "language_name",
]
