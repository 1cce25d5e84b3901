import doctest
from importlib import import_module

import pytest
from support import ROOT

MODULES = [
    ".".join(("smsfilter", *path.relative_to(ROOT).with_suffix("").parts))
    for folder in ("cli", "config", "producer", "store", "study", "web", "worker")
    for path in sorted((ROOT / folder).rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_hold(name):
    failed, attempted = doctest.testmod(import_module(name))
    assert attempted
    assert not failed
