"""Runs the examples of a Markdown page in the working folder, as its reader would.

A block that starts with `# name.py` is that file. A command succeeds unless its comment says
`exits N`, and a test function passes unless its comment says `fails`.
"""

import argparse
import os
import re
import runpy
import shlex
import subprocess
import sys
from itertools import groupby
from pathlib import Path
from unittest import mock

import pytest
from markdown_it import MarkdownIt
from typer.core import TyperCommand

ROOT = Path(__file__).parents[1]
_OURS = re.compile(r"pktjax |python experiments/")


def blocks(text):
    """The language and text of each example."""
    fences = [token for token in MarkdownIt().parse(text) if token.type == "fence"]
    unknown = {fence.info for fence in fences} - {"python", "sh", "text", "toml", ""}
    assert not unknown, f"Examples in {unknown} would not be run."
    return [(fence.info, fence.content) for fence in fences if fence.info in ("python", "sh")]


def commands(block):
    return [line for line in block.replace("\\\n", " ").splitlines() if line.strip()]


def run_page(text, is_left_out=lambda example: False):
    """Of pktjax's commands that are left out, only the options are checked."""
    names = {"__name__": "__main__"}
    for language, block in blocks(text):
        if language == "sh":
            _run_shell(block, is_left_out)
        elif not is_left_out(block):
            _run_python(block, names)


def _run_python(block, names):
    if file := re.match(r"# (\w+\.py)\n", block):
        Path(file[1]).write_text(block)
    exec(compile(block, block.splitlines()[0], "exec"), names)
    for test, comment in re.findall(r"^def (test_\w+)\(.*\):(.*)", block, re.MULTILINE):
        if "fails" in comment:
            with pytest.raises(AssertionError):
                names[test]()
        else:
            names[test]()


def _run_shell(block, is_left_out):
    for ours, lines in groupby(commands(block), lambda line: bool(_OURS.match(line))):
        if not ours:
            path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
            script = "\n".join(line for line in lines if not is_left_out(line))
            environment = {**os.environ, "PATH": path}
            subprocess.run(["bash", "-ec", script], env=environment, check=True, timeout=300)
            continue
        for line in lines:
            if is_left_out(line):
                assert _parse_only(line) == 0, line
            else:
                expected = re.search(r"#.*exits (\d)", line)
                assert _exit_status(line) == (int(expected[1]) if expected else 0), line


def _exit_status(line):
    """Runs in this process, which saves importing JAX and compiling for every line."""
    program, *arguments = shlex.split(line, comments=True)
    script = ROOT / (arguments.pop(0) if program == "python" else "pktjax/__main__.py")
    path = [str(script.parent), *sys.path] if program == "python" else [*sys.path]
    with mock.patch("sys.argv", [program, *arguments]), mock.patch("sys.path", path):
        try:
            runpy.run_path(str(script), run_name="__main__")
        except SystemExit as stop:
            return stop.code or 0
    return 0


def _parse_only(line):
    parse = argparse.ArgumentParser.parse_args

    def parse_and_stop(parser):
        parse(parser)
        sys.exit(0)

    with (
        mock.patch.object(argparse.ArgumentParser, "parse_args", parse_and_stop),
        mock.patch.object(TyperCommand, "invoke", return_value=None),
    ):
        return _exit_status(line)
