import dataclasses
import re
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tree_sitter import Parser

from pktjax.code import (
    MAX_SOURCE_BYTES,
    PathSettings,
    SourceError,
    describe_paths,
    extract_paths,
    guess_language,
)
from pktjax.code.parsing import grammar, parse
from tests.code.test_paths import ALL, EXAMPLES, identities, rows_of

MOMENT = 10  # seconds of CPU, for a slow machine; without the limits these take minutes or crash


def indented(levels):
    return "".join("\t" * (i // 8) + " " * (i % 8) + "if 1:\n" for i in range(levels))


def nodes_of(node):
    """Without comments, and without where inner nodes end, which a comment can move."""
    below = [nodes_of(child) for child in node.children if child.type != "comment"]
    return node.type, below or node.byte_range


@pytest.mark.parametrize("language", EXAMPLES)
@pytest.mark.parametrize("copies", [40, 120])
@pytest.mark.parametrize("broken", [False, True])
def test_a_long_program_has_the_tree_of_a_parser_without_limits(language, copies, broken):
    program = EXAMPLES[language].replace("sum", "süm中") + "\n"
    text = (program * copies + program.replace("= 0", "= 0 7 +") * broken + program).encode()
    tree = parse(text, language)
    assert not tree.cut
    assert nodes_of(tree.root) == nodes_of(Parser(grammar(language)).parse(text).root_node)


def test_code_after_a_long_comment_is_read():
    program = EXAMPLES["python"]
    source = "if a:\n    b\n" + "    # an old idea, 'kept'\n\n" * 5000 + program
    assert identities(source, "python") == identities("if a:\n    b\n" + program, "python")
    last = describe_paths(source, "python", ALL)[-1]
    assert source[slice(*last.end_span)] == last.end == "total"


def test_comment_marks_inside_a_string_stay_in_it():
    string = '"""\n' + "# heading\n" * 40 + '# end """'
    assert describe_paths(f"a = {string}\nb = 1", "python")[1].end == string


@pytest.mark.parametrize(
    ("language", "source"),
    [
        ("java", "int[] a = {" + "-1, " * 5000 + "};"),
        ("java", "void f() {" + "if (a < b) {} " * 2500 + "}"),
        ("c", "#define A (-1)\n" * 2500),
        ("c", "/* " + "(" * 3000 + ' */ char *a = "' + "(-" * 3000 + '";'),
        ("c", "int x = " + "(" * 1000 + "1" + ")" * 1000 + ";"),
        ("python", "a = b < c\n" * 2500),
        ("python", "a = [\n" + "(1, -2),\n" * 2500 + "]"),
        ("python", indented(200) + "\t" * 80 + "'a'"),
        ("python", "#" * MAX_SOURCE_BYTES),
    ],
    ids=lambda x: x[:12],
)
def test_large_programs_within_the_limits_are_read_whole(language, source):
    assert extract_paths([source], [language]).parsed.tolist() == [True]


@pytest.mark.parametrize(
    ("language", "source", "cause"),
    [
        ("java", "é" * (MAX_SOURCE_BYTES // 2 + 1), "262,146 bytes long"),
        ("c", "int x = " + "(" * 1001, "1,000 brackets"),
        ("python", indented(600) + "\t" * 80 + "'a'", "250 levels of indentation"),
    ],
    ids=lambda x: x[:12],
)
def test_a_source_past_the_limits_is_refused_with_its_place(language, source, cause):
    with pytest.raises(SourceError, match=cause) as refusal:
        extract_paths(["a", "a", "b", source, source], [language] * 5)
    assert refusal.value.index == 3
    others = [EXAMPLES[language].replace("0", str(number)) for number in range(9)]
    assert guess_language([source, *others]) == language


@pytest.mark.parametrize(
    ("language", "junk"),
    [
        ("java", "]!" * 4000),  # recovery that is quadratic in time
        ("c", "~)a" * 4000),
        ("java", "x = " + "a<" * 50_000),  # and in memory
        ("c", "void f(){" + "not ,>a" * 20_000),
        ("c", "/* " * 20_000),  # a lexer that reads to the end each time
    ],
    ids=lambda x: x[:12],
)
def test_junk_is_cut_in_a_moment_and_the_code_before_it_is_kept(language, junk):
    start = time.process_time()
    from_the_start = dataclasses.replace(ALL, keep="first")
    found = extract_paths([(EXAMPLES[language] + "\n") * 2 + junk], [language], from_the_start)
    assert time.process_time() - start < MOMENT
    assert (found.cut[0], found.parsed[0]) == (True, False)
    before = set(identities(EXAMPLES[language], language))
    assert len(before & set(rows_of(found, 0))) > 0.9 * len(before)  # all but those via the root


def test_a_macro_of_stray_quotes_takes_a_moment():
    start = time.process_time()
    assert identities("#define A " + '\\"' * 100_000 + "\n", "c")
    assert time.process_time() - start < MOMENT


def test_the_machines_speed_changes_nothing(monkeypatch):
    program = EXAMPLES["java"]
    sources = [program * 9, program * 9 + "int +", "a a a " * 40, program + 'R"(' * 300]
    found = []
    for patience in (-1, np.inf):
        monkeypatch.setattr("pktjax.code.parsing._PATIENCE", patience)
        found.append(extract_paths(sources, ["java"] * 4, ALL))
    assert found[0].cut.tolist() == [False, False, False, True]
    assert all(map(np.array_equal, *found))


tokens = [*re.findall(r"\w+|\W", "".join(EXAMPLES.values())), "\0", "\ud800", "\r", '"""', "f'{"]
piece = st.sampled_from(sorted(set(tokens))) | st.characters(exclude_categories=[])
run = st.builds(
    lambda pieces, times: "".join(pieces) * times,
    st.lists(piece, max_size=5),
    st.sampled_from([1, 1, 1, 1, 2, 30, 1500, 70_000]),
)
texts = st.lists(run, max_size=6).map("".join)
languages = st.sampled_from(list(EXAMPLES))


@settings(deadline=None, max_examples=60, derandomize=True)
@given(texts, languages)
def test_any_text_gives_its_own_paths_or_is_refused_in_a_moment(source, language):
    start = time.process_time()
    try:
        found = extract_paths([EXAMPLES["c"], source, "'"], ["c", language, language])
    except SourceError:
        assert len(source) > 1000
        return
    finally:
        assert time.process_time() - start < MOMENT
    assert rows_of(found, 1) == identities(source, language, PathSettings())
    assert rows_of(found, 0) == identities(EXAMPLES["c"], "c", PathSettings())
    if len(source) < 1000:
        assert len(describe_paths(source, language)) == len(rows_of(found, 1))
