"""Every hand-crafted extractor: on one crop, on many, on crops that need resizing, and on a dataset."""

import math
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import opencv_peers
import plain
from timing import Reference, Row, make_baseline, make_scaling_row, run_in_batches, time_functions

from reidfuse.extractors import EXTRACTORS, LOMO, Crop, Extractor, Network
from reidfuse.extractors.body.parts import find_body
from reidfuse.extractors.crop import HEIGHT, WIDTH, resize_image
from reidfuse.extractors.deep.backbones import Backbone

BATCH_SIZE, LARGE_CROP_SIZE = 16, (256, 128)
REPETITION_COUNT = 3
MAX_PEER_SECONDS, MAX_OUTPUT_BYTES = 4, 2e9

PEERS = {
    "gog": Reference("plain.extract_gog", plain.extract_gog),
    "lomo": make_baseline("plain.extract_lomo, which has no Retinex", plain.extract_lomo),
    "lbp": Reference("plain.extract_lbp, without body segmentation", plain.extract_lbp),
    "self": Reference("plain.extract_stripe_elf", plain.extract_stripe_elf),
    "elf": Reference("plain.extract_stripe_elf", plain.extract_stripe_elf),
    "stripes": Reference("OpenCV filter2D, calcHist", opencv_peers.extract_stripes),
}
# No library segments body parts, so both implementations receive them; the row "body" reports their cost.
PEERS_WITH_BODY = {
    "lab": Reference("OpenCV calcHist", opencv_peers.extract_lab),
    "bvt": Reference("OpenCV calcHist", opencv_peers.extract_bvt),
    "whsv": Reference("OpenCV, NumPy bincount", opencv_peers.extract_whsv),
    "whsv-sdalf": Reference("OpenCV, NumPy bincount", opencv_peers.extract_whsv_sdalf),
    "lbp": Reference("plain.extract_lbp", lambda image, body: plain.extract_lbp(image)),
    "mr8": Reference("OpenCV filter2D, calcHist", opencv_peers.extract_mr8),
    "equalized": Reference("OpenCV equalizeHist, calcHist", opencv_peers.extract_equalized_lab),
    "mscr": Reference("OpenCV MSER in color", opencv_peers.extract_mscr),
    "sdc": Reference("OpenCV SIFT, with no histograms", opencv_peers.extract_dense_sift),
}
NO_PEER = make_baseline("plain.extract_lomo, another descriptor", plain.extract_lomo)


@dataclass(frozen=True)
class Case:
    """An extractor and its reference. Both take a list of (image,), or of (image, body) if `has_body`."""

    name: str
    extractor: object
    reference: Reference
    has_body: bool = False

    def make_samples(self, images):
        if not self.has_body:
            return [(image,) for image in images]
        bodies = [find_body(Crop(image)) for image in images]
        for body in bodies:
            _ = body.parts  # Compute the lazy masks outside the timed region.
        return list(zip(images, bodies, strict=True))

    def run_extractor(self, samples):
        self.extractor.transform(LazyCrops(samples))

    def run_reference(self, samples):
        _ = [self.reference.run(resize_image(image, HEIGHT, WIDTH), *body) for image, *body in samples]


class LazyCrops(list):
    """Samples that are converted to `Crop` during iteration, as `transform` converts a list of images."""

    def __iter__(self):
        for image, *body in super().__iter__():
            yield Crop(image).set_cached_result(find_body, *body) if body else Crop(image)


class BodyFinder(Extractor):
    def describe(self, crop):
        return np.array([find_body(crop).waist])


def generate_rows(inputs):
    images = inputs.read_images(BATCH_SIZE)
    resized_images = [cv2.resize(image, LARGE_CROP_SIZE[::-1]) for image in images]
    dataset = inputs.read_images() if inputs.options.large else None
    for case in generate_cases():
        yield time_single_crop(case, images)
        yield (batch_row := time_batch(case, images))
        yield time_batch(case, resized_images, f" of {LARGE_CROP_SIZE[0]}×{LARGE_CROP_SIZE[1]}")
        if dataset:
            yield from generate_large_rows(
                case, dataset, peer_seconds_per_crop=batch_row.reference_seconds / BATCH_SIZE
            )


def generate_cases():
    yield Case(
        "body", BodyFinder(), Reference("OpenCV grabCut, one iteration", opencv_peers.segment_foreground)
    )
    for name, extractor_class in EXTRACTORS.items():
        if name in PEERS_WITH_BODY:
            yield Case(
                f"{name} with precomputed body", extractor_class(), PEERS_WITH_BODY[name], has_body=True
            )
        if name in PEERS or not (name in PEERS_WITH_BODY or issubclass(extractor_class, Backbone | Network)):
            yield Case(name, extractor_class(), PEERS.get(name, NO_PEER))
    yield Case(
        "lomo without Retinex", LOMO(retinex=False), Reference("plain.extract_lomo", plain.extract_lomo)
    )


def time_single_crop(case, images):
    """Return the mean time of single-image calls, because the time depends on the crop."""
    runners = (partial(run_in_batches, runner, 1) for runner in (case.run_extractor, case.run_reference))
    seconds, reference_seconds = time_median_ratio(*runners, samples=case.make_samples(images))
    return Row(f"{case.name}, 1 crop", seconds / len(images), reference_seconds / len(images), case.reference)


def time_batch(case, images, size_suffix=""):
    times = time_median_ratio(case.run_extractor, case.run_reference, samples=case.make_samples(images))
    return Row(f"{case.name}, {len(images)} crops{size_suffix}", *times, case.reference)


def generate_large_rows(case, images, peer_seconds_per_crop):
    samples, crop_count = case.make_samples(images), len(images)
    timed_count = min(crop_count, math.ceil(MAX_PEER_SECONDS / peer_seconds_per_crop))
    # Each function is timed directly after a full warm-up, because page faults are slow in a virtual machine.
    [seconds], [reference_seconds] = (
        time_functions(case.run_extractor, arguments=[samples]),
        time_functions(case.run_reference, arguments=[samples[:timed_count]]),
    )
    note = f"reference time extrapolated from {timed_count:,} crops" if timed_count < crop_count else ""
    yield Row(
        f"{case.name}, {crop_count:,} crops",
        seconds,
        reference_seconds * crop_count / timed_count,
        case.reference,
        note,
    )

    output_bytes = 10 * crop_count * case.extractor.get_descriptor_length() * np.float32().nbytes
    batch_size = 10 * crop_count if output_bytes <= MAX_OUTPUT_BYTES else crop_count
    (large_seconds,) = time_functions(
        partial(run_in_batches, case.run_extractor, batch_size), arguments=[10 * samples]
    )
    note = (
        f"in ten batches, as the descriptors take {output_bytes / 1e9:.0f} GB"
        if batch_size == crop_count
        else ""
    )
    yield make_scaling_row(f"{case.name}, {10 * crop_count:,} crops", seconds, large_seconds, note)


def time_median_ratio(function, reference_function, samples):
    """Return the times of the repetition with the median ratio, because the CPU speed drifts."""
    for runner in function, reference_function:
        runner(samples[:1])  # Compile first; otherwise the warm-up overestimates the time per call.
    timings = sorted(
        (time_functions(function, reference_function, arguments=[samples]) for _ in range(REPETITION_COUNT)),
        key=lambda timing: timing[1] / timing[0],
    )
    return timings[REPETITION_COUNT // 2]
