import re

import numpy as np
import pytest
from PIL import Image

from reidfuse.data import draw_people
from reidfuse.data.utils.errors import InputError
from reidfuse.fusion import Calibration, Trial
from reidfuse.pipeline import Matcher, Workspace, load_preset
from reidfuse.pipeline.matching.calibration import format_error_rates
from reidfuse.pipeline.matching.validation import make_inner_folds


@pytest.fixture(scope="module")
def matcher(training_people):
    preset = load_preset(features="lab", learner="camera-lda")
    return Matcher(preset, workspace=Workspace(jobs=1, cache=False)).fit(*training_people)


@pytest.fixture(scope="module")
def images():
    return draw_people(100, seed=2)[0]


@pytest.fixture(scope="module")
def gray_images(images):
    return [np.asarray(Image.fromarray(image).convert("L").convert("RGB")) for image in images]


def test_false_accept_rate_holds_for_images_unlike_training_images(matcher, gray_images):
    results = []
    for start in 0, 60, 120:  # The rate varies between galleries.
        rotated_images = gray_images[start:] + gray_images[:start]
        results += matcher.index(rotated_images[:60:2]).search(
            rotated_images[61:141:2], top=30, false_accept=0.1
        )

    assert np.mean([matches[0].distance < matcher.threshold(0.1, 30, False) for matches in results]) > 0.8
    assert np.mean([matches[0].accepted for matches in results]) <= 0.2
    assert all((np.diff([match.probability for match in matches]) <= 0).all() for matches in results)


def test_probability_and_acceptance_are_independent_of_other_probes(matcher, images, gray_images):
    matcher.index(images[:80:2])

    (single_matches,) = matcher.search(images[1:2], false_accept=0.1)
    batch_matches = matcher.search([*gray_images[:9], images[1]], false_accept=0.1)[-1]

    assert [match.accepted for match in batch_matches] == [match.accepted for match in single_matches]
    assert [match.probability for match in batch_matches] == pytest.approx(
        [match.probability for match in single_matches], abs=1e-4
    )


def test_small_out_of_distribution_gallery_has_no_probability_or_threshold(matcher, gray_images):
    matcher.index(gray_images[:58:2])

    assert matcher.search(gray_images[1:2])[0][0].probability is None
    with pytest.raises(InputError, match=r"`false_accept`.*only 29 images.*unlike the training images"):
        matcher.search(gray_images[1:2], false_accept=0.1)
    assert 0 < matcher.index(gray_images[:60:2]).search(gray_images[1:2])[0][0].probability < 1


@pytest.mark.parametrize("gallery_size", [1, 2, 6, 29])
def test_small_in_distribution_gallery_accepts_identical_image(matcher, images, gallery_size):
    (matches,) = matcher.index(images[: 2 * gallery_size : 2]).search(images[:1], false_accept=0.1)

    assert (matches[0].index, matches[0].accepted) == (0, True)
    assert matches[0].probability > 0.9


def test_person_with_most_training_images_has_median_weight_in_validation():
    persons = np.r_[np.repeat(np.arange(30), 4), np.full(2000, 30)]

    folds = make_inner_folds(persons, np.arange(len(persons)) % 2, 3, 0)

    for fold_rows in [fold.probes for fold in folds], [fold.gallery for fold in folds]:
        assert np.bincount(persons[np.concatenate(fold_rows)]).tolist() == [2] * 31


def test_fit_prints_held_out_error_rates(run_cli, crops_directory, small_preset_path, tmp_path):
    result = run_cli("fit", crops_directory, "--preset", small_preset_path, "--out", tmp_path / "model")

    pattern = (
        r"24 held-out probes in galleries of about 8 images.* (\d+)% of impostors.* (\d+)% of true.*-1 (\d+)%"
    )
    false_accepts, true_accepts, rank1 = map(
        int, re.search(pattern, " ".join(result.stderr.split())).groups()
    )
    assert false_accepts <= 25
    assert 0 < true_accepts <= rank1


def test_error_rates_of_separable_trial_are_nominal_and_complete():
    genuine = np.eye(200, dtype=bool)
    trial = Trial(np.random.default_rng(0).normal(size=(1, 200, 200)) - 10 * genuine, genuine, ~genuine)

    summary = format_error_rates(Calibration().fit([trial]), [trial])

    false_accepts, true_accepts, rank1 = map(int, re.findall(r"(\d+)%", summary))
    assert (false_accepts, true_accepts, rank1) == (pytest.approx(10, abs=4), 100, 100)


def test_calibration_is_estimated_only_without_labels(matcher, training_people, serial_workspace):
    images, _, cameras = training_people
    unlabelled_matcher = Matcher(matcher.preset, workspace=serial_workspace).fit(images, None, cameras)

    assert unlabelled_matcher.calibration_.estimated
    assert not matcher.calibration_.estimated
