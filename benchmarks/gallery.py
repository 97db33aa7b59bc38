"""Time gallery files of synthetic entries, and FAISS's flat index on as many vectors. It needs Linux.

    python benchmarks/gallery.py viper.model path/to/VIPeR 1000 100000 1000000

The entries are copies of the encodings of 256 crops, with each column shuffled independently. Times are
medians. The commands are timed with compiled bytecode and kernels, and with the file in the page cache.
"""

import argparse
import compileall
import os
import subprocess
import sys
import time
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import faiss
import numpy as np

import reidfuse
from reidfuse.data import read_images
from reidfuse.metrics import Descriptors
from reidfuse.pipeline import Entry, Gallery, Matcher, Workspace
from reidfuse.pipeline.gallery.codec import Codec
from reidfuse.pipeline.gallery.entries import write_entry
from reidfuse.pipeline.matching.encoding import encode_images

SAMPLE_SIZE = 256
MAX_COMPARED_SIZE = 200_000  # Above it, FAISS and `remove` are skipped.
# The child reports its own peak memory: ru_maxrss would include this process's memory at the fork.
CLI_PROGRAM = (
    "import atexit; from reidfuse.pipeline.cli import main; "
    "atexit.register(lambda: print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])); main()"
)


def read_clocks():
    times = os.times()
    return np.array([time.process_time() + times.children_user + times.children_system, time.perf_counter()])


def print_time(label, function, repeat_count=1):
    """Print the median wall time and CPU time of `function`, and return its last result."""
    samples = []
    for _ in range(repeat_count):
        start_times = read_clocks()
        result = function()
        samples.append(read_clocks() - start_times)
    cpu_ms, wall_ms = 1000 * np.median(samples, axis=0)
    print(f"  {label}: {wall_ms:,.1f} ms wall, {cpu_ms:,.1f} ms CPU")
    return result


def run_python(program, *arguments):
    return subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, check=True).stdout


def fill_gallery(gallery, rows, entry_count):
    with gallery._database.begin_transaction(write=True) as connection:
        for index in range(entry_count):
            labels = f"person {index // 4}", f"camera {index % 6}", None
            entry = Entry(0, f"{index:032x}", *labels, Path(f"/{index}.jpg"), None, None, datetime.now(UTC))
            entry_id = write_entry(connection, entry)
            for table, blob in zip(("encodings", "codes"), rows[index % len(rows)], strict=True):
                connection.execute(f"INSERT INTO {table} VALUES (?, ?)", [entry_id, blob])


def run_benchmark(model_path, matcher, records, rows, entry_count, path):
    probes, unused_records = records[:1], iter(records[1:])
    with Gallery.open(path, matcher) as gallery:
        fill_gallery(gallery, rows, entry_count)
        print(f"{entry_count:,} entries: {path.stat().st_size / 1e6:,.0f} MB")
        print_time("first search", lambda: gallery.search(probes))
        print_time("search", lambda: gallery.search(probes), 21)
        print_time("encoding the probe", lambda: matcher.embed(probes, role="probe"), 21)
        if entry_count <= MAX_COMPARED_SIZE:
            vectors = matcher.embed(records[:10], role="gallery")
            index = faiss.IndexFlatIP(vectors.shape[1])
            index.add(np.resize(vectors, (entry_count, vectors.shape[1])))
            print_time(f"FAISS on {index.d} values", lambda: index.search(vectors[:1], 10), 21)
        arguments = "query", model_path, path, probes[0].path
        output = print_time("reidfuse query", lambda: run_python(CLI_PROGRAM, *arguments), 5)
        print(f"  its peak memory: {int(output.split()[-1]) * 1024 / 1e9:.2f} GB")
        print_time("add 10", lambda: gallery.add(islice(unused_records, 10)), 7)
        print_time("search after add", lambda: gallery.search(probes))
        if entry_count <= MAX_COMPARED_SIZE:
            print_time("remove 4", lambda: gallery.remove(person="person 1"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("crops", type=Path, help=f"at least {SAMPLE_SIZE} images")
    parser.add_argument("sizes", type=int, nargs="+")
    arguments = parser.parse_args()
    for directory in reidfuse.__path__:
        for package in Path(directory).glob("*/__init__.py"):
            compileall.compile_dir(package.parent, quiet=1)
    matcher = Matcher.load(arguments.model, Workspace(jobs=1, cache=False))
    records, rng = read_images([arguments.crops], check=False).records[:SAMPLE_SIZE], np.random.default_rng(0)
    encodings = encode_images(matcher.model_, records, None, matcher.workspace)
    shuffled_encodings = {
        group_index: Descriptors(rng.permuted(np.tile(X.values, (20, 1)), axis=0))
        for group_index, X in encodings.items()
    }
    rows = Codec(matcher.model_).pack(shuffled_encodings)
    print_time(
        "importing OpenCV, numba and scikit-learn", lambda: run_python("import cv2, numba, sklearn"), 3
    )
    for entry_count in arguments.sizes:
        with TemporaryDirectory() as directory:
            run_benchmark(arguments.model, matcher, records, rows, entry_count, Path(directory, "a.gallery"))


if __name__ == "__main__":
    main()
