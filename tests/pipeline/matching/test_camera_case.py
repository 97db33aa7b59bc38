import numpy as np
import pytest

from reidfuse.pipeline import Gallery, Matcher, Workspace, load_preset


@pytest.mark.parametrize(
    ("training_names", "query_names"),
    [(["Door", "Hall"], ["door", "hall"]), (["door", "hall"], ["Door", "HALL"])],
)
def test_camera_matching_is_case_insensitive(training_people, tmp_path, training_names, query_names):
    images, persons, cameras = (column[:32] for column in training_people)
    camera_ids = np.unique(cameras, return_inverse=True)[1]
    training_cameras, query_cameras = np.array(training_names)[camera_ids], np.array(query_names)[camera_ids]
    preset = load_preset(features="lab", learner="camera-lda")
    matcher = Matcher(preset, workspace=Workspace(jobs=1, cache=False)).fit(images, persons, training_cameras)
    images, training_cameras, query_cameras = images[:6], training_cameras[:6], query_cameras[:6]

    expected = matcher.pairwise(images, images, training_cameras, training_cameras)

    assert not np.allclose(matcher.pairwise(images, images), expected)
    np.testing.assert_array_equal(matcher.pairwise(images, images, query_cameras, query_cameras), expected)
    assert matcher.model_.calibration.is_known_camera(query_cameras).all()
    distances = []
    for name, labels in ("trained", training_cameras), ("given", query_cameras):
        with Gallery.open(tmp_path / f"{name}.gallery", matcher) as gallery:
            gallery.add(images, cameras=labels)
            distances.append([match.distance for match in gallery.search(images[:1], labels[:1])[0]])
    assert distances[0] == distances[1]
