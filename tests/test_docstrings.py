"""Run the examples in the docstrings of every module."""

import doctest
from importlib import import_module
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
DOCTEST_MODULES = [
    ".".join(["reidfuse", *path.relative_to(REPOSITORY_ROOT).with_suffix("").parts]).removesuffix(".__init__")
    for directory in ("data", "extractors", "metrics", "fusion", "pipeline")
    for path in sorted((REPOSITORY_ROOT / directory).rglob("*.py"))
    if b">>> " in path.read_bytes()
]


def test_doctests_are_discovered():
    assert "reidfuse.pipeline.matching.matcher" in DOCTEST_MODULES


@pytest.mark.parametrize("module_name", DOCTEST_MODULES)
def test_doctests_pass(module_name):
    failure_count, example_count = doctest.testmod(import_module(module_name), verbose=False)
    assert example_count
    assert not failure_count
