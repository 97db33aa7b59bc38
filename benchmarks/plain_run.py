"""The plain baselines as standalone programs, for the `runs` section.

    python benchmarks/plain_run.py gog|system JOB.json

JOB.json holds "paths", "pairs" (the indices of each person's two images) and "folds" (the fold count).
`gog` extracts descriptors on one thread. `system` adds LOMO, and XQDA on each, over two processes.
"""

import json
import sys
from pathlib import Path

import cv2
import numpy as np
import plain
from joblib import Parallel, delayed, parallel_config
from threadpoolctl import threadpool_limits

BATCH_SIZE = 32


def extract_descriptors(extract_descriptor, paths):
    cv2.setNumThreads(1)
    images = (cv2.resize(cv2.imread(path, cv2.IMREAD_COLOR_RGB), (48, 128)) for path in paths)
    return np.array([extract_descriptor(image) for image in images], np.float32)


def run_fold(X, pairs, seed):
    train, test = np.array_split(np.random.default_rng(seed).permutation(pairs), 2)
    return plain.compute_xqda_distances(*X[train.T], *X[test.T])


def run_system(paths, pairs, folds):
    batches = [paths[start : start + BATCH_SIZE] for start in range(0, len(paths), BATCH_SIZE)]
    with parallel_config("loky", n_jobs=2, inner_max_num_threads=1):
        for extract_descriptor in plain.extract_gog, plain.extract_lomo:
            X = np.concatenate(
                Parallel()(delayed(extract_descriptors)(extract_descriptor, batch) for batch in batches)
            )
            Parallel()(delayed(run_fold)(X, np.array(pairs), seed) for seed in range(folds))


if __name__ == "__main__":
    job = json.loads(Path(sys.argv[2]).read_bytes())
    with threadpool_limits(1):
        if sys.argv[1] == "system":
            run_system(**job)
        else:
            extract_descriptors(plain.extract_gog, job["paths"])
