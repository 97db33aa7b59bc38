"""Run a command, and print its wall time and the peak memory of its processes.

    python benchmarks/measure.py reidfuse evaluate Market-1501 --no-cache

Memory is sampled ten times a second. It is the resident set size, excluding mapped files on Linux.
"""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

SAMPLE_SECONDS = 0.1
MAX_REPEATED_SECONDS, REPETITION_COUNT = 4, 3


class MemoryMonitor:
    """A context manager that samples the peak total memory of a process and its children."""

    def __init__(self, pid=None):
        self.peak_bytes = 0
        self._root = psutil.Process(pid)
        self._stop_event = threading.Event()
        self._sampler = threading.Thread(target=self._sample_memory, daemon=True)

    def __enter__(self):
        self._sampler.start()
        return self

    def __exit__(self, *exception_info):
        self._stop_event.set()
        self._sampler.join()

    def __str__(self):
        return f"{self.peak_bytes / 1e9:.2f} GB"

    def _sample_memory(self):
        while not self._stop_event.wait(SAMPLE_SECONDS):
            with suppress(psutil.NoSuchProcess):
                resident_sizes = [
                    _get_resident_bytes(process)
                    for process in (self._root, *self._root.children(recursive=True))
                ]
                self.peak_bytes = max(self.peak_bytes, sum(resident_sizes))


def _get_resident_bytes(process):
    try:
        memory = process.memory_info()
    except psutil.Error:  # The process has exited.
        return 0
    return memory.rss - getattr(memory, "shared", 0)


@dataclass(frozen=True)
class Measurement:
    seconds: float
    memory: MemoryMonitor
    returncode: int
    stdout: str | None
    stderr: str | None


def measure_command(command, **options):
    """Run `command` and wait for it to exit. `options` are passed to `subprocess.Popen`."""
    start_time = time.perf_counter()
    with subprocess.Popen(command, text=True, **options) as process, MemoryMonitor(process.pid) as memory:
        output = process.communicate()
        return Measurement(time.perf_counter() - start_time, memory, process.returncode, *output)


def measure_fastest(run_command, *arguments):
    """Return the fastest of `REPETITION_COUNT` runs, or one run that exceeds `MAX_REPEATED_SECONDS`."""
    measurements = [run_command(*arguments)]
    while measurements[0].seconds < MAX_REPEATED_SECONDS and len(measurements) < REPETITION_COUNT:
        measurements.append(run_command(*arguments))
    return min(measurements, key=lambda measurement: measurement.seconds)


def run_cli(*arguments, **environment):
    return run_python("-c", "from reidfuse.pipeline.cli import main; main()", *arguments, **environment)


def run_python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    measurement = measure_command(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=os.environ | environment
    )
    if measurement.returncode:
        raise RuntimeError(f"{command} failed:\n{measurement.stderr}")
    return measurement


def main():
    if sys.argv[1:] in ([], ["-h"], ["--help"]):
        sys.exit(__doc__)
    try:
        measurement = measure_command(sys.argv[1:])
    except OSError as error:
        sys.exit(f"Cannot run {sys.argv[1]}: {error.strerror}.")
    print(f"{measurement.seconds:.1f} s; peak memory {measurement.memory}.", file=sys.stderr)
    sys.exit(measurement.returncode)


if __name__ == "__main__":
    main()
