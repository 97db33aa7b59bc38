"""Wall time of commands and programs in new processes."""

import json
from pathlib import Path

import numpy as np
from measure import measure_fastest, run_cli, run_python
from PIL import Image
from timing import Reference, Row, make_baseline, make_process_row

from reidfuse.data import read_image, write_demo
from reidfuse.data.demo.site import write_demo_site

PRESETS = ("fast", "classic", "paper")
SYSTEM_BASELINE = make_baseline("the plain system")
PLAIN_SCRIPT = Path(__file__).parents[1] / "plain_run.py"
GOG_PROGRAM = (
    "import json, sys; from reidfuse.extractors import GOG; "
    "GOG().transform(json.load(open(sys.argv[1]))['paths'])"
)
EVALUATE_PROGRAM = (
    "import sys; from reidfuse.pipeline import evaluate; evaluate(sys.argv[1], cache=False, jobs=2)"
)
FIT_PROGRAM = (
    "import glob, sys; from reidfuse.pipeline import Matcher, Workspace; "
    "Matcher(workspace=Workspace(cache=False)).fit(glob.glob(sys.argv[1] + '/*'))"
)
LINK_PROGRAM = (
    "import sys; from reidfuse.pipeline import Workspace, link_tracks; "
    "link_tracks(sys.argv[1], workspace=Workspace(cache=False))"
)
STARTUP_PROGRAM = (
    "import cv2, numba; from numba.core.registry import cpu_target; cpu_target.target_context.refresh()"
)
SMALL_PERSON_COUNT, LARGE_CROP_SIZE = 24, (128, 256)
UNLABELLED_CROP_COUNT = 200


def generate_rows(inputs):
    yield from time_first_run(inputs)
    system_run = run_python(PLAIN_SCRIPT, "system", inputs.write_job())
    for time_commands in time_evaluations, time_other_commands:
        yield from time_commands(inputs, system_run)
    yield from time_extraction(inputs)
    yield from time_unlabelled_jobs(inputs)


def time_first_run(inputs):
    """Time numba's compilation, and populate its default cache for the other rows."""
    small_dataset = write_demo(inputs.temp_directory / "small", n_people=SMALL_PERSON_COUNT)
    command = "evaluate", small_dataset, "--no-cache", "--folds", 1, "--jobs", 1
    run_cli(*command, "--preset", "paper")
    first_run = run_cli(*command, NUMBA_CACHE_DIR=str(inputs.temp_directory / "numba"))
    yield make_process_row(
        "first `evaluate` after an install, 48 crops",
        first_run,
        measure_fastest(run_cli, *command),
        make_baseline("later runs"),
    )


def time_evaluations(inputs, system_run):
    split_options = () if inputs.options.splits is None else ("--splits", inputs.options.splits)
    for preset in PRESETS:
        command = (
            "evaluate",
            inputs.data_directory,
            *split_options,
            "--preset",
            preset,
            "--no-cache",
            "--json",
        )
        serial_run, parallel_run = (run_cli(*command, "--jobs", jobs) for jobs in (1, 2))
        serial_result, parallel_result = json.loads(serial_run.stdout), json.loads(parallel_run.stdout)
        np.testing.assert_equal(
            parallel_result["folds"], serial_result["folds"], "The results depend on --jobs."
        )
        job = f"`evaluate --preset {preset}`"
        yield make_process_row(job, parallel_run, system_run, SYSTEM_BASELINE)
        stage_speedups = [
            f"{stage} {serial_result['seconds'][stage] / parallel_result['seconds'][stage]:.1f}×"
            for stage in ("extract", "compare", "folds")
        ]
        yield Row(
            job,
            parallel_run.seconds,
            serial_run.seconds,
            make_baseline("`--jobs 1`"),
            ", ".join(stage_speedups),
        )
    yield make_process_row(
        "a script calling `evaluate`",
        run_python("-c", EVALUATE_PROGRAM, inputs.data_directory),
        system_run,
        SYSTEM_BASELINE,
    )
    resized_run = run_cli("evaluate", write_resized_dataset(inputs), "--no-cache", "--jobs", 2)
    yield make_process_row(
        f"`evaluate`, crops of {LARGE_CROP_SIZE[1]}×{LARGE_CROP_SIZE[0]}",
        resized_run,
        system_run,
        SYSTEM_BASELINE,
    )


