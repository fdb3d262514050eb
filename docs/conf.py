"""The site: `sphinx-build -c docs . site`. Its pages are the repository's, where they lie."""

import ast
import inspect
import re
import shutil
import textwrap
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx

project = html_title = "pktjax"
root_doc = "README"
include_patterns = ["*.md", "data/README.md", "docs/**", "experiments/*.md"]
exclude_patterns = ["results", "site"]
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinxcontrib.typer",
]
html_theme = "furo"
html_show_copyright = html_copy_source = False
smartquotes = False  # which would join the hyphens of an option
myst_heading_anchors = 3
default_role = "py:obj"
autodoc_default_options = {"members": True}
autodoc_inherit_docstrings = add_module_names = False
autodoc_preserve_defaults = napoleon_use_ivar = True
autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"

SIDEBAR = {
    "Guides": "tutorial compare mastery benchmarks write-a-model audit clusters",
    "Reference": "reference/commands reference/pktjax reference/models reference/bkt "
    "reference/auditing reference/code glossary",
    "Data": "data layouts ../data/README simulated-course files",
    "Methods": "models best field-models bkt statistics code-paths knowledge-vectors "
    "audit-checks flaws",
    "Measurements": "leaderboard results speed ../experiments/reevaluation ../experiments/steps "
    "../experiments/leak_ledger ../experiments/audit_pykt",
    "Project": "structure ../CHANGELOG",
}


def add_sidebar(app: Sphinx, page: str, source: list[str]) -> None:
    """Here, so that the README stays plain Markdown."""
    if page == root_doc:
        for caption, names in SIDEBAR.items():
            pages = "\n".join(f"docs/{name}" for name in names.split())
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{pages}\n```\n"


def show_fields(app: Sphinx, kind: str, name: str, obj: Any, _: Any, lines: list[str]) -> None:
    """A field's shape and meaning are in the comment beside it, so its source is shown."""
    if kind != "class" or any(line.startswith(":ivar") for line in lines):
        return
    source = textwrap.dedent(inspect.getsource(obj))
    fields = [x for x in ast.parse(source).body[0].body if isinstance(x, ast.AnnAssign)]
    shown = source.splitlines()[fields[0].lineno - 1 : fields[-1].end_lineno] if fields else []
    if any("#" in line for line in shown):
        lines += ["", ".. code-block:: python", "", *shown, ""]


def skip_fields(app: Sphinx, kind: str, name: str, obj: Any, *_: Any) -> bool | None:
    return str(obj.__doc__).startswith("Alias for field number") or None


def hide_flax_arguments(*event: Any) -> tuple[str, None] | None:
    signature = event[-2]
    return (re.sub(r"(, )?parent=<flax.*", ")", signature), None) if signature else None


def add_index(app: Sphinx, error: Exception | None) -> None:
    if error is None:
        shutil.copy(Path(app.outdir, "README.html"), Path(app.outdir, "index.html"))


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_sidebar)
    app.connect("autodoc-process-docstring", show_fields, priority=600)
    app.connect("autodoc-skip-member", skip_fields)
    app.connect("autodoc-process-signature", hide_flax_arguments)
    app.connect("build-finished", add_index)
