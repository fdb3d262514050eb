"""Names programming languages the same way, however a log spells them."""

import re

EXTENSIONS = {
    ".java": "java",
    ".py": "python",
    ".c": "c",
    **dict.fromkeys([".cpp", ".cc", ".cxx", ".hpp"], "cpp"),
    ".h": "",  # source code, but of C or of C++
}
_MENTION = re.compile(r"(?<![\w-])(java|python|c\+\+|cpp|c)(?![a-z#+_-])")


def mentioned_language(text: str) -> str:
    """The one language that text like "Java 8; CodeWorkout" names, or else ""."""
    names = {name.replace("c++", "cpp") for name in _MENTION.findall(text.lower())}
    return names.pop() if len(names) == 1 else ""
