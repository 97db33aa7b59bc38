"""Measure the false-accept and true-accept rates of searches, and print the tables of docs/fusion.md.

python benchmarks/thresholds.py path/to/VIPeR path/to/Market-1501 path/to/CUHK01 [--preset NAME] [--draws N]

Of Market-1501 it reads only training persons. Every search has camera labels.
"""

import argparse
import io
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

from reidfuse.data import read_dataset, select_training_rows
from reidfuse.pipeline import Matcher, Workspace
from reidfuse.pipeline.matching.encoding import encode_images
from reidfuse.pipeline.matching.gallery_index import GalleryIndex
from reidfuse.pipeline.matching.model import select_rows

DATASET_NAMES = VIPER, MARKET, CUHK01 = "VIPeR", "Market-1501", "CUHK01"
GALLERY_SIZES, TEST_PERSON_COUNT = (30, 100), 316
IMPOSTORS_PER_GALLERY_PERSON = 2
SMALL_TRAINING_SETS = [(VIPER, 2), (MARKET, 2), (MARKET, 8)]


def compress_jpeg(image):
    """Return `image` after JPEG compression at quality 10."""
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=10)
    return Image.open(buffer)


def scale_channels(image, gains):
    """Return `image` with its red, green and blue values multiplied by `gains`."""
    return np.clip(np.asarray(image) * gains, 0, 255).astype(np.uint8)


