"""The time of the main jobs for ten times as many persons."""

from functools import partial

from measure import run_cli
from timing import make_scaling_row, time_functions

from reidfuse.data import write_demo
from reidfuse.metrics import CameraLDA
from sections import learners

MAX_OUTPUTS = 256


def generate_rows(inputs):
    yield from time_camera_lda(inputs)
    person_counts = inputs.options.growth_people, 10 * inputs.options.growth_people
    small_runs, large_runs = (dict(measure_commands(inputs, person_count)) for person_count in person_counts)
    for job, large_run in large_runs.items():
        job_name = f"{job}, {person_counts[1]:,} synthetic persons"
        yield make_scaling_row(job_name, small_runs[job].seconds, large_run.seconds, str(large_run.memory))


def time_camera_lda(inputs):
    X = learners.extract_histograms(inputs.read_images())
    train, test = learners.split_persons(len(X) // 2, seed=0)
    fold, large_train = (
        learners.select_matrices(X, train, test),
        learners.generate_large_training_set(X, train),
    )
    for max_outputs in None, MAX_OUTPUTS:
        function = partial(learners.fit_and_score, partial(CameraLDA, max_outputs=max_outputs))
        [seconds] = time_functions(function, arguments=fold, min_round_count=5)
        [large_seconds] = time_functions(function, arguments=(large_train, *fold[1:]), warmup_arguments=fold)
        job = f"`CameraLDA({max_outputs=})`, {10 * len(train):,} persons, {X.shape[1]:,} dimensions"
        yield make_scaling_row(job, seconds, large_seconds)


def measure_commands(inputs, person_count):
    """Yield each command's name and measurement. The commands after `fit` read its cached descriptors."""
    directory = inputs.temp_directory / f"growth-{person_count}"
    data_directory, model_path = write_demo(directory / "data", n_people=person_count), directory / "model"
    gallery_path, cache_options = directory / "gallery", ("--cache", directory / "cache")
    yield "`evaluate --folds 1`", run_cli("evaluate", data_directory, "--folds", 1, "--no-cache")
    yield (
        "`fit --preset fast`",
        run_cli("fit", data_directory, "--preset", "fast", "--out", model_path, *cache_options),
    )
    yield (
        "`gallery add`, cached",
        run_cli("gallery", "add", gallery_path, data_directory, "--model", model_path, *cache_options),
    )
    yield (
        "`query`",
        run_cli("query", model_path, gallery_path, next(data_directory.glob("*/*")), *cache_options),
    )
