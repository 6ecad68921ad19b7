"""Imports point one way, as docs/architecture.md says."""

import ast
import graphlib

import pytest
from conftest import ROOT

FILES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for file in (ROOT / "sclre").rglob("*.py")
}


def imported_by(file):
    """The package's modules, at the top or inside a function; not those for annotations alone."""
    tree = ast.parse(file.read_text())
    tree.body = [node for node in tree.body if not ast.unparse(node).startswith("if TYPE_CHECKING")]
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module in FILES:
            for alias in node.names:
                name = f"{node.module}.{alias.name}"
                yield name if name in FILES else node.module


IMPORTS = {name: set(imported_by(file)) for name, file in FILES.items()}


def reached_from(part):
    graph = graphlib.TopologicalSorter(IMPORTS)  # raises on a cycle
    reached = {}
    for name in graph.static_order():
        reached[name] = IMPORTS[name].union(*(reached[other] for other in IMPORTS[name]))
    own = [name for name in FILES if name.split(".")[1:2] == [part]]
    assert own
    return {other.split(".")[1] for name in own for other in reached[name]} - {part}


@pytest.mark.parametrize(
    ("part", "expected"), [("model", set()), ("losses", set()), ("runs", {"errors", "paths"})]
)
def test_the_parts_that_stand_alone(part, expected):
    assert reached_from(part) == expected


@pytest.mark.parametrize("part", ["data", "sharing", "report"])
def test_data_sharing_and_reports_know_no_training(part):
    assert not reached_from(part) & {"training", "api", "photos", "cli"}
