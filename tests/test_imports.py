"""Check the import order between packages and subpackages, and the size of each directory."""

import ast
import subprocess
import sys
from collections import Counter
from functools import cache
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
MAX_MODULES_PER_DIRECTORY = 20
ALLOWED_PACKAGES = {
    "data": set(),
    "extractors": {"data"},
    "metrics": {"data"},
    "fusion": {"metrics", "data"},
    "pipeline": {"data", "extractors", "metrics", "fusion"},
}
# The layers of each package, lowest first. A subpackage imports only from lower layers. A module at a
# package's root needs no entry, but a subpackage cannot import a higher layer through one.
LAYERS_BY_PACKAGE = {
    "data": ["utils", "decoding", "layouts demo", "sources protocol"],
    "extractors": ["_utils", "body", "histogram dense local deep"],
    "metrics": ["evaluation subspace", "learners distances", "association"],
    "fusion": ["normalizers weightings"],
    "pipeline": [
        "runtime",
        "presets report",
        "features",
        "matching",
        "evaluation gallery linking",
        "comparison reproduce",
        "cli",
    ],
}
MODULE_PATHS = {
    ".".join(["reidfuse", *path.relative_to(REPOSITORY_ROOT).with_suffix("").parts]).removesuffix(
        ".__init__"
    ): path
    for package in ALLOWED_PACKAGES
    for path in sorted((REPOSITORY_ROOT / package).rglob("*.py"))
}


def find_imports(source_code, package):
    """Return the reidfuse modules that `source_code` imports, inside functions too."""
    imported_modules = set()
    for node in ast.walk(ast.parse(source_code)):
        if isinstance(node, ast.Import):
            imported_modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            parent_module = resolve_name("." * node.level + (node.module or ""), package)
            submodules = {f"{parent_module}.{alias.name}" for alias in node.names}
            imported_modules |= {
                module_name if module_name in MODULE_PATHS else parent_module for module_name in submodules
            }
    return {module_name for module_name in imported_modules if module_name.startswith("reidfuse.")}


@cache
def build_import_graph():
    """Return the imports of each module, including those in the .pyi stub of a lazily loaded package."""
    graph = {}
    for module, path in MODULE_PATHS.items():
        package = module if path.stem == "__init__" else module.rpartition(".")[0]
        sources = [
            source_path.read_bytes()
            for source_path in (path, path.with_suffix(".pyi"))
            if source_path.exists()
        ]
        graph[module] = set().union(*(find_imports(source_code, package) for source_code in sources)) - {
            module
        }
    return graph


def find_transitive_imports(module):
    visited_modules, pending_modules = set(), [module]
    while pending_modules:
        imports = build_import_graph()[pending_modules.pop()] - visited_modules
        visited_modules |= imports
        pending_modules += imports
    return visited_modules


@pytest.mark.parametrize(
    "source_code",
    [
        "import reidfuse.fusion as fusion",
        "from reidfuse import fusion",
        "from ..fusion import Trial",
        "def import_lazily():\n    from reidfuse.fusion import Trial",
    ],
)
def test_each_import_form_is_detected(source_code):
    assert find_imports(source_code, "reidfuse.metrics") == {"reidfuse.fusion"}


def test_packages_import_only_allowed_packages():
    for module, imports in build_import_graph().items():
        package = module.split(".")[1]
        assert {module_name.split(".")[1] for module_name in imports} <= ALLOWED_PACKAGES[package] | {
            package
        }, module


@pytest.mark.parametrize("package", LAYERS_BY_PACKAGE)
def test_subpackages_import_only_lower_layers(package):
    layer_indices = {
        subpackage: layer_index
        for layer_index, layer in enumerate(LAYERS_BY_PACKAGE[package])
        for subpackage in layer.split()
    }
    assert layer_indices.keys() == {
        path.parent.name for path in (REPOSITORY_ROOT / package).glob("*/__init__.py")
    }
    subpackages_by_module = {
        module: name_parts[2]
        for module in MODULE_PATHS
        if len(name_parts := module.split(".")) > 2
        and name_parts[1] == package
        and name_parts[2] in layer_indices
    }
    for module, importing_subpackage in subpackages_by_module.items():
        for module_name in find_transitive_imports(module) & subpackages_by_module.keys():
            imported_subpackage = subpackages_by_module[module_name]
            assert (
                imported_subpackage == importing_subpackage
                or layer_indices[imported_subpackage] < layer_indices[importing_subpackage]
            ), f"{module} imports {module_name}"


def test_data_utils_imports_only_data_utils():
    for module, imports in build_import_graph().items():
        if module.startswith("reidfuse.data.utils"):
            assert all(module_name.startswith("reidfuse.data.utils") for module_name in imports), module


def test_import_graph_is_acyclic():
    # On a cycle, `static_order` raises CycleError, which lists its modules.
    topological_order = list(TopologicalSorter(build_import_graph()).static_order())

    assert sorted(topological_order) == sorted(MODULE_PATHS)


def test_directories_do_not_exceed_module_limit():
    module_counts = Counter(path.parent for path in MODULE_PATHS.values() if path.stem != "__init__")

    assert max(module_counts.values()) <= MAX_MODULES_PER_DIRECTORY, module_counts.most_common(1)


def test_cli_import_does_not_load_slow_dependencies():
    child_script = "import sys, reidfuse.pipeline.cli; print(*sys.modules)"
    process = subprocess.run([sys.executable, "-c", child_script], capture_output=True, text=True, check=True)

    assert "reidfuse.pipeline.cli" in process.stdout.split()
    assert not {"numpy", "pydantic", "rich", "torch"} & set(process.stdout.split())
