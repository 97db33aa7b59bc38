"""Fit one of metric-learn's learners, and save its projection and CPU time. `run.py` calls this.

metric-learn 0.7 does not run on current scikit-learn, so it needs a separate environment:

    python -m venv peer && peer/bin/pip install metric-learn "scikit-learn<1.8"
    python benchmarks/run.py VIPeR --only learners --metric-learn peer/bin/python

Each learner uses its default parameters, unless they fail or lower its accuracy. ITML gets inputs of unit
variance, on which it is both faster and more accurate.
"""

import sys
import time
import warnings

import metric_learn
import numpy as np
from threadpoolctl import threadpool_limits


def main(learner_name, input_path, output_path):
    arrays = np.load(input_path)
    X, persons = arrays["train"], arrays["persons"]
    learner, arguments = {
        "lfda": (metric_learn.LFDA(n_components=min(40, X.shape[1]), embedding_type="plain"), (X, persons)),
        "itml": (metric_learn.ITML(), (X[arrays["pairs"]] / X.std(), arrays["signs"])),
        "lmnn": (metric_learn.LMNN(n_neighbors=1), (X, persons)),
    }[learner_name]
    seconds = []
    while len(seconds) < 9 and sum(seconds) < 2:  # Report the minimum, as `time_functions` does.
        start_time = time.process_time()
        learner.fit(*arguments)
        seconds.append(time.process_time() - start_time)
    np.savez(output_path, seconds=min(seconds), projection=learner.components_.T)


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    with threadpool_limits(1):
        main(*sys.argv[1:])
