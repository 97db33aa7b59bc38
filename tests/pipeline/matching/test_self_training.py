"""Fitting without person labels, with tracks, and with few labels."""

import shutil

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import adjusted_rand_score

from reidfuse.data import InputError, draw_people, make_folds, read_dataset
from reidfuse.fusion import Trial
from reidfuse.metrics import Descriptors, cmc
from reidfuse.pipeline import Group, Matcher, Preset, evaluate, load_preset
from reidfuse.pipeline.evaluation.label_hiding import build_training_set
from reidfuse.pipeline.matching.labels import TrainingLabels
from reidfuse.pipeline.matching.model import ModelConfig
from reidfuse.pipeline.matching.prior import adapt_preset, compute_prior_fraction, fit_validated_fusion
from reidfuse.pipeline.matching.training import fit_model

PRESET = Preset(groups=[Group(feature="lab", learner="camera-lda")])


def generate_descriptors(person_count, seed):
    """Return descriptors of 3 cameras × 3 images of each person. A track shares a strong nuisance term."""
    rng = np.random.default_rng(seed)
    persons, tracks = np.arange(9 * person_count) // 9, np.arange(9 * person_count) // 3
    signal = rng.normal(size=(person_count, 20))[persons] + 0.3 * rng.normal(size=(len(persons), 20))
    nuisance = rng.normal(size=(len(persons) // 3, 20))[tracks] + 0.5 * rng.normal(size=(len(persons), 20))
    cameras = tracks % 3
    matrix = np.hstack([signal, 2 * nuisance]) + 3 * cameras[:, None]
    return Descriptors(matrix.astype(np.float32), cameras), persons, tracks


@pytest.mark.parametrize("use_tracks", [True, False])
def test_self_training_recovers_identities(serial_workspace, use_tracks):
    (X, persons, tracks) = generate_descriptors(80, 0)
    (test_X, test_persons, _) = generate_descriptors(100, 1)
    labels = TrainingLabels.from_arrays(len(X), None, X.cameras, tracks if use_tracks else None)
    config = ModelConfig.from_preset(adapt_preset(PRESET, [labels]))

    with serial_workspace:
        model = fit_model(config, [X, X], labels, serial_workspace)

    assert adjusted_rand_score(persons, model.summary.association.identities) > (0.7 if use_tracks else 0.4)
    group_distances = {}
    probes, gallery = model.encode([test_X[::9]] * 2), model.encode([test_X[3::9]] * 2)
    fused_distances = model.compute_distances(probes, gallery, group_distances.__setitem__)
    prior_rank1, rank1 = (
        cmc(distances, test_persons[::9], test_persons[3::9])[0]
        for distances in (group_distances[0], fused_distances)
    )
    assert rank1 > prior_rank1 + (0.1 if use_tracks else -0.02)


def test_training_targets_merge_track_fragments(serial_workspace):
    X, persons, tracks = generate_descriptors(60, 0)
    noise = np.random.default_rng(1).normal(scale=0.7, size=X.values.shape)
    X = Descriptors((X.values + noise).astype(np.float32), X.cameras)
    fragments = 2 * tracks + (np.arange(len(X)) % 3 == 0)
    labels = TrainingLabels.from_arrays(len(X), None, X.cameras, fragments)
    config = ModelConfig.from_preset(adapt_preset(PRESET, [labels]))

    with serial_workspace:
        association = fit_model(config, [X, X], labels, serial_workspace, calibrate=False).summary.association

    is_genuine = persons[:, None] == persons
    identity_recall, target_recall = (
        np.mean((classes[:, None] == classes)[is_genuine])
        for classes in (association.identities, association.training_identities)
    )
    assert target_recall > identity_recall


def test_labelled_persons_and_conflicts_constrain_identities(serial_workspace):
    X, persons, tracks = generate_descriptors(30, 0)
    # The first person gets two different labels, and two tracks of the second are declared different.
    person_names = ["ann"] * 3 + ["bo"] * 3 + [""] * (len(X) - 6)
    labels = TrainingLabels.from_arrays(len(X), person_names, X.cameras, tracks)
    labels = TrainingLabels(labels.persons, labels.tracks, labels.cameras, labels.tracks[[[9, 12]]])
    signal_X = Descriptors(X.values[:, :20], X.cameras)

    with serial_workspace:
        config = ModelConfig.from_preset(adapt_preset(PRESET, [labels]))
        identities = fit_model(
            config, [signal_X, signal_X], labels, serial_workspace
        ).summary.association.identities

    assert identities[0] != identities[3]
    assert identities[9] != identities[12]
    assert adjusted_rand_score(persons[18:], identities[18:]) > 0.7


def test_hidden_labels_do_not_leak(crops_directory, tmp_path, run_cli, serial_workspace):
    preset = tmp_path / "preset.toml"
    preset.write_text('[[groups]]\nfeature = "lab"\nlearner = "camera-lda"\n')
    evaluate_result = run_cli(
        "evaluate",
        crops_directory,
        "--preset",
        preset,
        "--labels",
        "none",
        "--folds",
        1,
        "--save-scores",
        "--out",
        tmp_path,
    )
    dataset = read_dataset(crops_directory)
    (fold,), _ = make_folds(dataset, n_folds=1)
    lines = ["path,camera"]
    for index, row in enumerate(np.random.default_rng(0).permutation(fold.train)):
        shutil.copy(dataset.records[row].path, tmp_path / f"x{index}.png")
        lines.append(f"x{index}.png,{dataset.cameras[row]}")
    (tmp_path / "copy.csv").write_text("\n".join(lines))

    fit_result = run_cli("fit", tmp_path / "copy.csv", "--preset", preset, "--out", tmp_path / "copy.model")

    assert (evaluate_result.exit_code, fit_result.exit_code) == (0, 0)
    assert "24 unlabelled images, from 2 cameras" in fit_result.stderr
    probes, gallery = ([dataset.records[row] for row in rows] for rows in (fold.probes, fold.gallery))
    matcher = Matcher.load(tmp_path / "copy.model", serial_workspace)
    distances = matcher.pairwise(probes, gallery, dataset.cameras[fold.probes], dataset.cameras[fold.gallery])
    expected = np.load(tmp_path / "scores/fold-00.npz")["distances"]
    assert np.abs(distances - expected).max() < 0.01 * expected.std()


def test_label_counts_are_nested_and_keep_all_images(crops_directory):
    dataset = read_dataset(crops_directory)
    (fold,), _ = make_folds(dataset, n_folds=1)

    training_sets = [build_training_set(dataset, fold, mode) for mode in ("none", 3, 8, "all", "tracks")]

    labelled_persons = [
        set(dataset.persons[training_set.rows[training_set.labels.persons >= 0]])
        for training_set in training_sets
    ]
    assert list(map(len, labelled_persons)) == [0, 3, 8, 12, 0]
    assert labelled_persons[1] < labelled_persons[2]
    assert all(sorted(training_set.rows) == fold.train.tolist() for training_set in training_sets)
    assert len(set(training_sets[-1].labels.tracks)) == 24


@pytest.mark.parametrize("labels", ["some", -1, 2.5])
def test_invalid_label_mode_lists_choices(crops_directory, labels):
    with pytest.raises(InputError, match="all, tracks, none or a number"):
        evaluate(crops_directory, PRESET, labels=labels, jobs=1)


@pytest.mark.parametrize("tracks", [None, [0] * 6 + [1] * 6, [0] * 12])
def test_minimum_unlabelled_set_ranks_identical_image_first(serial_workspace, tmp_path, tracks):
    images = draw_people(6)[0]
    Matcher("fast", workspace=serial_workspace).fit(images, tracks=tracks).save(tmp_path / "model")

    distances = Matcher.load(tmp_path / "model", serial_workspace).pairwise(images, images)

    assert distances.argmin(axis=1).tolist() == list(range(12))


@pytest.mark.parametrize(("prior_sign", "expected_weight"), [(1, 0.5), (-1, 0)])
def test_validation_zeroes_prior_weight_if_it_lowers_map(prior_sign, expected_weight):
    labels, genuine = TrainingLabels.from_arrays(100, np.arange(100) // 2), np.eye(50, dtype=bool)
    config = ModelConfig.from_preset(adapt_preset(PRESET, [TrainingLabels.from_arrays(12)]))
    distances = np.random.default_rng(0).normal(size=(2, 50, 50)) - [3 * prior_sign * genuine, 2 * genuine]

    fusion = fit_validated_fusion(
        config.fusion, config.groups, [Trial(distances, genuine, ~genuine)], 0.5, labels
    )

    assert fusion.weights_[0] == expected_weight


def test_prior_fraction_decays_with_person_count():
    preset = load_preset("classic")
    small_labels, large_labels = (
        TrainingLabels.from_arrays(2 * person_count, np.arange(2 * person_count) // 2)
        for person_count in (18, 316)
    )

    assert (compute_prior_fraction(preset, small_labels), compute_prior_fraction(preset, large_labels)) == (
        0.5,
        0,
    )
    assert [group.name for group in adapt_preset(preset, [large_labels]).groups] == ["whole", "local"]
    assert adapt_preset(preset, [small_labels, large_labels]) == preset


def test_labels_at_chance_are_rejected_by_fit_and_reported_by_evaluate(
    crops_directory, tmp_path, serial_workspace
):
    images, persons, cameras = draw_people(40)
    persons = np.array(persons)
    persons[1::2] = np.roll(persons[1::2], 1)
    with pytest.raises(InputError, match=r"no better than chance.*camera-tracks"):
        Matcher(PRESET, workspace=serial_workspace).fit(images, persons, cameras)

    for index, image in enumerate(images):
        (tmp_path / str(cameras[index])).mkdir(exist_ok=True)
        Image.fromarray(image).save(tmp_path / str(cameras[index]) / f"{persons[index]}_0.png")
    assert any("no better than chance" in note for note in evaluate(tmp_path, PRESET, jobs=1).notes)
    assert not any("chance" in note for note in evaluate(crops_directory, PRESET, jobs=1).notes)
