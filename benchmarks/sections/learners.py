"""Every learner on one fold: fitting, then all test distances."""

import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import plain
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from timing import Reference, Row, make_baseline, make_scaling_row, time_functions

from reidfuse.extractors import LOMO, StripeFeature
from reidfuse.metrics import ITML, LEARNERS, XQDA, Descriptors, cmc

FOLD_COUNT, WARMUP_PERSON_COUNT = 10, 12
PEER_COMPONENT_COUNT = 100

# The time complexity of each algorithm, for n training images of d features.
PCA_COMPLEXITY = "principal components need n × d × min(n, d)"
SPAN_COMPLEXITY = "cubic in images up to the dimension, then linear"
ANCHOR_COMPLEXITY = "cubic in images up to 2,000 anchors, then linear"
TRIPLET_COMPLEXITY = "linear in pairs up to 1,000, times the steps taken"
COMPLEXITY = {
    **dict.fromkeys(["kissme", "lfda", "itml", "lmnn", "cvdca", "rmllc"], PCA_COMPLEXITY),
    **dict.fromkeys(["klfda", "nfst"], ANCHOR_COMPLEXITY),
    **dict.fromkeys(["prdc", "rdml"], TRIPLET_COMPLEXITY),
    "xqda": SPAN_COMPLEXITY,
    "camera-lda": f"{SPAN_COMPLEXITY}, and cubic in people",
}


def generate_rows(inputs):
    images = inputs.read_images()
    X = extract_histograms(images)
    yield from generate_learner_rows(X, inputs.options.large)
    if inputs.options.metric_learn:
        yield from generate_metric_learn_rows(X, inputs.options.metric_learn, inputs.temp_directory)
    yield from generate_lomo_xqda_rows(LOMO().transform(images))


def extract_histograms(images):
    histograms = StripeFeature().transform(images)
    return np.sqrt(histograms / histograms.sum(axis=1, keepdims=True))


