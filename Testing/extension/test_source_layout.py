"""The rules of docs/architecture.md that `lint-imports` cannot state."""

import ast
from collections import Counter
from graphlib import TopologicalSorter

from run_in_slicer import MODULES

SOURCES = {
    ".".join(path.relative_to(module).with_suffix("").parts): path
    for module in MODULES
    for path in module.rglob("*.py")
    if path.name != "__init__.py"
}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (name.name for name in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{name.name}" for name in node.names))


def test_no_files_import_each_other_in_a_circle():
    graph = {name: {*imports_of(path)} & SOURCES.keys() - {name} for name, path in SOURCES.items()}
    order = list(TopologicalSorter(graph).static_order())
    assert order.index("lobemr.errors") < order.index("lobemr.cli.main")


def test_each_file_name_occurs_once():
    names = Counter(path.name for path in SOURCES.values())
    assert [name for name, count in names.items() if count > 1] == []
