import ast
import doctest
from importlib import import_module

import pytest
from support import ROOT

SOURCES = {
    ".".join(("smsfilter", *path.relative_to(ROOT).with_suffix("").parts)): path.read_text("utf-8")
    for link in sorted((ROOT / "src" / "smsfilter").iterdir())
    if link.is_symlink()
    for path in sorted(link.resolve().rglob("*.py"))
}


@pytest.mark.parametrize("name", [name for name, source in SOURCES.items() if ">>> " in source])
def test_the_examples_hold(name):
    failed, attempted = doctest.testmod(import_module(name))
    assert attempted
    assert not failed


def test_every_public_class_has_one():
    classes = {
        f"{name}.{node.name}": ast.get_docstring(node)
        for name, source in SOURCES.items()
        for node in ast.parse(source).body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    }
    assert "smsfilter.producer.clients.client.Client" in classes
    assert [name for name, docstring in classes.items() if not docstring] == []
