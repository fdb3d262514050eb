import itertools
import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from tree_sitter import Parser

import pktjax
from pktjax.code import PathSettings, describe_paths, extract_paths
from pktjax.code.parsing import grammar, parse
from pktjax.errors import InputError

EXAMPLES = {
    "java": """public static int score(int[] marks, boolean late) {
        int sum = 0; // so far
        for (int i = 0; i < marks.length; i++) {
            if (marks[i] >= 40 && !late) { sum += marks[i]; } else { break; }
        }
        System.out.println("sum:\\t" + sum + 'x');
        return sum > 9 ? sum : -1;
    }""",
    "python": """def score(marks, late=False):
    total = 0  # so far
    for mark in marks[1:]:
        if mark >= 40 and not late or mark is not None:
            total += mark
        else:
            break
    print(f"sum: {total}", [], 'x')
    return total
""",
    "c": """#include <stdio.h>
    #define TOP (40 + 2)
    int main() {
        unsigned long sum = 0; /* so far */
        while (scanf("%d\\n", &p->mark) == 1 && sum < TOP) sum += p->mark * 'x';
        return 0;
    }""",
    "cpp": """template <typename T> T score(const std::vector<T>& marks) {
        T sum{}; // so far
        for (auto mark : marks) { if (mark >= 40) sum += mark; else continue; }
        std::cout << R"(a b)" << sum;
        return sum;
    }""",
}
ALL = PathSettings(max_paths=5000)


def identities(source, language, path_settings=ALL):
    return rows_of(extract_paths([source], [language], path_settings), 0)


def rows_of(found, index):
    row = found.paths[found.source[index]]
    return [tuple(part) for part in found.parts[row[row >= 0]].tolist()]


def oracle_leaves(node, above=()):
    """Each leaf as the (position among its siblings, label) of every node down to it."""
    silent = "if else for while break continue return def #include #define"
    silent = {*silent.split(), *"()[]{},;:.?", "::", "comment", "line_comment"}
    if node.is_missing:
        return [(*above, "MISSING")]
    if not node.is_named:
        return [(*above, node.type)]
    if not node.children or re.search("string|char_literal", node.type):
        text = node.text.decode()
        return [(*above, node.type, 0, text.replace(" ", "") if "_arg" in node.type else text)]
    kept = [
        c for c in node.children if c.is_missing or c.type not in silent or node.type == "slice"
    ]
    below = [oracle_leaves(child, (*above, node.type, i)) for i, child in enumerate(kept)]
    return list(itertools.chain(*below)) or [(*above, node.type)]


def oracle_paths(source, language, path_settings):
    """Tries every pair of leaves, as the definition reads."""
    paths = []
    root = Parser(grammar(language)).parse(source.encode()).root_node
    for a, b in itertools.combinations(oracle_leaves(root), 2):
        fork = next(i for i in range(1, len(a), 2) if a[i] != b[i])
        up, down = a[fork - 1 :: 2][::-1], b[fork + 1 :: 2]
        near = b[fork] - a[fork] <= path_settings.max_width
        if near and len(up) + len(down) <= path_settings.max_nodes:
            paths.append((up[0], up[1:], down[:-1], down[-1]))
    return paths[: path_settings.max_paths]


@pytest.mark.parametrize("language", EXAMPLES)
@pytest.mark.parametrize(
    "limits", [(100, 8, 2), (5000, 8, 2), (7, 8, 2), (5000, 3, 1), (5000, 5, 3), (5000, 99, 99)]
)
@pytest.mark.parametrize("broken", [False, True])
def test_paths_match_trying_every_pair(language, limits, broken):
    source = (
        EXAMPLES[language].replace("sum += mark;", "sum += mark") if broken else EXAMPLES[language]
    )
    source = source.replace("= 0", "= 0 7 +") if broken else source
    path_settings = PathSettings(*limits, keep="first" if limits[0] < 5000 else "spread")
    expected = oracle_paths(source, language, path_settings)
    assert [path[:4] for path in describe_paths(source, language, path_settings)] == expected

    # Identities stand one to one for the readable paths, and for tokens at either end.
    found = identities(source, language, path_settings)
    paths = {(part[1], path) for part, path in zip(found, expected, strict=True)}
    tokens = {(p[i], path[i]) for p, path in zip(found, expected, strict=True) for i in (0, -1)}
    for matched in (paths, tokens):
        assert len(matched) == len({a for a, _ in matched}) == len({b for _, b in matched})


