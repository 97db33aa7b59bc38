"""Every normalizer (fitted, then applied) and every weighting, on generated distances."""

from functools import partial
from importlib.util import find_spec

import numba
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from timing import Reference, Row, make_baseline, make_scaling_row, time_functions

from reidfuse.fusion import NORMALIZERS, WEIGHTINGS, ScoreFusion, Trial, fit_normalizers, normalize

FEATURE_COUNT, PERSON_COUNT, LARGE_PERSON_COUNT = 84, 316, 1000
LARGE_REPETITION_COUNT = 4
RANX_FEATURE_COUNT = 2  # ranx stores a dictionary entry per pair, and runs a grid search over the weights.
COMPLEXITY = {
    "normalizer far": "n log n in pairs",
    "weighting eer": "n log n in pairs",
    "weighting equal": "at most linear in pairs",
    "weighting proper": "linear in pairs, times the sweeps taken",
    "weighting listwise": "linear in pairs, times the steps taken",
}


def generate_rows(inputs):
    trial, warmup_trial = generate_trial(FEATURE_COUNT, PERSON_COUNT), generate_trial(2, 20)
    large_trial = generate_trial(FEATURE_COUNT, LARGE_PERSON_COUNT) if inputs.options.large else None
    methods = {f"normalizer {name}": partial(fit_and_normalize, name) for name in NORMALIZERS}
    methods |= {f"weighting {name}": partial(fit_weighting, name) for name in WEIGHTINGS}
    for name, function in methods.items():
        reference = PEERS.get(
            name,
            make_baseline("sorting each feature's distances", lambda distances, *_: np.sort(distances, None)),
        )
        seconds, reference_seconds = time_functions(
            function,
            partial(apply_per_feature, reference.run),
            arguments=[trial],
            warmup_arguments=[warmup_trial],
        )
        yield Row(f"{name}, {format_size(trial)}", seconds, reference_seconds, reference)
        if large_trial:
            # Take the minimum, because page faults for this much memory are slow in a virtual machine.
            [large_seconds] = min(
                time_functions(function, arguments=[large_trial], warmup_arguments=[warmup_trial])
                for _ in range(LARGE_REPETITION_COUNT)
            )
            yield make_scaling_row(
                f"{name}, {format_size(large_trial)}",
                seconds,
                large_seconds,
                COMPLEXITY.get(name, "linear in pairs"),
            )
    if find_spec("ranx"):
        yield from generate_ranx_rows(generate_trial(RANX_FEATURE_COUNT, PERSON_COUNT), warmup_trial)


def generate_trial(feature_count, person_count):
    """Return correlated features of unequal accuracy, with each probe's match on the diagonal."""
    rng = np.random.default_rng(0)
    genuine = np.eye(person_count, dtype=bool)
    distances = rng.standard_normal((feature_count, person_count, person_count), np.float32)
    distances += 0.7 * rng.standard_normal(genuine.shape, np.float32)
    distances[:, genuine] -= rng.uniform(0.5, 2, (feature_count, 1))
    return Trial(distances, genuine, ~genuine)


def format_size(trial):
    return f"{len(trial.distances)} features × {trial.genuine.size:,} pairs"


def fit_and_normalize(name, trial):
    return normalize(trial, fit_normalizers(name, [trial]))


def fit_weighting(name, trial):
    return WEIGHTINGS[name]().fit([trial])


def apply_per_feature(peer, trial):
    return [peer(distances, trial.genuine, trial.impostor) for distances in trial.distances]


def apply_scaler(scaler, distances, genuine, impostor):
    return scaler().fit_transform(distances.reshape(-1, 1))


def apply_logistic(distances, genuine, impostor):
    scores = distances.reshape(-1, 1)
    return LogisticRegression(class_weight="balanced").fit(scores, genuine.ravel()).predict_proba(scores)


def compute_far(distances, genuine, impostor):
    return np.searchsorted(np.sort(distances[impostor]), distances) / impostor.sum()


def compute_dprime(distances, genuine, impostor):
    genuine_scores, impostor_scores = distances[genuine], distances[impostor]
    return (impostor_scores.mean() - genuine_scores.mean()) / np.sqrt(
        genuine_scores.var() + impostor_scores.var()
    )


def compute_ranks(distances, genuine, impostor):
    return np.take_along_axis(genuine, distances.argsort(axis=1), axis=1).argmax(axis=1)


PEERS = {
    "normalizer zscore": Reference("scikit-learn StandardScaler", partial(apply_scaler, StandardScaler)),
    "normalizer minmax": Reference("scikit-learn MinMaxScaler", partial(apply_scaler, MinMaxScaler)),
    "normalizer logistic": Reference("scikit-learn LogisticRegression", apply_logistic),
    "normalizer far": Reference("NumPy sort, searchsorted", compute_far),
    "weighting eer": Reference(
        "scikit-learn roc_curve", lambda distances, mask, _: roc_curve(mask.ravel(), -distances.ravel())
    ),
    "weighting dprime": Reference("NumPy mean, var", compute_dprime),
    **{
        f"weighting {name}": Reference("NumPy argsort", compute_ranks) for name in ("rank1", "rank10", "nauc")
    },
}


def generate_ranx_rows(trial, warmup_trial):
    import ranx
    from ranx.normalization import min_max_norm, zmuv_norm

    numba.set_num_threads(1)

    def convert_to_ranx(trial):
        names = [str(person) for person in range(len(trial.genuine))]
        runs = [
            ranx.Run(
                {name: dict(zip(names, row, strict=True)) for name, row in zip(names, matrix, strict=True)}
            )
            for matrix in (-trial.distances).tolist()
        ]
        return trial, runs, ranx.Qrels({name: {name: 1} for name in names})

    fusion = ScoreFusion("zscore", "equal").fit_trials([trial])
    weights = {"weights": fusion.weights_.tolist()}
    cases = {
        "normalizer zscore": (
            partial(fit_and_normalize, "zscore"),
            Reference("ranx zmuv_norm", lambda runs, _: [zmuv_norm(run) for run in runs]),
        ),
        "normalizer minmax": (
            partial(fit_and_normalize, "minmax"),
            Reference("ranx min_max_norm", lambda runs, _: [min_max_norm(run) for run in runs]),
        ),
        "weighted sum of z-scores": (
            lambda trial: fusion.transform(trial.distances),
            Reference("ranx fuse", lambda runs, _: ranx.fuse(runs, "zmuv", "wsum", weights)),
        ),
        "weighting listwise": (
            partial(fit_weighting, "listwise"),
            Reference(
                "ranx optimize_fusion, a grid search",
                lambda runs, qrels: ranx.optimize_fusion(qrels, runs, None, "wsum", show_progress=False),
            ),
        ),
    }
    arguments, warmup_arguments = convert_to_ranx(trial), convert_to_ranx(warmup_trial)
    for name, (function, reference) in cases.items():
        times = time_functions(
            lambda trial, *_, function=function: function(trial),
            lambda _, *ranx_arguments, reference=reference: reference.run(*ranx_arguments),
            arguments=arguments,
            warmup_arguments=warmup_arguments,
        )
        yield Row(f"{name}, {format_size(trial)}", *times, reference)
