import os
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

from reidfuse.pipeline import Workspace
from reidfuse.pipeline.runtime.temporary import exit_on_termination

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")

PROGRAM = """
import sys, time
from reidfuse.pipeline.runtime.workspace import Workspace

def write_entries(feature_cache, namespace):
    for index in range(6000):
        feature_cache.write(namespace, str(index), [1.0])
        time.sleep(0.01)

with Workspace(jobs=int(sys.argv[1]), cache=False) as workspace:
    list(workspace.map(write_entries, [(workspace.feature_cache, name) for name in "ab"], "Writing"))
"""


@pytest.mark.parametrize(("signal_name", "jobs"), [("SIGTERM", 2), ("SIGHUP", 1)])
def test_signal_deletes_descriptors_and_stops_workers(signal_name, jobs, tmp_path):
    command, signal_number = [sys.executable, "-c", PROGRAM, str(jobs)], getattr(signal, signal_name)
    # Under nohup, the child would ignore SIGHUP.
    previous_handler = signal.signal(signal_number, signal.SIG_DFL)
    process = subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)})
    signal.signal(signal_number, previous_handler)
    with process:
        while process.poll() is None and not any(tmp_path.glob("reidfuse-*/*/*/a/0")):
            time.sleep(0.05)
        children = psutil.Process(process.pid).children()
        workers = [child for child in children if "LokyProcess" in " ".join(child.cmdline())]

        process.send_signal(signal_number)

        assert process.wait(50) == 128 + signal_number
    assert len(workers) == (jobs if jobs > 1 else 0)
    assert not any(worker.is_running() for worker in workers)
    assert list(tmp_path.iterdir()) == []


def test_write_after_job_does_not_recreate_temporary_cache():
    with Workspace(jobs=1, cache=False) as workspace:
        feature_cache = workspace.feature_cache

    feature_cache.write("namespace", "key", np.ones(3))

    assert not feature_cache.directory.parent.exists()


def test_ignored_signal_stays_ignored_and_default_is_restored():
    previous_handlers = (
        signal.signal(signal.SIGHUP, signal.SIG_IGN),
        signal.signal(signal.SIGTERM, signal.SIG_DFL),
    )
    try:
        with exit_on_termination():
            assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
            assert callable(signal.getsignal(signal.SIGTERM))
        assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    finally:
        signal.signal(signal.SIGHUP, previous_handlers[0])
        signal.signal(signal.SIGTERM, previous_handlers[1])
