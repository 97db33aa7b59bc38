import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from reidfuse.data.utils.files import open_atomic
from reidfuse.pipeline import FeatureCache, Group, Matcher, Preset, Workspace


@pytest.fixture
def image_paths(crops_directory, tmp_path):
    return sorted(shutil.copytree(crops_directory / "cam_a", tmp_path / "gallery").iterdir())[:8]


@pytest.fixture
def cache_directory(tmp_path):
    return tmp_path / "cache"


def encode_gallery(model_path, image_paths, cache_directory, cameras=None):
    matcher = Matcher.load(model_path, Workspace(jobs=1, cache=cache_directory)).index(
        image_paths, cameras=cameras
    )
    return np.hstack([X.values for X in matcher.index_.encodings.values()])


def assert_equal_to_uncached(model_path, image_paths, cache_directory, cameras=None):
    expected = encode_gallery(model_path, image_paths, False, cameras)
    np.testing.assert_allclose(
        encode_gallery(model_path, image_paths, cache_directory, cameras),
        expected,
        atol=1e-4 * expected.std(),
    )


def list_entries(cache_directory):
    return sorted(path for path in cache_directory.rglob("*") if path.is_file())


def test_second_run_reads_encodings_from_cache(model_path, image_paths, cache_directory, monkeypatch):
    expected = encode_gallery(model_path, image_paths, cache_directory)
    monkeypatch.setattr("reidfuse.pipeline.features.extraction.run_extractors", None)

    np.testing.assert_array_equal(encode_gallery(model_path, image_paths, cache_directory), expected)


def test_overwritten_image_invalidates_entry(model_path, image_paths, cache_directory, crops_directory):
    encode_gallery(model_path, image_paths, cache_directory)
    stat_result = image_paths[0].stat()
    shutil.copyfile(crops_directory / "cam_b" / "0020_01.png", image_paths[0])
    os.utime(image_paths[0], ns=(stat_result.st_atime_ns, stat_result.st_mtime_ns))

    assert_equal_to_uncached(model_path, image_paths, cache_directory)


def test_cache_key_covers_parameters_model_and_camera(
    training_people, image_paths, cache_directory, tmp_path
):
    model, encodings = tmp_path / "model", []
    for n_stripes, n_images in (2, 40), (3, 40), (3, 30):
        preset = Preset(
            groups=[Group(feature="self", parameters={"n_stripes": n_stripes}, learner="camera-lda")]
        )
        matcher = Matcher(preset, workspace=Workspace(jobs=1, cache=cache_directory))
        matcher.fit(*(column[:n_images] for column in training_people)).save(model)
        for cameras in None, ["cam_a"] * len(image_paths):
            assert_equal_to_uncached(model, image_paths, cache_directory, cameras)
            encodings.append(encode_gallery(model, image_paths, cache_directory, cameras).tobytes())

    assert len(set(encodings)) == 6


@pytest.mark.parametrize(
    "corrupt_bytes",
    [
        lambda content: content[: len(content) // 2],
        lambda content: b"",
        lambda content: bytes(len(content)),
        lambda content: content[:9] + b"???" + content[12:],
    ],
    ids=["truncated", "empty", "zeroed", "changed"],
)
def test_corrupt_entries_are_recomputed(model_path, image_paths, cache_directory, corrupt_bytes):
    encode_gallery(model_path, image_paths, cache_directory)
    for entry in list_entries(cache_directory):
        entry.write_bytes(corrupt_bytes(entry.read_bytes()))

    assert_equal_to_uncached(model_path, image_paths, cache_directory)


def test_partial_entries_are_recomputed(model_path, image_paths, cache_directory):
    encode_gallery(model_path, image_paths, cache_directory)
    for index, entry in enumerate(list_entries(cache_directory)[::2]):
        entry.rename(entry.with_name(f".{index}.partial")).write_bytes(b"partial")

    assert_equal_to_uncached(model_path, image_paths, cache_directory)


def test_concurrent_runs_tolerate_cache_clear(model_path, image_paths, cache_directory):
    expected = encode_gallery(model_path, image_paths, False)

    with ThreadPoolExecutor(2) as pool:
        futures = [pool.submit(encode_gallery, model_path, image_paths, cache_directory) for _ in range(6)]
        for future in futures:
            np.testing.assert_allclose(future.result(), expected, atol=1e-4 * expected.std())
            FeatureCache(cache_directory).clear()


def test_trim_evicts_least_recently_used_entries(cache_directory):
    feature_cache = FeatureCache(cache_directory, max_bytes=2 * 44)
    for timestamp, name in enumerate("abc"):
        feature_cache.write("feature", name, np.full(10, timestamp))
        os.utime(list_entries(cache_directory)[-1], (timestamp, timestamp))
    feature_cache.touch_entry("feature", "a")

    feature_cache.trim()

    assert [entry.name for entry in list_entries(cache_directory)] == ["a", "c"]


def test_cache_command_ignores_unrelated_files(run_cli, image_paths, cache_directory, tmp_path):
    run_cli(
        "extract",
        *image_paths[:1],
        "--features",
        "lab,lbp",
        "--out",
        tmp_path / "x.npz",
        "--cache",
        cache_directory,
    )
    (cache_directory / "notes.txt").write_text("unrelated")

    assert "2 descriptors" in run_cli("cache", "info", "--cache", cache_directory).stdout
    assert "Removed 2" in run_cli("cache", "clear", "--cache", cache_directory).stdout
    assert list_entries(cache_directory) == [cache_directory / "notes.txt"]


def test_no_cache_option_removes_temporary_files(
    run_cli, image_paths, cache_directory, tmp_path, monkeypatch
):
    cache_directory.mkdir()
    monkeypatch.setenv("REIDFUSE_CACHE", str(cache_directory))
    monkeypatch.setattr("tempfile.tempdir", str(cache_directory))

    assert (
        run_cli(
            "extract", image_paths[0], "--features", "lab", "--out", tmp_path / "x", "--no-cache"
        ).exit_code
        == 0
    )
    assert not list(cache_directory.iterdir())


def test_interrupted_write_preserves_existing_file(tmp_path):
    (path := tmp_path / "model").write_bytes(b"old")

    with pytest.raises(KeyboardInterrupt), open_atomic(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt

    assert [entry.read_bytes() for entry in tmp_path.iterdir()] == [b"old"]


def test_entry_that_is_open_on_windows_is_skipped(run_cli, tmp_path, monkeypatch):
    feature_cache = FeatureCache(tmp_path, max_bytes=0)
    for key in "open", "closed":
        feature_cache.write("namespace", key, np.ones(3))

    def deny_open_entry(function):
        def call_function(*paths):
            if os.path.basename(paths[-1]) == "open":  # noqa: PTH119
                raise PermissionError(13, "The file is being used by another process")
            function(*paths)

        return call_function

    for name in "replace", "unlink":
        monkeypatch.setattr(os, name, deny_open_entry(getattr(os, name)))

    feature_cache.write("namespace", "open", np.ones(3))
    feature_cache.trim()

    assert feature_cache.get_usage() == (1, 16)
    assert "not removed: 1 descriptors" in run_cli("cache", "clear", "--cache", tmp_path).stdout
