import json
import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from reidfuse.data import InputError, Record, draw_people, hash_image
from reidfuse.pipeline import FeatureCache, Gallery, Matcher, Workspace, load_preset
from reidfuse.pipeline.gallery import entry_table, scan, snapshot
from reidfuse.pipeline.gallery.codec import _multiply_codes
from reidfuse.pipeline.matching.camera_offset import CameraOffset
from reidfuse.pipeline.matching.serialization import compute_fingerprint

FILES_DIRECTORY = Path(__file__).parent / "files"
FORMAT_1_MODEL = Path(__file__).parents[1] / "matching/files/format-1.model"


@pytest.fixture
def matcher(model_path, tmp_path):
    return Matcher.load(model_path, Workspace(jobs=1, cache=tmp_path / "cache"))


@pytest.fixture(scope="module")
def people():
    images, persons, cameras = draw_people(34, seed=3)
    return list(images), [f"person-{person:03}-name" for person in persons], list(map(str, cameras))


@pytest.fixture
def gallery_path(tmp_path):
    return tmp_path / "site.gallery"


@pytest.fixture
def gallery(gallery_path, matcher):
    with Gallery.open(gallery_path, matcher) as gallery:
        yield gallery


@pytest.fixture
def force_scan(monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_EXACT_SIZE", 30)
    monkeypatch.setattr(entry_table, "BLOCK_SIZE", 17)
    monkeypatch.setattr(entry_table, "READ_SIZE", 5)
    monkeypatch.setattr(scan, "EXTRA_CANDIDATES", 4)


def execute_sql(gallery_path, query, *parameters):
    with closing(sqlite3.connect(gallery_path, autocommit=True)) as connection:
        return connection.execute(query, parameters).fetchall()


@pytest.mark.parametrize("mode", ["exact", "scan", "tanh"])
def test_search_equals_the_in_memory_index(mode, request, gallery_path, matcher, people, small_preset_path):
    images, persons, cameras = people
    if mode != "exact":
        request.getfixturevalue("force_scan")
    if mode == "tanh":
        preset = load_preset(small_preset_path).model_copy(update={"normalizer": "tanh"})
        matcher = Matcher(preset, workspace=matcher.workspace).fit(*people)
    model = replace(matcher.model_, camera_offset=CameraOffset(0.3, tuple(set(cameras))))
    matcher = Matcher.from_model(model, matcher.workspace).index(images[6:], persons[6:], cameras[6:])

    with Gallery.open(gallery_path, matcher) as gallery:
        for rows in slice(6, 45), slice(45, None):  # The second search loads only the new entries.
            gallery.add(images[rows], persons[rows], cameras[rows])
            gallery.search(images[:1])
        for probe_count, options in (6, {}), (1, {"by_person": True}), (2, {"same_person": True}):
            arguments = {
                "probes": images[:probe_count],
                "cameras": cameras[:probe_count],
                "top": 5,
                "false_accept": 0.1,
            }
            results = (searcher.search(**arguments, **options) for searcher in (gallery, matcher))
            for actual, expected in zip(*results, strict=True):
                assert [(match.index - 1, match.person) for match in actual] == [
                    (match.index, match.person) for match in expected
                ]
                assert [match.accepted for match in actual] == [match.accepted for match in expected]
                for name, tolerance in ("distance", 1e-3), ("probability", 0.02):
                    attribute_values = (
                        [getattr(match, name) for match in matches] for matches in (actual, expected)
                    )
                    np.testing.assert_allclose(*attribute_values, atol=tolerance)


@pytest.mark.usefixtures("force_scan")
def test_model_with_network_gives_embeddings_and_thresholds(
    write_network, small_preset_path, gallery_path, people
):
    images, _, cameras = people
    preset = load_preset(small_preset_path, network=write_network()[0], network_input="imagenet")
    Matcher(preset, workspace=Workspace(jobs=1)).fit(*people).save(gallery_path.with_name("a.model"))
    matcher = Matcher.load(gallery_path.with_name("a.model"), Workspace(jobs=1))
    expected = matcher.pairwise(images[:1], images, cameras[:1], cameras)[0]

    with Gallery.open(gallery_path, matcher) as gallery:
        gallery.add(*people)
        (matches,) = gallery.search(images[:1], cameras[:1], top=20, false_accept=0.1)
    probe_vectors, gallery_vectors = (
        matcher.embed(images[:4], cameras[:4], role) for role in ("probe", "gallery")
    )

    assert "network" in [group.name for group in matcher.model_.groups]
    np.testing.assert_allclose([match.distance for match in matches], np.sort(expected)[:20], atol=1e-3)
    assert (matches[0].accepted, matches[-1].accepted) == (True, False)
    np.testing.assert_allclose(gallery_vectors @ probe_vectors[0], -expected[:4], atol=1e-3)


def test_ids_are_stable_and_duplicates_are_added_once(gallery, people):
    first_image, second_image, third_image = people[0][:3]

    assert gallery.add([first_image, second_image, first_image], [None, "bo", np.nan]) == [1, 2, 1]
    added_time = gallery.get_entries()[0].added
    assert gallery.add([first_image, second_image], ["anna", ""], tracks=[7, None]) == [1, 2]
    assert [(entry.person, entry.track, entry.added) for entry in gallery.get_entries()] == [
        ("anna", "7", added_time),
        ("bo", None, added_time),
    ]
    assert gallery.remove(ids=[2]) == 1
    assert gallery.add([third_image]) == [3]
    assert len(gallery) == 2


@pytest.mark.usefixtures("force_scan")
def test_filters_select_cameras_and_times(gallery, people):
    images, persons, cameras = people
    gallery.add(images[:4], persons[:4], cameras[:4])
    boundary_time = datetime.now(UTC)
    gallery.add(images[4:], persons[4:], cameras[4:])

    def search_ids(**options):
        return sorted(match.index for match in gallery.search(images[:1], top=99, **options)[0])

    assert search_ids(until=boundary_time) == [1, 2, 3, 4]
    assert search_ids(since=boundary_time, gallery_cameras=[cameras[0]]) == list(range(5, 69, 2))
    assert search_ids(gallery_cameras="unknown") == []
    assert search_ids(until=gallery.get_entries([5])[0].added) == [1, 2, 3, 4]
    assert search_ids(since=gallery.get_entries([5])[0].added) == list(range(5, 69))
    with pytest.raises(InputError, match="`since` must be a datetime"):
        search_ids(since="today")


def test_search_includes_commits_of_another_connection(gallery, gallery_path, matcher, people):
    assert gallery.search(people[0][:2]) == [[], []]
    with Gallery.open(gallery_path, matcher) as other_gallery:
        other_gallery.add(people[0][:2], ["anna", "bo"])
        assert [match.person for match in gallery.search(people[0][:1])[0]] == ["anna", "bo"]
        other_gallery.remove(person="anna")
        assert [match.person for match in gallery.search(people[0][:1])[0]] == ["bo"]


@pytest.mark.usefixtures("force_scan")
@pytest.mark.parametrize("change", ["add", "remove"])
def test_prefetched_table_includes_later_changes(gallery, gallery_path, people, change):
    images, persons, _ = people
    gallery.add(images[:40], persons[:40])
    table = entry_table.prefetch_table(gallery_path)
    assert len(table.ids) == 40
    if change == "add":
        gallery.add(images[40:44])
    else:
        gallery.remove(person=persons[0])
    expected = gallery.search(images[:1], top=99)

    gallery.set_prefetched_table(table)

    assert gallery.search(images[:1], top=99) == expected


def test_remove_erases_entries_from_file_and_cache(gallery, gallery_path, matcher, people, tmp_path):
    images, persons, cameras = people
    gallery.add(images, persons, cameras)
    matcher.index(images[:2], cameras=["another", ""])  # It caches encodings under other cameras.
    queries = [f"SELECT data FROM {table} WHERE id < 3" for table in ("encodings", "codes")]
    blobs = [blob for query in queries for (blob,) in execute_sql(gallery_path, query)]
    digests = [hash_image(image) for image in images[:2]]
    cache_files = [file for digest in digests for file in (tmp_path / "cache").rglob(f"{digest}*")]
    erased_values = [
        persons[0].encode(),
        *map(str.encode, digests),
        *blobs,
        *(file.read_bytes() for file in cache_files),
    ]
    entry_count = FeatureCache(tmp_path / "cache").get_usage()[0]

    with Gallery.open(gallery_path) as gallery_without_model:  # It finds the cache directory in the file.
        assert gallery_without_model.remove(person=persons[0]) == 2

    content = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert (len(blobs), len(cache_files)) == (4, 8)
    assert not any(value in content for value in erased_values)
    assert persons[2].encode() in content
    assert FeatureCache(tmp_path / "cache").get_usage()[0] == entry_count - 8
    assert sorted(file.name for file in tmp_path.iterdir()) == ["cache", "site.gallery"]


def test_remove_selects_by_path(gallery, people, tmp_path):
    files = [tmp_path / name for name in ("a/1.png", "a/2.png", "ab/3.png", "ab/4.png", "ab/5.png")]
    for file, image in zip(files, people[0], strict=False):
        file.parent.mkdir(exist_ok=True)
        Image.fromarray(image).save(file)
    gallery.add(files, list("xyxyz"))
    shutil.rmtree(tmp_path / "a")

    assert gallery.remove(path=tmp_path / "a") == 2
    assert gallery.remove(path=tmp_path / "ab", person="x") == 1
    assert gallery.remove(path=shutil.copy(files[3], tmp_path / "copy.png")) == 1
    assert [entry.source for entry in gallery.get_entries()] == [files[4]]
    for criteria in {}, {"path": ""}:
        with pytest.raises(InputError, match="`person`"):
            gallery.remove(**criteria)


def test_labels_from_invalid_file_names_are_preserved(gallery, people):
    gallery.add(people[0][:1], ["caf\udce9"], ["\udcff"])

    assert gallery.search(people[0][:1])[0][0].person == "caf\udce9"
    assert gallery.remove(person="caf\udce9") == 1


def test_model_mismatch_is_rejected_until_rebuild(gallery, gallery_path, people, tmp_path):
    Image.fromarray(np.hstack(people[0][:2])).save(frame := tmp_path / "frame.png")
    images = [frame, Record(frame, "crop", box=(0, 0, 40, 100))]
    gallery.add([*images, people[0][2]], ["a", "b", "c"])
    entries, other_matcher = gallery.get_entries(), Matcher.load(FORMAT_1_MODEL, Workspace(jobs=1))

    with pytest.raises(InputError, match=r"another model.*gallery rebuild"):
        Gallery.open(gallery_path, other_matcher)
    with Gallery.open(gallery_path) as rebuilt_gallery:
        with pytest.raises(InputError, match=r"1 of 3 entries.*`drop_missing`"):
            rebuilt_gallery.rebuild(other_matcher)
        assert rebuilt_gallery.rebuild(other_matcher, drop_missing=True) == 1
        assert rebuilt_gallery.get_entries() == entries[:2]
        distances = [match.distance for match in rebuilt_gallery.search(people[0][:1])[0]]
    np.testing.assert_allclose(
        distances, np.sort(other_matcher.pairwise(people[0][:1], images)[0]), atol=1e-3
    )
    with pytest.raises(InputError, match="another model"):
        gallery.search(people[0][:1])


def test_fingerprint_does_not_change_with_save(small_preset_path, people, tmp_path):
    fitted_matcher = Matcher(small_preset_path, workspace=Workspace(jobs=1)).fit(*people)
    for matcher in fitted_matcher, Matcher.load(FORMAT_1_MODEL):
        matcher.save(tmp_path / "a.model")
        assert Matcher.load(tmp_path / "a.model").model_.fingerprint == compute_fingerprint(matcher.model_)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_file_mode_is_600(gallery, gallery_path):
    assert gallery_path.stat().st_mode & 0o777 == 0o600


def test_format_1_file_matches_pairwise_distances(gallery_path):
    shutil.copy(FILES_DIRECTORY / "format-1.gallery", gallery_path)
    images, matcher = draw_people(2, seed=5)[0], Matcher.load(FORMAT_1_MODEL)

    with Gallery.open(gallery_path, matcher) as gallery:
        gallery.verify()
        matches = sorted(gallery.search(images[:1])[0], key=lambda match: match.index)

    assert [match.person for match in matches] == ["anna", "bo", "bo"]
    np.testing.assert_allclose(
        [match.distance for match in matches], matcher.pairwise(images[:1], images[1:])[0], atol=0.01
    )


@pytest.mark.parametrize(
    ("corruption", "message"),
    [
        ("truncate", "is corrupt"),
        ("vector", "wrong checksum"),
        ("label", "wrong checksum"),
        ("header", "not a reidfuse gallery"),
        ("PRAGMA application_id = 1", "not a reidfuse gallery"),
        ("PRAGMA user_version = 2", "newer format 2"),
        ("DROP TABLE codes", "is corrupt"),
        ("DELETE FROM encodings", "is corrupt"),
    ],
)
def test_corrupt_file_raises_input_error(gallery, gallery_path, matcher, people, corruption, message):
    gallery.add(people[0][:1], ["anna"])
    gallery.close()
    content, ((blob,),) = gallery_path.read_bytes(), execute_sql(gallery_path, "SELECT data FROM encodings")
    content_by_corruption = {
        "truncate": content[: len(content) // 2],
        "vector": content.replace(blob, blob[:9] + bytes([blob[9] ^ 1]) + blob[10:]),
        "label": content.replace(b"anna", b"anne"),
        "header": b"x" + content[1:],
    }
    if corruption in content_by_corruption:
        gallery_path.write_bytes(content_by_corruption[corruption])
    else:
        execute_sql(gallery_path, corruption)

    for operation in Gallery.verify, lambda gallery: gallery.search(people[0][:1]):
        with pytest.raises(InputError, match=message), Gallery.open(gallery_path, matcher) as corrupt_gallery:
            operation(corrupt_gallery)


@pytest.mark.usefixtures("force_scan")
@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM codes WHERE id = 20",
        "UPDATE codes SET data = NULL",
        "UPDATE codes SET data = zeroblob(length(data)) WHERE id = 20",
    ],
)
def test_corrupt_code_raises_input_error(gallery, gallery_path, people, statement):
    gallery.add(people[0][:32])
    execute_sql(gallery_path, statement)

    with pytest.raises(InputError, match="is corrupt"):
        gallery.search(people[0][:1])