DISTORTIONS = {
    "gray": lambda image: image.convert("L").convert("RGB"),
    "upper halves": lambda image: image.crop((0, 0, image.width, image.height // 2)),
    "9×24": lambda image: image.resize((9, 24), Image.Resampling.BILINEAR),
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(2.5)),
    "JPEG quality 10": compress_jpeg,
    "darkened": lambda image: scale_channels(image, [0.25, 0.25, 0.25]),
    "color cast": lambda image: scale_channels(image, [1.25, 0.95, 0.6]),
}


def shuffle_persons(dataset, rng):
    """Return the rows of each person who appears in two cameras, with persons and rows in random order."""
    rows = rng.permutation(select_training_rows(dataset))
    persons = dataset.persons[rows]
    person_rows = [rows[persons == person] for person in rng.permutation(np.unique(persons))]
    return [rows for rows in person_rows if len(set(dataset.cameras[rows])) > 1]


def select_cross_camera_pairs(dataset, person_rows):
    """Return each person's first row and first row from another camera, sorted by camera if there are two."""
    cameras = dataset.cameras
    pairs = np.array([[rows[0], rows[cameras[rows] != cameras[rows[0]]][0]] for rows in person_rows])
    return pairs if len(set(cameras)) > 2 else np.take_along_axis(pairs, cameras[pairs].argsort(), axis=1)


def fit_matcher(matcher, dataset, person_rows, person_count, crop_count, use_labels=True):
    """Fit on `crop_count` images of each of `person_count` persons who have them in two or more cameras."""
    subsets = [rows[:crop_count] for rows in person_rows if len(rows) >= crop_count]
    rows = np.concatenate([rows for rows in subsets if len(set(dataset.cameras[rows])) > 1][:person_count])
    images = [dataset.records[row] for row in rows]
    matcher.fit(images, dataset.persons[rows] if use_labels else None, dataset.cameras[rows])


def encode_pairs(matcher, dataset, pairs, camera_prefix="", distort=None):
    """Return the encodings of the first images of `pairs`, and those of the second."""
    rows = pairs.T.ravel()
    images = [dataset.records[row] for row in rows]
    if distort:
        images = [np.asarray(distort(Image.open(record.path).convert("RGB"))) for record in images]
    encodings = encode_images(
        matcher.model_, images, camera_prefix + dataset.cameras[rows], matcher.workspace
    )
    return select_rows(encodings, slice(len(pairs))), select_rows(encodings, slice(len(pairs), None))


def measure_searches(model, entries, probes):
    """Return one row of the table. `entries` and `probes` are encodings of the same persons, in one order.

    The persons are partitioned into galleries, and the persons after a gallery's are its impostors.
    """
    columns, probabilities, is_genuine = [], [], []
    for gallery_size in GALLERY_SIZES:
        rates = []
        for start in range(0, TEST_PERSON_COUNT - gallery_size + 1, gallery_size):
            persons = (
                start + np.arange((1 + IMPOSTORS_PER_GALLERY_PERSON) * gallery_size)
            ) % TEST_PERSON_COUNT
            gallery_index = GalleryIndex(
                model,
                [None] * gallery_size,
                [None] * gallery_size,
                select_rows(entries, persons[:gallery_size]),
            )
            options = {"by_person": False, "same_person": False}
            results = gallery_index.search(
                select_rows(probes, persons), top=gallery_size, false_accept=0.1, **options
            )
            impostors = select_rows(probes, persons[gallery_size:])
            strict_results = gallery_index.search(impostors, top=1, false_accept=0.01, **options)
            is_match = np.array(
                [
                    [match.index == probe_index for match in matches]
                    for probe_index, matches in enumerate(results)
                ]
            )
            is_accepted = np.array([matches[0].accepted for matches in results])
            strict_rate = np.mean([matches[0].accepted for matches in strict_results])
            rates.append(
                [
                    is_accepted[gallery_size:].mean(),
                    strict_rate,
                    (is_accepted & is_match[:, 0])[:gallery_size].mean(),
                ]
            )
            probabilities += [match.probability for matches in results for match in matches]
            is_genuine.append(is_match.ravel())
        columns += list(100 * np.mean(rates, axis=0))
    return [*columns, compute_calibration_error(np.array(probabilities), np.concatenate(is_genuine))]


def compute_calibration_error(probabilities, is_genuine):
    """Return the expected calibration error over ten bins, with both classes weighted equally."""
    weights = np.where(is_genuine, 0.5 / is_genuine.sum(), 0.5 / (~is_genuine).sum())
    errors = weights * (probabilities - is_genuine)
    return np.abs(np.histogram(probabilities, 10, (0, 1), weights=errors)[0]).sum()


def iter_searches(matcher, datasets, rng):
    """Fit `matcher` for each row of one draw, and yield the table, the row's name, the entries and probes."""
    persons = {name: shuffle_persons(dataset, rng) for name, dataset in datasets.items()}
    test_persons = {name: person_rows[:TEST_PERSON_COUNT] for name, person_rows in persons.items()}
    training_sets = {name: (datasets[name], persons[name][TEST_PERSON_COUNT:]) for name in datasets}
    test_sets = {
        name: (dataset, select_cross_camera_pairs(dataset, test_persons[name]))
        for name, dataset in datasets.items()
    }

    fit_matcher(matcher, *training_sets[VIPER], 316, 2)
    yield "Searched", VIPER, *encode_pairs(matcher, *test_sets[VIPER])
    # VIPeR and CUHK01 both call their cameras cam_a and cam_b. The prefix keeps different cameras distinct.
    any_camera_pairs = np.array([rows[:2] for rows in test_persons[MARKET]])
    yield "Searched", MARKET, *encode_pairs(matcher, datasets[MARKET], any_camera_pairs, MARKET)
    yield "Searched", f"{MARKET}, cross-camera", *encode_pairs(matcher, *test_sets[MARKET], MARKET)
    camera_a, camera_b = encode_pairs(matcher, *test_sets[CUHK01], CUHK01)
    yield "Searched", f"{CUHK01}, gallery from camera A", camera_a, camera_b
    yield "Searched", f"{CUHK01}, gallery from camera B", camera_b, camera_a
    for name, distort in DISTORTIONS.items():
        yield "Searched", f"{VIPER}, {name}", *encode_pairs(matcher, *test_sets[VIPER], distort=distort)

    for name, crop_count in SMALL_TRAINING_SETS:
        for person_count in 10, 25:
            fit_matcher(matcher, *training_sets[name], person_count, crop_count)
            row_name = f"{name}, {person_count} people × {crop_count} crops"
            yield "Fitted on", row_name, *encode_pairs(matcher, *test_sets[name])
    fit_matcher(matcher, *training_sets[VIPER], 316, 2, use_labels=False)
    yield "Fitted on", f"{VIPER}, 316 people without labels", *encode_pairs(matcher, *test_sets[VIPER])


def print_table(title, results):
    """Print the mean over the draws of each row of `results`."""
    columns = [
        f"{gallery_size}: {name}" for gallery_size in GALLERY_SIZES for name in ("FA", "FA at 1 %", "TA")
    ]
    print(f"| {title} | {' | '.join(columns)} | Calibration error |\n| --- |{' ---: |' * (len(columns) + 1)}")
    for name, seed_results in results.items():
        *rates, calibration_error = np.mean(seed_results, axis=0)
        print(f"| {name} | {' | '.join(f'{rate:.1f}' for rate in rates)} | {calibration_error:.2f} |")
    print(flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in DATASET_NAMES:
        parser.add_argument(name, type=Path)
    parser.add_argument("--preset", default="classic")
    parser.add_argument("--draws", type=int, default=5)
    arguments = parser.parse_args()

    datasets = {name: read_dataset(getattr(arguments, name), check=False) for name in DATASET_NAMES}
    tables = defaultdict(lambda: defaultdict(list))
    with Workspace(jobs=1) as workspace:
        matcher = Matcher(arguments.preset, workspace=workspace)
        for seed in range(arguments.draws):
            for title, name, entries, probes in iter_searches(matcher, datasets, np.random.default_rng(seed)):
                tables[title][name].append(measure_searches(matcher.model_, entries, probes))
    for title, results in tables.items():
        print_table(title, results)


if __name__ == "__main__":
    main()
