"""What pyproject.toml declares is what the package imports, and a missing extra says so."""

import ast
import re
import runpy
import sys
import tomllib
import traceback
from importlib.metadata import packages_distributions

import pytest

import pktjax
from tests.examples import course
from tests.pages import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
# The only files that may import each extra's libraries.
USERS = {
    "cluster": "sweep/cluster*.py",
    "knowledge": "knowledge/*.py",
    "testing": "auditing/strategies.py",
}


def names(requirements):
    return {re.match(r"[\w-]+", x)[0].lower().replace("_", "-") for x in requirements}


def imported_by(files):
    """The distributions behind every import, in functions too."""
    modules = set()
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_bytes()))):
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            modules.add(node.module)
    modules = {name.partition(".")[0] for name in modules} - sys.stdlib_module_names - {"pktjax"}
    owners = packages_distributions()
    return names(owners.get(module, [module])[0] for module in modules)


def test_the_declared_dependencies_are_the_imported_ones():
    package, required = ROOT / "pktjax", names(PROJECT["dependencies"])
    required.remove("ml-dtypes")  # JAX's, and listed only to keep one release out
    files = set(package.rglob("*.py"))
    assert imported_by(files) == required.union(*(names(EXTRAS[extra]) for extra in USERS))
    for extra, pattern in USERS.items():
        # The audit imports PyTorch only when it is given a model that already has.
        others = files - {*package.glob(pattern), package / "auditing/pytorch.py"}
        assert not imported_by(others) & names(EXTRAS[extra])


def advised(error):
    """What the message's command would install. The project is on no index, so it takes a path."""
    shown = "".join(traceback.format_exception_only(error))
    return names(EXTRAS[re.search(r'clone of pktjax, run: pip install "\.\[(\w+)]"', shown)[1]])


@pytest.mark.parametrize("library", ["torch", "transformers", "openai"])
def test_vectors_say_how_to_install_their_extra(monkeypatch, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(pktjax.InputError) as caught:
        pktjax.knowledge_vectors(course())
    assert library in advised(caught.value)


def test_strategies_say_how_to_install_their_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "hypothesis", None)
    with pytest.raises(ModuleNotFoundError) as caught:
        runpy.run_path(str(ROOT / "pktjax/auditing/strategies.py"))
    assert "hypothesis" in advised(caught.value)
