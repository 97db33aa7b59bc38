import numpy as np
import pytest
from scipy.spatial.distance import cdist

from reidfuse.data import read_dataset, write_demo
from reidfuse.pipeline import Matcher
from reidfuse.pipeline.linking.site import compute_track_distances, embed_distances
from reidfuse.pipeline.linking.tracks import TrackSet


@pytest.mark.parametrize("landmarks", [np.arange(16), np.arange(0, 16, 2)])
def test_embedding_preserves_euclidean_distances(landmarks):
    points = np.random.default_rng(0).normal(size=(16, 4))
    distances = cdist(points, points, "sqeuclidean").astype(np.float32)
    vectors = embed_distances(distances[:, landmarks] / 2, landmarks, np.zeros(16, int))
    assert cdist(vectors, vectors, "sqeuclidean") == pytest.approx(distances, abs=1e-3)


def test_track_distances_are_means_of_crop_distances(model_path, tmp_path, serial_workspace):
    for index, path in enumerate(sorted(write_demo(tmp_path / "crops", n_people=3).glob("*/*.png"))):
        target_path = tmp_path / f"site/cam_a/{'abbccc'[index]}/{index}.png"
        target_path.parent.mkdir(parents=True, exist_ok=True)
        path.rename(target_path)
    tracks = TrackSet.from_dataset(read_dataset(tmp_path / "site", layout="camera-tracks"))
    matcher = Matcher.load(model_path, serial_workspace)
    track_inputs = [(track.records, ["cam_a"] * len(track.records)) for track in tracks.tracks]
    expected = [
        [
            matcher.pairwise(probes, gallery, probe_cameras, gallery_cameras).mean()
            for gallery, gallery_cameras in track_inputs[::2]
        ]
        for probes, probe_cameras in track_inputs
    ]

    distances = compute_track_distances(tracks, np.array([0, 2]), matcher, serial_workspace)

    assert distances == pytest.approx(np.array(expected), abs=1e-4)
