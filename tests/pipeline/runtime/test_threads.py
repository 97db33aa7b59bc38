import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cv2
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from reidfuse.pipeline import Workspace
from reidfuse.pipeline.runtime import threads


def get_blas_thread_counts():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


@pytest.fixture
def two_blas_threads():
    with threads.limit_threads():  # Load every BLAS library.
        pass
    with ThreadPoolExecutor(1) as pool:  # A thread that has ended no longer controls OpenBLAS's limit.
        limiter = pool.submit(threadpool_limits, 2).result()
    yield
    with limiter:
        pass


@pytest.mark.usefixtures("two_blas_threads")
@pytest.mark.parametrize("is_shared", [True, False])
def test_overlapping_jobs_restore_thread_counts_after_last_job(is_shared):
    first_workspace = Workspace(jobs=1, cache=False)
    second_workspace = first_workspace if is_shared else Workspace(jobs=1, cache=False)
    with ThreadPoolExecutor(1) as executor:
        expected = get_blas_thread_counts(), cv2.getNumThreads()
        with first_workspace:
            executor.submit(second_workspace.__enter__).result()
            directory = second_workspace.feature_cache.directory

        assert executor.submit(get_blas_thread_counts).result() <= {1}
        assert directory.exists()
        executor.submit(second_workspace.__exit__).result()
        assert (get_blas_thread_counts(), cv2.getNumThreads()) == expected
        assert not directory.exists()


def test_torch_loaded_during_job_is_limited_until_job_ends(monkeypatch):
    thread_counts = [8]
    torch = SimpleNamespace(get_num_threads=lambda: thread_counts[-1], set_num_threads=thread_counts.append)
    monkeypatch.delitem(sys.modules, "torch", raising=False)

    with Workspace(jobs=1) as workspace:
        monkeypatch.setitem(sys.modules, "torch", torch)
        with workspace:
            pass
        assert thread_counts[-1] == 1

    assert thread_counts[-1] == 8