@pytest.mark.parametrize("language", EXAMPLES)
@pytest.mark.parametrize("limit", [7, 60])
def test_spread_paths_are_each_leafs_smallest_hashes_in_turn(language, limit):
    source, few = EXAMPLES[language], PathSettings(limit)
    every, parts = describe_paths(source, language, ALL), identities(source, language)
    turns, offers = Counter(), []
    for lot, place in sorted((part[1] >> 40, place) for place, part in enumerate(parts)):
        turns[every[place].start_span] += 1
        offers.append((turns[every[place].start_span], lot, place))
    kept = sorted(place for *_, place in sorted(offers)[:limit])
    assert len(kept) < len(every)
    assert describe_paths(source, language, few) == [every[place] for place in kept]
    assert identities(source, language, few) == [parts[place] for place in kept]


@pytest.mark.parametrize("keep", ["spread", "first"])
def test_only_spread_paths_show_an_edit_at_the_end_and_hold_still_under_one_at_the_start(keep):
    lines = [f"a{k} = b{k} + {k}\n" for k in range(20)]
    usual, late, early = (
        set(identities("".join(x), "python", PathSettings(keep=keep)))
        for x in (lines, [*lines[:-1], "a19 = b19 - 19"], ["c = d + 1\n", "e = f(c)\n", *lines])
    )
    assert (late != usual) == (keep == "spread")
    assert (len(early & usual) > 0.8 * len(usual)) == (keep == "spread")


def test_two_long_lists_are_sampled_to_their_ends_without_trying_every_pair():
    items = ",".join(map(str, range(20_000)))  # 400 million paths
    source = f"[{items}],[{items}]"
    found = extract_paths(["a = 1", source], "python")
    assert rows_of(found, 1) == identities(source, "python", PathSettings())
    assert describe_paths(source, "python")[-1].start_span[0] > 0.9 * len(source)


def test_real_fixes_change_the_spread_paths(real_data):
    table = pktjax.read_log(real_data / "cpack" / "submissions.csv.gz").attempts
    before = table.groupby(["student", "problem"])[["code", "correct"]].shift()
    is_fix = (before["correct"] == 0) & (table["correct"] == 1)

    def unchanged(settings):
        found = extract_paths([*before["code"][is_fix], *table["code"][is_fix]], "c", settings)
        wrong, right = np.split(np.sort(found.paths[found.source]), 2)
        return (wrong == right).all(axis=1).sum()

    counts = [*map(unchanged, (PathSettings(keep="first"), PathSettings(), ALL))]
    assert (is_fix.sum(), counts) == (770, [228, 9, 8])


def test_the_paths_of_a_comparison():
    assert [str(path) for path in describe_paths("a < 1", "python")] == [
        "a ↑ identifier ↑ comparison_operator ↓ <",
        "a ↑ identifier ↑ comparison_operator ↓ integer ↓ 1",
        "< ↑ comparison_operator ↓ integer ↓ 1",
    ]


def test_identities_never_change():
    """Saved models hold these numbers as their vocabulary."""
    assert identities("a < 1", "python")[1] == (
        3405396810240292928,
        17822461995352002069,
        8518482412311870710,
    )