@pytest.mark.parametrize("row_count", range(1, 10))
def test_scan_kernel_equals_the_matrix_product(row_count):
    rng = np.random.default_rng(row_count)
    vectors, codes = rng.random((2, 37), np.float32), rng.integers(-127, 128, (row_count, 52), np.int8)

    np.testing.assert_allclose(_multiply_codes(vectors, codes), vectors @ codes[:, :37].T, atol=1e-3)


def test_full_disk_raises_input_error_and_rolls_back(gallery, people):
    gallery.add(people[0][:1])
    with gallery._database.begin_transaction() as connection:
        connection.execute("PRAGMA max_page_count = 1")  # SQLite reports a full disk when the file grows.

    with pytest.raises(InputError, match="the disk is full"):
        gallery.add(people[0][1:9], ["x" * 20_000] * 8)

    gallery.verify()
    assert len(gallery) == 1


def test_cli_adds_queries_removes_and_rebuilds(
    run_cli, run_failing_cli, crops_directory, model_path, gallery_path, tmp_path
):
    def run_query(gallery, *options):
        return json.loads(run_cli("query", model_path, gallery, probe, "--json", *options).stdout)[0][
            "matches"
        ]

    probe = crops_directory / "cam_a/0001_01.png"
    assert "does not exist" in run_failing_cli("query", model_path, gallery_path, probe, "--jobs", 2)
    assert "reidfuse fit" in run_failing_cli("query", probe, gallery_path, probe, "--jobs", 2)
    assert (
        "Added 48 new"
        in run_cli("gallery", "add", gallery_path, crops_directory, "--model", model_path).stdout
    )
    assert "Added 0 new" in run_cli("gallery", "add", gallery_path, probe, "--model", model_path).stdout

    gallery_file_matches, expected = (
        run_query(gallery_path, "--plot", tmp_path / "a.png"),
        run_query(crops_directory),
    )
    assert [match["path"] for match in gallery_file_matches] == [
        str(crops_directory / match["path"]) for match in expected
    ]
    assert all("cam_b" in match["path"] for match in run_query(gallery_path, "--gallery-camera", "cam_b"))
    assert run_query(gallery_path, "--until", "2001-01-01") == []
    assert (
        "no gallery entry"
        in run_cli("query", model_path, gallery_path, probe, "--until", "2001-01-01").stdout
    )
    assert "ISO 8601" in run_failing_cli("query", model_path, gallery_path, probe, "--since", "noon")
    assert "no camera 'x'" in run_failing_cli(
        "query", model_path, gallery_path, probe, "--gallery-camera", "x"
    )
    assert "need a gallery file" in run_failing_cli(
        "query", model_path, crops_directory, probe, "--since", "2001-01-01"
    )

    assert (
        run_cli("gallery", "remove", gallery_path, "--person", gallery_file_matches[0]["person"]).exit_code
        == 0
    )
    assert "has no entry" in run_failing_cli("gallery", "remove", gallery_path, "--person", "nobody")
    assert "--person or --path" in run_failing_cli("gallery", "remove", gallery_path)
    assert "gallery rebuild" in run_failing_cli("query", FORMAT_1_MODEL, gallery_path, probe)
    assert run_cli("gallery", "rebuild", gallery_path, "--model", FORMAT_1_MODEL).exit_code == 0
    info = json.loads(run_cli("gallery", "info", gallery_path, "--json").stdout)
    assert (info["image_count"], info["person_count"]) == (46, 23)
