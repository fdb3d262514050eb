import pandas as pd
import pytest

from pktjax.code import extract_paths, guess_language, language_name
from pktjax.errors import InputError

PROGRAMS = {
    "java": "public int add(int[] a) { return a.length + N; }",
    "python": "def add(a):\n    return len(a) + N\n",
    "c": '#include <stdio.h>\nint main() { printf("%d", N); }',
    "cpp": "#include <vector>\nint main() { std::vector<int> v{N}; for (auto& x : v) x++; }",
}


def variants(language):
    return [PROGRAMS[language].replace("N", str(number)) for number in range(20)]


@pytest.mark.parametrize(
    ("language", "spellings"),
    [
        ("java", ["Java", "Java 8", " java17 ", "Java 1.8.0_181"]),
        ("python", ["python3", "py", ".py", "Python 3.11"]),
        ("c", ["C", "c99", "gcc-12"]),
        ("cpp", ["c++", "CPP", "C++17", "g++"]),
    ],
)
def test_usual_spellings(language, spellings):
    assert {language_name(spelling) for spelling in spellings} == {language}


@pytest.mark.parametrize("spelling", ["JavaScript", "C#", ""])
def test_an_unknown_language_is_named(spelling):
    with pytest.raises(InputError, match=f"'{spelling}'"):
        extract_paths(["x"], [spelling])


@pytest.mark.parametrize("language", PROGRAMS)
def test_the_language_is_guessed_despite_broken_and_empty_code(language):
    broken = [source.replace(")", "", 1) for source in variants(language)[:8]]
    assert guess_language([""] * 200 + broken + variants(language)) == language


@pytest.mark.parametrize(
    "sources",
    [[], [""], ["x = 1;"], ["(define (f x) (* x x)))"], variants("java") + variants("python")],
)
def test_an_unclear_language_asks_for_the_option(sources):
    with pytest.raises(InputError, match="--language"):
        guess_language(sources)


def test_real_c_is_not_taken_for_cpp(real_data):
    table = pd.read_csv(real_data / "cpack" / "submissions.csv.gz", keep_default_na=False)
    for _, lab in table.groupby("assignment"):
        assert guess_language(lab["code"].tolist()) == "c"


def test_one_language_serves_every_source():
    sources = ["int f() { return 1; }", "int g(int x) { return x; }"]
    one, each = extract_paths(sources, "java"), extract_paths(sources, ["java"] * 2)
    assert len(one.parts)
    assert all((x == y).all() for x, y in zip(one, each, strict=True))
    with pytest.raises(InputError, match="a list of sources"):
        extract_paths(sources[0], "java")