def time_extraction(inputs):
    options = "--features", "gog", "--no-cache", "--jobs", 1, "--out", inputs.temp_directory / "gog.npz"
    peer = Reference("a script calling plain.extract_gog")
    for size_label, input_path, job_path in (
        ("1 crop", inputs.dataset.records[0].path, inputs.write_job(1)),
        (f"{len(inputs.dataset.records):,} crops", inputs.data_directory, inputs.write_job()),
    ):
        reference_measurement = measure_fastest(run_python, PLAIN_SCRIPT, "gog", job_path)
        yield make_process_row(
            f"`extract --features gog --jobs 1`, {size_label}",
            measure_fastest(run_cli, "extract", input_path, *options),
            reference_measurement,
            peer,
        )
        yield make_process_row(
            f"a script calling `GOG().transform`, {size_label}",
            measure_fastest(run_python, "-c", GOG_PROGRAM, job_path),
            reference_measurement,
            peer,
        )
        if size_label == "1 crop":
            yield make_process_row(
                "starting OpenCV and numba only",
                measure_fastest(run_python, "-c", STARTUP_PROGRAM),
                reference_measurement,
                make_baseline(peer.name),
            )


def time_other_commands(inputs, system_run):
    model_path, cache_options = inputs.temp_directory / "model", ("--cache", inputs.temp_directory / "cache")
    yield make_process_row("`demo`", run_cli("demo", "--no-cache", "--jobs", 2), system_run, SYSTEM_BASELINE)
    yield make_process_row(
        "`fit`",
        run_cli("fit", inputs.data_directory, "--out", model_path, *cache_options, "--jobs", 2),
        system_run,
        SYSTEM_BASELINE,
    )
    for paper in "fusion", "rdml":
        options = "--folds", 2, "--out", inputs.temp_directory / paper, "--no-cache", "--jobs", 2
        yield make_process_row(
            f"`reproduce {paper} --folds 2`",
            run_cli("reproduce", paper, inputs.data_directory, *options),
            system_run,
            SYSTEM_BASELINE,
        )

    scores_path, small_dataset = write_scores(inputs, 316), inputs.temp_directory / "small"
    query_command = "query", model_path, inputs.data_directory, inputs.dataset.records[0].path, *cache_options
    run_cli(*query_command)
    startup_run = measure_fastest(run_python, "-c", f"import sklearn.base; {STARTUP_PROGRAM}")
    for job, command in {
        f"`fit`, {SMALL_PERSON_COUNT} people": (
            "fit",
            small_dataset,
            "--out",
            inputs.temp_directory / "small.model",
            "--no-cache",
        ),
        f"`query`, 1 probe in {len(inputs.dataset.records):,} cached crops": query_command,
        "`fuse`, 8 matrices of 316 × 316": (
            "fuse",
            scores_path,
            scores_path,
            "--out",
            inputs.temp_directory / "fused.npz",
        ),
        "`list`": ("list",),
        "`cache info`": ("cache", "info", *cache_options),
    }.items():
        yield make_process_row(
            job,
            measure_fastest(run_cli, *command),
            startup_run,
            make_baseline("starting OpenCV, numba and scikit-learn"),
        )
    yield make_process_row(
        "`--help`",
        measure_fastest(run_cli, "--help"),
        measure_fastest(run_python, "-c", "import typer"),
        make_baseline("importing typer"),
    )


def time_unlabelled_jobs(inputs):
    """Time `fit` without labels and `link` on small inputs, as commands and as Python programs."""
    site = write_demo_site(inputs.temp_directory / "small-site", n_people=SMALL_PERSON_COUNT)
    crop_directory, output_path = (
        inputs.temp_directory / "unlabelled",
        inputs.temp_directory / "unlabelled-output",
    )
    crop_directory.mkdir()
    for index, image in enumerate(inputs.read_images(UNLABELLED_CROP_COUNT)):
        Image.fromarray(image).save(crop_directory / f"crop-{index}.png")
    for job, command, input_path, program in (
        (
            f"`fit`, {len(list(crop_directory.iterdir()))} unlabelled crops",
            "fit",
            crop_directory,
            FIT_PROGRAM,
        ),
        (f"`link`, three synthetic videos of {SMALL_PERSON_COUNT} persons", "link", site, LINK_PROGRAM),
    ):
        yield make_process_row(
            job,
            run_cli(command, input_path, "--out", f"{output_path}-{command}", "--no-cache"),
            run_python("-c", program, input_path),
            make_baseline("a script calling the library, without output files"),
        )


def write_resized_dataset(inputs):
    """Write a copy of the dataset with images of `LARGE_CROP_SIZE`."""
    for record in inputs.dataset.records:
        (path := inputs.temp_directory / "rescaled" / record.name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(read_image(record)).resize(LARGE_CROP_SIZE).save(path)
    return inputs.temp_directory / "rescaled"


def write_scores(inputs, person_count):
    """Write the input of `fuse`."""
    path, persons = inputs.temp_directory / "scores.npz", np.arange(person_count)
    matrices = np.random.default_rng(0).standard_normal((8, person_count, person_count), np.float32)
    matrices[:, persons, persons] -= 2
    np.savez(path, *matrices, probe_persons=persons, gallery_persons=persons)
    return path
