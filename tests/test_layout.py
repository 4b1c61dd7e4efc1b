"""The folders show the architecture. import-linter checks the layers themselves."""

import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import fairsect

PACKAGE = Path(fairsect.__file__).parent


def import_graph(package):
    """Each module's imports from its own package, including lazy ones and those only for types."""
    paths = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts): path
        for path in package.rglob("*.py")
    }
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}
    graph = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module in paths:
                targets = (f"{node.module}.{alias.name}" for alias in node.names)
                graph[name].update(target if target in paths else node.module for target in targets)
    return graph


def test_the_root_holds_only_public_modules():
    modules = {path.stem for path in PACKAGE.glob("*.py") if not path.stem.startswith("__")}
    assert modules <= set(fairsect.__all__)


def test_there_are_no_import_cycles():
    graph = import_graph(PACKAGE)
    assert set(TopologicalSorter(graph).static_order()) == set(graph)


def test_a_cycle_through_a_lazy_import_is_found(tmp_path):
    package = tmp_path / "package"
    package.mkdir()
    (package / "__init__.py").write_text("")
    (package / "first.py").write_text("from package.second import run")
    (package / "second.py").write_text("def run():\n    from package import first")
    with pytest.raises(CycleError):
        TopologicalSorter(import_graph(package)).prepare()
