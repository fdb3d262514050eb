"""The simulator never runs its Java, so a compiler checks here what it claims of it."""

import re
import shutil
import subprocess
from random import Random

import pytest

from pktjax.simulation.mistakes import Draft
from pktjax.simulation.problems import draw_assignments
from pktjax.simulation.solutions import _NAMES, draw_style

PROBLEMS = draw_assignments(Random(0), assignments=1, problems=20)[0]
ARGUMENTS = {
    "int": "number(r)",
    "boolean": "r.nextBoolean()",
    "int[]": "java.util.stream.IntStream.range(0, r.nextInt(8)).map(i -> number(r)).toArray()",
    "String": "text(r)",
}
DRIVER = """
static int number(java.util.Random r) { return r.nextInt(r.nextBoolean() ? 18 : 210) - 2; }
static String text(java.util.Random r) {
    String[] bits = "main todo blue east open a e k n x z".split(" ");
    String text = "";
    for (int n = r.nextInt(6); n > 0; n--) text += bits[r.nextInt(bits.length)];
    return text;
}
static void report(int problem, java.util.function.Function<java.util.Random, Object> method) {
    java.util.Random r = new java.util.Random(0);
    Object[] results = new Object[1000];
    for (int i = 0; i < results.length; i++) results[i] = method.apply(r);
    System.out.println(problem + " " + java.util.Arrays.deepHashCode(results));
}
"""


def test_no_two_variables_can_get_one_name():
    names = " ".join(_NAMES.values()).split()
    parameters = re.findall(r"(\w+)[,)]", " ".join(problem.signature for problem in PROBLEMS))
    assert len(set(names)) == len(names)
    assert not set(names) & set(parameters)


@pytest.mark.skipif(not shutil.which("javac"), reason="needs a Java compiler")
def test_bugs_compile_and_right_answers_agree(tmp_path):
    rng, methods, calls = Random(0), [], []

    def add(problem, code, run):
        name = f"method{len(methods)}"
        methods.append(re.sub(r"\w+\(", f"{name}(", code, count=1))
        types = re.findall(r"([\w\[\]]+) \w+[,)]", problem.signature)
        call = f"new Course().{name}({', '.join(ARGUMENTS[t] for t in types)})"
        calls.extend([f"report({problem.number}, r -> {call});"] * run)

    for problem in PROBLEMS:
        for skill in [99] * 8 + [-1] * 10:
            draft = Draft(rng, problem, draw_style(rng, rng.gauss(0, 1)), skill)
            if not (submission := draft.submit()).error:
                add(problem, submission.code, run=skill > 0)
    # One wrong answer, which must stand out.
    wrong = next(problem for problem in PROBLEMS if problem.signature.startswith("int "))
    add(wrong, f"{wrong.signature} {{ return 0; }}", run=True)

    main = f"public static void main(String[] a) {{ {''.join(calls)} }}"
    (tmp_path / "Course.java").write_text(f"class Course {{ {DRIVER} {main} {''.join(methods)} }}")
    java = subprocess.run(
        ["java", "-XX:TieredStopAtLevel=1", tmp_path / "Course.java"],
        capture_output=True,
        text=True,
    )
    assert java.returncode == 0, java.stderr
    behaviours = sorted(int(line.split()[0]) for line in set(java.stdout.splitlines()))
    assert behaviours == sorted(problem.number for problem in [*PROBLEMS, wrong])
