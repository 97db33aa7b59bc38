"""Interleaved timing of functions, and the rows of the result table."""

import math
import time
from dataclasses import dataclass

import numpy as np

SAMPLE_SECONDS, TIME_BUDGET_SECONDS, MAX_ROUNDS = 0.01, 0.25, 9
HEADER = "| Section | Job | Ours | Reference | Reference time | Ratio | Note |\n" + "| --- " * 7 + "|"


@dataclass(frozen=True)
class Reference:
    """A reference implementation. A peer does the same job; a baseline only provides a time scale."""

    name: str
    run: object = None
    is_peer: bool = True

    def __str__(self):
        return self.name if self.is_peer else f"baseline: {self.name}"


def make_baseline(name, run=None):
    return Reference(name, run, is_peer=False)


@dataclass(frozen=True)
class Row:
    job: str
    seconds: float
    reference_seconds: float
    reference: Reference
    note: str = ""

    @property
    def ratio(self):
        return self.reference_seconds / self.seconds

    def format_markdown(self, section):
        ratio = (
            f"{format_number(self.ratio)}×" if self.reference.is_peer else f"({format_number(self.ratio)}×)"
        )
        cells = (
            section,
            self.job,
            format_duration(self.seconds),
            self.reference,
            format_duration(self.reference_seconds),
            ratio,
            self.note,
        )
        return f"| {' | '.join(map(str, cells))} |"


def make_process_row(job, measurement, reference_measurement, reference):
    """Return the row of two results of `measure_command`, with the first one's peak memory as the note."""
    note = str(measurement.memory) if measurement.memory.peak_bytes else ""
    return Row(job, measurement.seconds, reference_measurement.seconds, reference, note)


def make_scaling_row(job, small_seconds, large_seconds, note=""):
    """Return the row of a job at ten times the input size, with linear scaling as the baseline."""
    growth_note = f"grows {large_seconds / small_seconds:.1f} times from {format_duration(small_seconds)}"
    note = "; ".join(filter(None, [growth_note, note]))
    return Row(
        job, large_seconds, 10 * small_seconds, make_baseline("10 × the time at a tenth of the size"), note
    )


def time_functions(*functions, arguments=(), warmup_arguments=None, min_round_count=1):
    """Return the minimum CPU time of each function on `arguments`, over interleaved repetitions.

    Each function first runs untimed, on `warmup_arguments` if they are given. There are at least
    `min_round_count` repetitions.
    """
    call_counts = []
    for function in functions:
        warmup_seconds = _time_calls(function, arguments if warmup_arguments is None else warmup_arguments, 1)
        call_counts.append(1 if warmup_arguments else math.ceil(SAMPLE_SECONDS / max(warmup_seconds, 1e-4)))
    rounds, start_time = [], time.process_time()
    while len(rounds) < min_round_count or (
        len(rounds) < MAX_ROUNDS and time.process_time() - start_time < TIME_BUDGET_SECONDS
    ):
        rounds.append(
            [
                _time_calls(function, arguments, call_count)
                for function, call_count in zip(functions, call_counts, strict=True)
            ]
        )
    return np.min(rounds, axis=0).tolist()


def _time_calls(function, arguments, call_count):
    start_time = time.process_time()
    for _ in range(call_count):
        function(*arguments)
    return (time.process_time() - start_time) / call_count


def run_in_batches(function, batch_size, samples):
    for start in range(0, len(samples), batch_size):
        function(samples[start : start + batch_size])


def format_number(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:.1f}" if number >= 0.995 else f"{number:.2g}"


def format_duration(seconds):
    return f"{format_number(seconds)} s" if seconds >= 0.9995 else f"{format_number(1000 * seconds)} ms"
