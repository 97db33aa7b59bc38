"""Jobs with a fitted model, against the same jobs with OSNet, a common tracker model, on one thread."""

from functools import partial

import cv2
import faiss
import numpy as np
import osnet
from measure import measure_fastest, run_cli, run_python
from timing import Reference, Row, make_process_row, run_in_batches, time_functions

from reidfuse.data.demo.site import write_demo_site
from reidfuse.pipeline import Gallery, Matcher, Workspace

PRESETS = ("fast", "classic")
BATCH_SIZE, IMAGE_COUNT, ROUND_COUNT = 16, 32, 9
BOX_COUNT, BOX_WIDTH, BOX_HEIGHT = 8, 110, 290  # Pedestrians in a 1080p frame.
SITE_PERSON_COUNT = 20
NETWORK, NETWORK_AND_FAISS = Reference("OSNet"), Reference("OSNet, FAISS")


def generate_rows(inputs):
    network_path = osnet.write_flushed_network(inputs.options.osnet, inputs.temp_directory / "osnet.onnx")
    network = osnet.load_network(network_path)
    matchers = {
        name: Matcher.load(inputs.fit_model(name), Workspace(jobs=1, cache=False)) for name in PRESETS
    }
    yield from time_embedding(inputs, matchers, network)
    yield from time_boxes(inputs, matchers, network)
    yield from time_commands(inputs, network_path)
    yield time_search(inputs, matchers["classic"], network)


def time_embedding(inputs, matchers, network):
    images, camera = inputs.read_images(IMAGE_COUNT), inputs.dataset.cameras[0]
    functions = {name: partial(embed_with_camera, matcher, camera) for name, matcher in matchers.items()}
    runners = {
        (name, batch_size): partial(run_in_batches, function, batch_size)
        for name, function in (functions | {"peer": network}).items()
        for batch_size in (1, BATCH_SIZE)
    }
    times = time_functions(*runners.values(), arguments=[images], min_round_count=ROUND_COUNT)
    seconds = dict(zip(runners, np.divide(times, len(images)), strict=True))
    # The network may be faster without batching, and its user can choose that.
    seconds["peer", BATCH_SIZE] = min(seconds["peer", 1], seconds["peer", BATCH_SIZE])
    for name in matchers:
        for batch_size, description in (BATCH_SIZE, f"per crop in batches of {BATCH_SIZE}"), (1, "one crop"):
            yield Row(
                f"`embed` with `{name}`, {description}",
                seconds[name, batch_size],
                seconds["peer", batch_size],
                NETWORK,
            )


def embed_with_camera(matcher, camera, images):
    return matcher.embed(images, [camera] * len(images))


def time_boxes(inputs, matchers, network):
    frame = np.zeros((1080, 1920, 3), np.uint8)
    boxes = [
        (2 * box_index * BOX_WIDTH, 0, (2 * box_index + 1) * BOX_WIDTH, BOX_HEIGHT)
        for box_index in range(BOX_COUNT)
    ]
    crops = [frame[top:bottom, left:right] for left, top, right, bottom in boxes]
    for crop, image in zip(crops, inputs.read_images(BOX_COUNT), strict=True):
        crop[:] = cv2.resize(image, (BOX_WIDTH, BOX_HEIGHT))
    *times, batch_seconds, single_seconds = time_functions(
        *(partial(matcher.embed_boxes, frame, boxes) for matcher in matchers.values()),
        partial(network, crops),
        partial(run_in_batches, network, 1, crops),
        min_round_count=ROUND_COUNT,
    )
    for name, seconds in zip(matchers, times, strict=True):
        job = f"`embed_boxes` with `{name}`, {BOX_COUNT} boxes of {BOX_WIDTH} × {BOX_HEIGHT}"
        yield Row(job, seconds, min(batch_seconds, single_seconds), NETWORK)


def time_commands(inputs, network_path):
    directory, model_path, probe_path = (
        inputs.temp_directory,
        inputs.fit_model("classic"),
        inputs.dataset.records[0].path,
    )
    options, size_label = ("--no-cache", "--jobs", 1), f"{len(inputs.dataset.records):,} crops"
    gallery_path, index_path, job_path = (
        directory / "jobs.gallery",
        directory / "jobs.faiss",
        inputs.write_job(),
    )

    def run_peer(command, *arguments):
        return measure_fastest(run_python, osnet.__file__, command, network_path, *arguments)

    def run_command(*arguments):
        return measure_fastest(run_cli, *arguments, *options)

    peer_run = run_peer("extract", directory / "out.npy", job_path)
    for name in PRESETS:
        arguments = inputs.data_directory, "--model", inputs.fit_model(name), "--out", directory / "out.npz"
        job = f"`reidfuse extract --model` with `{name}`, {size_label}"
        yield make_process_row(job, run_command("extract", *arguments), peer_run, NETWORK)
    yield make_process_row(
        f"`reidfuse gallery add`, {size_label}",
        run_cli("gallery", "add", gallery_path, inputs.data_directory, "--model", model_path, *options),
        run_peer("index", index_path, job_path),
        NETWORK_AND_FAISS,
    )
    yield make_process_row(
        "`reidfuse query`, one probe in that gallery",
        run_command("query", model_path, gallery_path, probe_path),
        run_peer("query", index_path, probe_path),
        NETWORK_AND_FAISS,
    )
    site = write_demo_site(directory / "site", n_people=SITE_PERSON_COUNT)
    yield make_process_row(
        f"`reidfuse link --model`, three synthetic videos of {SITE_PERSON_COUNT} persons",
        run_command("link", site, "--model", model_path, "--out", directory / "links"),
        run_peer("link", directory / "links.csv", site),
        Reference("OSNet, SciPy's clustering"),
    )


def time_search(inputs, matcher, network):
    """Search the files that `time_commands` wrote."""
    index = faiss.read_index(str(inputs.temp_directory / "jobs.faiss"))
    faiss.omp_set_num_threads(1)
    with Gallery.open(inputs.temp_directory / "jobs.gallery", matcher) as gallery:
        times = time_functions(
            gallery.search,
            lambda probes: index.search(network(probes), 10),
            arguments=[inputs.read_images(1)],
            min_round_count=ROUND_COUNT,
        )
    return Row("`Gallery.search`, one probe in that gallery", *times, NETWORK_AND_FAISS)
