import json
import socket
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from reidfuse.data import write_demo
from reidfuse.data.utils.errors import InputError
from reidfuse.pipeline import Workspace
from reidfuse.pipeline.cli import main
from reidfuse.pipeline.runtime import dask_backend

distributed = pytest.importorskip("distributed")

FOLD_COUNT = 6
OPTIONS = ["--features", "lab,lbp", "--learner", "kissme", "--folds", str(FOLD_COUNT), "--json"]
TASK_COUNT = 3 + 2 + FOLD_COUNT  # Batches of images, pair tables and folds.


class WorkerKillPlugin(distributed.SchedulerPlugin):
    """Counts how often each task is assigned, and kills the worker `process` when it is assigned a fold."""

    def __init__(self, scheduler, process):
        self.scheduler, self.process = scheduler, process
        self.attempts = Counter()

    def transition(self, key, start, finish, *args, **kwargs):
        if finish == "processing":
            self.attempts[key] += 1
            is_fold = len(self.attempts) > TASK_COUNT - FOLD_COUNT
            if is_fold and self.scheduler.tasks[key].processing_on.pid == self.process.pid:
                self.process.kill()


def start_local_cluster(**options):
    # The scheduler always runs an HTTP server, so bind it to a free port on the loopback interface.
    scheduler_options = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    return distributed.LocalCluster(
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs=scheduler_options,
        threads_per_worker=1,
        **options,
    )


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    return write_demo(tmp_path_factory.mktemp("crops"), n_people=40)


@pytest.fixture
def single_worker_cluster():
    """An in-process worker, which has no import time."""
    with start_local_cluster(n_workers=1, processes=False, protocol="tcp") as cluster:
        yield cluster


@pytest.fixture
def worker_process(single_worker_cluster):
    """A second worker of that cluster, in a process that is not restarted."""
    command = [sys.executable, "-m", "distributed.cli.dask_worker", single_worker_cluster.scheduler_address]
    options = "--no-nanny --nthreads 1 --host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
    with subprocess.Popen([*command, *options.split()]) as process:
        yield process
        process.kill()


def run_failing_evaluate(capsys, data_directory, address):
    with pytest.raises(SystemExit) as exit_info:
        main(["evaluate", str(data_directory), *OPTIONS, "--backend", "dask", "--scheduler", address])
    assert exit_info.value.code == 2
    return capsys.readouterr().err


def run_evaluate(capsys, *arguments):
    with pytest.raises(SystemExit) as exit_info:
        main(["evaluate", *map(str, arguments), *OPTIONS])
    captured = capsys.readouterr()
    assert exit_info.value.code == 0, captured.err
    result = json.loads(captured.out)
    return {key: result[key] for key in ("folds", "groups", "cmc", "map")}


def test_results_equal_local_results_after_worker_failure(
    single_worker_cluster, worker_process, data_directory, tmp_path, capsys, monkeypatch
):
    local_results = run_evaluate(capsys, data_directory, "--jobs", 1, "--no-cache")
    plugin = WorkerKillPlugin(single_worker_cluster.scheduler, worker_process)
    single_worker_cluster.scheduler.add_plugin(plugin)
    single_worker_cluster.wait_for_workers(2, timeout=60)
    monkeypatch.chdir(data_directory.parent)  # The workers were started in another directory.
    options = "--cache", tmp_path, "--backend", "dask", "--scheduler", single_worker_cluster.scheduler_address

    dask_results = run_evaluate(capsys, data_directory.name, *options)

    assert dask_results == local_results
    assert len(plugin.attempts) == TASK_COUNT
    assert max(plugin.attempts.values()) == 2


def test_single_worker_runs_tasks_and_propagates_errors(single_worker_cluster):
    with Workspace(scheduler=single_worker_cluster.scheduler_address) as workspace:
        worker_names = workspace.map(lambda: distributed.get_worker().name, [(), ()], "")
        assert list(worker_names) == [0, 0]
        with pytest.raises(ValueError, match="could not convert"):
            list(workspace.map(float, [("1",), ("one",)], ""))


def test_large_arguments_are_not_scattered(single_worker_cluster):
    def list_array_keys(_array):
        return [key for key, value in distributed.get_worker().data.items() if isinstance(value, np.ndarray)]

    with Workspace(scheduler=single_worker_cluster.scheduler_address) as workspace:
        assert list(workspace.map(list_array_keys, [(np.ones(10**5),)] * 2, "")) == [[], []]


def test_unshared_cache_directory_is_rejected(single_worker_cluster, tmp_path, monkeypatch):
    with dask_backend.connect_scheduler(single_worker_cluster.scheduler_address) as backend:
        backend.check_shared_directory(tmp_path)
        monkeypatch.setattr(backend.client, "run", lambda *_, **__: {"local": True, "remote": False})
        with pytest.raises(InputError, match=r"remote does not share the cache .* `cache`"):
            backend.check_shared_directory(tmp_path)
    assert not list(tmp_path.iterdir())


def test_package_version_mismatch_is_rejected(single_worker_cluster, monkeypatch):
    with dask_backend.connect_scheduler(single_worker_cluster.scheduler_address) as backend:
        worker_versions = dask_backend.get_versions() | {"numpy": "1.0"}
        monkeypatch.setattr(backend.client, "run", lambda *_: {"remote": worker_versions})
        with pytest.raises(InputError, match=r"remote has numpy 1\.0"):
            backend.check_package_versions()


def test_scheduler_without_workers_is_reported(data_directory, capsys, monkeypatch):
    monkeypatch.setattr(dask_backend, "WORKER_TIMEOUT_SECONDS", 0.2)
    with start_local_cluster(n_workers=0) as cluster:
        assert "has no workers" in run_failing_evaluate(capsys, data_directory, cluster.scheduler_address)


def test_closed_port_is_reported(data_directory, capsys, monkeypatch):
    monkeypatch.setattr(dask_backend, "CONNECT_TIMEOUT_SECONDS", 0.3)
    with socket.socket() as bound_socket:  # The bind reserves a port that has no listener.
        bound_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}"
        assert f"No dask scheduler responds at {address}" in run_failing_evaluate(
            capsys, data_directory, address
        )


def test_missing_dask_extra_is_reported(data_directory, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert 'pip install ".[dask]"' in run_failing_evaluate(capsys, data_directory, "unused")
