import subprocess
import sys
from importlib import import_module

import pytest

from reidfuse.pipeline import Gallery, Matcher
from reidfuse.pipeline.cli.deferred_imports import defer_modules


@pytest.fixture
def executed_names(tmp_path, monkeypatch):
    """The modules of the package `deferred`, in the order of their execution."""
    (tmp_path / "deferred").mkdir()
    for name in "__init__", "first", "second":
        source = "import sys\nsys.executed_names.append(__name__)\nvalue = __name__\n"
        (tmp_path / f"deferred/{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "executed_names", [], raising=False)
    defer_modules(["deferred", "deferred.first", "not_installed", "not_installed.child"])
    yield sys.executed_names
    for name in "deferred", "deferred.first", "deferred.second":
        sys.modules.pop(name, None)


def test_module_is_executed_once_at_first_attribute_access(executed_names):
    import deferred.first as deferred_module

    assert executed_names == []
    assert deferred_module.value == "deferred.first"
    assert not hasattr(deferred_module, "missing")
    assert executed_names == ["deferred", "deferred.first"]
    assert "not_installed" not in sys.modules


def test_submodule_import_executes_its_package_first(executed_names):
    assert import_module("deferred.second").value == "deferred.second"
    assert executed_names == ["deferred", "deferred.second"]


def test_query_process_imports_no_unused_slow_module(run_cli, model_path, crops_directory, tmp_path):
    probe, path = crops_directory / "cam_a/0001_01.png", tmp_path / "a.gallery"
    with Gallery.open(path, Matcher.load(model_path)) as gallery:
        gallery.add(sorted(crops_directory.glob("*/*.png")))
    arguments = ["query", model_path, path, probe, "--false-accept", "0.1", "--json"]
    expected_output = run_cli(*arguments).stdout  # It also fills numba's cache.
    code = (
        "import atexit, sys; from reidfuse.pipeline.cli import main; "
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main()"
    )

    process = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)

    assert process.stdout == expected_output, process.stderr
    unused_names = {"scipy.optimize", "scipy.stats", "matplotlib", "PIL.PdfParser", "numba.np.arraymath"}
    unused_names |= {"numpy.f2py.rules", "narwhals.dtypes", "asyncio.events"}
    assert not unused_names & set(process.stderr.split())
