"""Syntax trees without comments and punctuation, laid end to end in flat lists."""

import re
from dataclasses import dataclass, field
from functools import cache

from tree_sitter import Node

from pktjax.code.parsing import STRING, grammar, parse, source_bytes

_NOT_CODE = {"comment", "line_comment", "block_comment", "line_continuation"}
_PUNCTUATION = {*"()[]{},;:.?\"'\\\n", "[[", "]]", "::", '"""'}
# The type of the parent already says these: `if` occurs in an if_statement. Other keywords, such
# as `int`, `static` and `and`, tell two nodes of one type apart, and are kept as operators are.
_IMPLIED_KEYWORDS = {
    *("if", "elif", "else", "switch", "match", "case", "for", "while", "do", "break", "continue"),
    *("return", "goto", "try", "catch", "except", "finally", "throw", "raise", "assert", "pass"),
    *("def", "lambda", "class", "new", "with", "import", "#include", "#define", "#endif"),
}
# One token each, though the grammars split them into quotes, fragments and escapes.
_LITERALS = {"string_literal", "raw_string_literal", "char_literal", "string"}
# The C grammars leave a macro's body as raw text, with its layout and comments.
_MACRO_LAYOUT = re.compile(rb"(%b)|//.*|\\\n|\s" % STRING)

_DROPPED, _COLON, _OPERATOR, _LITERAL, _MACRO_BODY, _NAMED = range(6)


@cache
def _roles(language: str) -> dict[int, tuple[int, bytes]]:
    """For each of the grammar's kind ids, what becomes of such a node, and its label."""
    kinds = grammar(language)
    roles = {0xFFFF: (_NAMED, b"ERROR")}
    for kind in range(kinds.node_kind_count):
        name = kinds.node_kind_for_id(kind) or ""
        if not kinds.node_kind_is_named(kind):
            role = _DROPPED if name in _PUNCTUATION or name in _IMPLIED_KEYWORDS else _OPERATOR
        elif name in _NOT_CODE:
            role = _DROPPED
        else:
            role = _LITERAL if name in _LITERALS else _NAMED
        roles[kind] = ({"preproc_arg": _MACRO_BODY, ":": _COLON}.get(name, role), name.encode())
    return roles


@dataclass
class SyntaxForest:
    """Nodes in pre-order. Inner nodes are labelled with their type, and leaves with a token.

    A name or a literal is a leaf under a node of its type (identifier, then `count`), as in
    Code-DKT's trees. A node with nothing left in it, such as `break;`, is a leaf itself.
    """

    unparsable: str  # as in `PathSettings`
    labels: list[bytes] = field(default_factory=list)  # per node
    parents: list[int] = field(default_factory=list)  # per node, -1 for a root
    spans: list[tuple[int, int]] | None = None  # per node, its bytes; filled only if a list
    roots: list[int] = field(default_factory=list)  # per source, its first node
    parsed: list[bool] = field(default_factory=list)  # per source
    cut: list[bool] = field(default_factory=list)  # per source

    def add(self, source: str, language: str) -> None:
        text = source_bytes(source)
        tree = parse(text, language)
        self.roots.append(len(self.labels))
        self.parsed.append(tree.clean)
        self.cut.append(tree.cut)
        if tree.clean or self.unparsable == "recover":
            self._walk(tree.root, text, _roles(language))

    def _walk(self, root: Node, text: bytes, roles: dict[int, tuple[int, bytes]]) -> None:
        labels, parents, spans = self.labels, self.parents, self.spans
        cursor, broken = root.walk(), root.has_error
        parent = -1
        while True:
            node: Node = cursor.node  # type: ignore[assignment]
            role, label = roles[node.kind_id]
            if broken and node.is_missing:
                # Otherwise code that lacks a `;` would look just like code that compiles.
                role, label = _OPERATOR, b"MISSING"
            elif role == _COLON:  # in a slice, all that tells a[1:] from a[:1]
                role = _OPERATOR if labels[parent] == b"slice" else _DROPPED
            if role != _DROPPED:
                index = len(labels)
                labels.append(label)
                parents.append(parent)
                if spans is not None:
                    spans.append(node.byte_range)
                if role == _NAMED and cursor.goto_first_child():
                    parent = index
                    continue
                if role != _OPERATOR:
                    token = text[node.start_byte : node.end_byte]
                    labels.append(
                        _MACRO_LAYOUT.sub(rb"\1", token) if role == _MACRO_BODY else token
                    )
                    parents.append(index)
                    if spans is not None:
                        spans.append(node.byte_range)
            while not cursor.goto_next_sibling():
                if not cursor.goto_parent():
                    return
                parent = parents[parent]