def generate_learner_rows(X, include_large):
    train, test = split_persons(len(X) // 2, seed=0)
    fold, warmup = (
        select_matrices(X, train, test),
        select_matrices(X, train[:WARMUP_PERSON_COUNT], test[:WARMUP_PERSON_COUNT]),
    )
    large_train = generate_large_training_set(X, train) if include_large else None
    peers = {
        "xqda": Reference("plain.compute_xqda_distances", run_plain_xqda),
        "kissme": Reference("NumPy on scikit-learn's randomized PCA", run_plain_kissme),
    }
    for name, learner_class in LEARNERS.items():
        reference = peers.get(
            name, make_baseline("plain.compute_xqda_distances, another method", run_plain_xqda)
        )
        function = partial(fit_and_score, learner_class)
        seconds, reference_seconds = time_functions(function, reference.run, arguments=fold)
        yield Row(
            f"{name}, {len(train):,} people, {X.shape[1]:,} dimensions", seconds, reference_seconds, reference
        )
        if include_large:
            [large_seconds] = time_functions(
                function, arguments=(large_train, *fold[1:]), warmup_arguments=warmup
            )
            yield make_scaling_row(
                f"{name}, {len(large_train) // 2:,} training people",
                seconds,
                large_seconds,
                COMPLEXITY.get(name, ""),
            )


def generate_metric_learn_rows(X, python_path, temp_directory):
    """Time only `fit`. Both implementations get the same principal components, and ITML the same pairs."""
    fold = select_matrices(X.astype(np.float64), *split_persons(len(X) // 2, seed=0))
    pca = PCA(min(PEER_COMPONENT_COUNT, len(fold[0]) - 1), random_state=0).fit(fold[0])
    train, probes, gallery = map(pca.transform, fold)
    persons, cameras = make_labels(train)
    pairs, signs = ITML().sample_constraints(persons, cameras.astype(str))
    input_path, output_path = temp_directory / "training.npz", temp_directory / "learned.npz"
    np.savez(input_path, train=train, persons=persons, pairs=pairs, signs=signs)
    script_path = Path(__file__).parents[1] / "metric_learn_run.py"

    def format_rank1(distances):
        return f"{100 * cmc(distances, range(len(probes)), range(len(gallery)))[0]:.1f} %"

    for name in "lfda", "itml", "lmnn":
        command = [python_path, script_path, name, input_path, output_path]
        if subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode:
            raise ValueError(
                f"{python_path} cannot run metric-learn. {script_path} has the installation steps."
            )
        with np.load(output_path) as peer_output:
            reference_seconds, projection = float(peer_output["seconds"]), peer_output["projection"]
        reference_distances = cdist(probes @ projection, gallery @ projection)
        learner = LEARNERS[name]()
        [seconds] = time_functions(learner.fit, arguments=(train, persons, cameras))
        distances = learner.pairwise(probes, gallery)
        note = f"rank-1 {format_rank1(distances)} against its {format_rank1(reference_distances)}"
        job = f"{name}, fitting only, {len(train) // 2:,} people, {train.shape[1]} components"
        yield Row(job, seconds, reference_seconds, Reference("metric-learn"), note)


def generate_lomo_xqda_rows(X):
    folds = [split_persons(len(X) // 2, seed) for seed in range(FOLD_COUNT)]
    warmup = [rows[:WARMUP_PERSON_COUNT] for rows in folds[0]]
    job, peer = f"xqda, {X.shape[1]:,} dimensions", Reference("plain.compute_xqda_distances")
    function = partial(fit_and_score, XQDA)
    yield Row(
        f"{job}, one fold",
        *time_functions(
            function,
            run_plain_xqda,
            arguments=select_matrices(X, *folds[0]),
            warmup_arguments=select_matrices(X, *warmup),
        ),
        peer,
    )

    def run_folds(folds):
        tabulated_X = Descriptors(X).build_table(XQDA().comparison)
        return [function(*select_matrices(tabulated_X, *fold)) for fold in folds]

    def run_reference_folds(folds):
        return [run_plain_xqda(*select_matrices(X, *fold)) for fold in folds]

    times = time_functions(run_folds, run_reference_folds, arguments=[folds], warmup_arguments=[[warmup]])
    yield Row(f"{job}, {FOLD_COUNT} folds", *times, peer, "with the Gram matrix shared between folds")


def split_persons(person_count, seed):
    """Return the training and the test rows, each of shape (n_people, 2)."""
    return np.array_split(
        np.random.default_rng(seed).permutation(np.arange(2 * person_count).reshape(-1, 2)), 2
    )


def select_matrices(X, train, test):
    """Return the training descriptors, ordered by person, then the probes and the gallery."""
    return X[train.ravel()], X[test[:, 0]], X[test[:, 1]]


def make_labels(train):
    """Return the persons and the cameras."""
    return np.divmod(np.arange(len(train)), 2)


def generate_large_training_set(X, train):
    """Return 10 times as many synthetic persons, each combining six stripes of different real persons."""
    rng = np.random.default_rng(0)
    return np.hstack(
        [stripe[rng.choice(train, 10 * len(train)).ravel()] for stripe in np.split(X, 6, axis=1)]
    )


def fit_and_score(learner_class, train, probes, gallery):
    learner = learner_class().fit(train, *make_labels(train))
    return learner.pairwise(probes, gallery, [0] * len(probes), [1] * len(gallery))


def run_plain_xqda(train, probes, gallery):
    return plain.compute_xqda_distances(train[::2], train[1::2], probes, gallery)


def run_plain_kissme(train, probes, gallery):
    pca = PCA(min(34, len(train) // 4), random_state=0)
    points = pca.fit_transform(train)
    points_a, points_b = points[::2], points[1::2]
    metric = np.linalg.inv(np.cov((points_a - points_b).T)) - np.linalg.inv(
        np.cov((points_a - np.roll(points_b, 1, axis=0)).T)
    )
    probe_points, gallery_points = pca.transform(probes), pca.transform(gallery)
    return (
        ((probe_points @ metric) * probe_points).sum(1)[:, None]
        + ((gallery_points @ metric) * gallery_points).sum(1)
        - 2 * probe_points @ metric @ gallery_points.T
    )
