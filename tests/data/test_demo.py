import numpy as np
import pytest

from reidfuse.data import InputError, draw_people, read_dataset, read_image, write_demo, write_demo_site


def test_draw_people_depends_on_seed_but_not_on_person_count():
    images, persons, cameras = draw_people(3)
    assert (images.shape, images.dtype) == ((6, 128, 48, 3), np.uint8)
    assert persons.tolist() == ["0001", "0001", "0002", "0002", "0003", "0003"]
    assert cameras.tolist() == ["cam_a", "cam_b"] * 3
    np.testing.assert_array_equal(draw_people(2)[0], images[:4])
    assert not np.array_equal(draw_people(3, seed=1)[0], images)


def test_write_demo_round_trips_images_and_labels(tmp_path):
    dataset = read_dataset(write_demo(tmp_path / "demo", n_people=4, seed=2))
    images, persons, cameras = draw_people(4, seed=2)
    assert dataset.layout == "camera-folders" and len(dataset.notes) == 1
    np.testing.assert_array_equal([read_image(record) for record in dataset.records], images)
    np.testing.assert_array_equal([dataset.persons, dataset.cameras], [persons, cameras])


def test_write_demo_does_not_overwrite_different_images(tmp_path, small_png):
    existing_path = write_demo(write_demo(tmp_path, n_people=1), n_people=2) / "cam_b/0002_01.png"
    existing_path.write_bytes(small_png)
    with pytest.raises(InputError, match="would replace"):
        write_demo(tmp_path, n_people=2)
    assert existing_path.read_bytes() == small_png


def test_mean_color_accuracy_is_above_chance_and_below_perfect():
    images = draw_people(50)[0]
    mean_colors = images[:, 32:96, 18:30].reshape(100, 2, -1, 3).mean(axis=2).reshape(100, 6)
    gallery_colors, probe_colors = (
        camera_colors - camera_colors.mean(axis=0) for camera_colors in (mean_colors[::2], mean_colors[1::2])
    )
    nearest_indices = np.linalg.norm(probe_colors[:, None] - gallery_colors, axis=2).argmin(axis=1)
    assert 5 / 50 <= np.mean(nearest_indices == np.arange(50)) < 0.7


def test_demo_site_tracks_match_truth_csv(tmp_path):
    dataset = read_dataset(write_demo_site(tmp_path, n_people=3, n_cameras=2, seed=6))
    truth_rows = [line.split(",") for line in (tmp_path / "truth.csv").read_text().split()[1:]]
    assert [[timeline.camera, timeline.track] for timeline in dataset.timelines] == [
        row[:2] for row in truth_rows
    ]
    torso_colors = {}
    for camera, track, person in truth_rows:
        crops = [
            read_image(record)
            for record in dataset.records
            if (record.camera, record.track) == (camera, track)
        ]
        torso_colors.setdefault(camera, {})[person] = np.median(
            np.array(crops)[:, 26:64, 16:32], axis=(0, 1, 2)
        )
    for person, door_color in torso_colors["door"].items():
        distances = {
            hall_person: np.linalg.norm(door_color - hall_color)
            for hall_person, hall_color in torso_colors["hall"].items()
        }
        assert min(distances, key=distances.get) == person


def test_write_demo_site_does_not_overwrite_different_files(tmp_path):
    write_demo_site(write_demo_site(tmp_path, n_people=1, n_cameras=1), n_people=1, n_cameras=1)
    (tmp_path / "door.txt").write_text("user data")
    with pytest.raises(InputError, match=r"would replace .*door\.txt"):
        write_demo_site(tmp_path, n_people=1, n_cameras=1)
    assert (tmp_path / "door.txt").read_text() == "user data" and len(list(tmp_path.iterdir())) == 3