@pytest.mark.parametrize(
    ("language", "first", "second", "same"),
    [
        ("java", "int f(){return a<b;}", "int f()\r\n{ // why\r\n\treturn a /**/ < b ;\r\n}", True),
        ("java", "int f(){ //\nreturn a;}", "\ufeffint f(){ //\rreturn a;}", True),
        ("java", "int f(){return a<b;}", "int f(){return a<=b;}", False),
        ("java", "int f(){}", "long f(){}", False),
        ("java", "public int f(){}", "private int f(){}", False),
        ("java", 'String s = "a b";', 'String s = "a  b";', False),
        ("java", "void f(){break;}", "void f(){continue;}", False),
        ("java", "int f(){return a;}", "int f(){return a}", False),
        ("python", 'x = """a\nb""" + 1', 'x = """a\r\nb""" + \\\r\n  1  # why', True),
        ("python", "a and b", "a or b", False),
        ("python", "a[1:]", "a[:1]", False),
        ("c", "#define N (1+2)\n", "#define N ( 1 + 2 ) // why\r\n", True),
        ("c", '#define N "a b"\n', '#define N "ab"\n', False),
        ("c", "int x = a.b;", "int x = a->b;", False),
        ("cpp", "int x = i++;", "int x = ++i;", False),
    ],
)
def test_meaning_matters_and_layout_does_not(language, first, second, same):
    assert identities(first, language)
    assert (identities(first, language) == identities(second, language)) == same


def test_spans_point_into_the_source_as_given():
    source = '// é\r\n\r\nint f()\r\n{\r\n  return "ü" + name;\r\n}'
    paths = describe_paths(source, "java")
    ends = {pair for p in paths for pair in [(p.start, p.start_span), (p.end, p.end_span)]}
    shown = {token: source.encode()[slice(*span)].decode() for token, span in ends}
    assert shown.pop("formal_parameters") == "()"
    assert shown == {token: token for token in ["int", "f", '"ü"', "+", "name"]}


def test_equal_language_and_text_are_parsed_once(monkeypatch):
    calls = []
    monkeypatch.setattr("pktjax.code.forest.parse", lambda *a: calls.append(a) or parse(*a))
    found = extract_paths(["a=b;", "c=d;", "a=b;", "a=b;"], ["cpp", "cpp", "C++", "java"])
    assert found.source.tolist() == [0, 1, 0, 2]
    assert len(calls) == len(found.paths) == 3


def test_paths_do_not_depend_on_the_other_sources(monkeypatch):
    monkeypatch.setattr("pktjax.code.extract._BLOCK_NODES", 150)
    inputs = [(text[:n], name) for name, text in EXAMPLES.items() for n in (0, 3, 60, 150, 999)]
    together = extract_paths(*zip(*inputs, strict=True))
    for index, (source, language) in enumerate(inputs):
        assert rows_of(together, index) == identities(source, language, PathSettings())
    assert len(np.unique(together.parts[:, 1])) == len(together.parts)
    assert [array.dtype for array in together] == [np.int32, np.int32, np.uint64, bool, bool]


@pytest.mark.parametrize(("unparsable", "kept"), [("recover", True), ("no-paths", False)])
def test_broken_code_has_paths_unless_asked(unparsable, kept):
    sources = ["int f(){return a + ;}", "int f(){return a;}"]
    found = extract_paths(sources, ["java"] * 2, PathSettings(unparsable=unparsable))
    assert found.parsed.tolist() == [False, True]
    assert (found.paths[:, 0] >= 0).tolist() == [kept, True]


def test_no_sources():
    found = extract_paths([], [])
    assert (found.source.shape, found.paths.shape, found.parts.shape) == ((0,), (0, 100), (0, 3))


@pytest.mark.parametrize(
    "wrong",
    [
        {"max_paths": 0},
        {"max_nodes": 2},
        {"max_width": 0},
        {"unparsable": "skip"},
        {"keep": "last"},
    ],
)
def test_impossible_settings_are_refused(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        PathSettings(**wrong)


def test_real_c_that_does_not_compile_still_gives_paths(real_data):
    table = pd.read_csv(real_data / "cpack" / "submissions.csv.gz", keep_default_na=False)
    code = table["code"][table["compile_error"].astype(bool) & (table["code"].str.len() > 50)]
    found = extract_paths(code.tolist(), ["c"] * len(code))
    assert not found.parsed.all()
    assert not found.cut.any()
    assert (found.paths[:, 0] >= 0).mean() > 0.99
