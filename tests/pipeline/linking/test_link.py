import csv

import numpy as np
import pytest
from bs4 import BeautifulSoup
from PIL import Image

from reidfuse.data import InputError, draw_people, write_demo_site
from reidfuse.pipeline import Matcher, Workspace, cli, link_tracks
from reidfuse.pipeline.linking.measures import measure_links, read_true_persons

SERIAL_OPTIONS = {"workspace": Workspace(jobs=1)}


@pytest.fixture(scope="module")
def linked_site(tmp_path_factory):
    root = tmp_path_factory.mktemp("link")
    site_directory = write_demo_site(root / "site", n_people=7, n_cameras=2)
    workspace = Workspace(jobs=1, cache=False)
    return (
        site_directory,
        root / "out",
        link_tracks(site_directory, root / "out", preset="fast", workspace=workspace),
    )


def measure_f1(links, site_directory):
    persons = read_true_persons(site_directory / "truth.csv")
    return measure_links([row.identity for row in links], [persons[key] for key in links.identities]).f1


def write_manifest(directory, rows):
    """Write rows of (image index, camera, track, person, frame). Person i has 2i and 2i + 1."""
    images = draw_people(3)[0]
    for index, (image_index, *_) in enumerate(rows):
        Image.fromarray(images[image_index]).save(directory / f"{index}.png")
    with (directory / "site.csv").open("w", newline="") as file:
        header = ["path", "camera", "track", "person", "frame"]
        csv.writer(file).writerows([header, *([f"{index}.png", *row[1:]] for index, row in enumerate(rows))])
    return directory / "site.csv"


def test_videos_are_linked_and_files_are_written(linked_site):
    site_directory, output_directory, links = linked_site
    assert measure_f1(links, site_directory) >= 0.8
    rows = list(csv.DictReader((output_directory / "links.csv").read_text().splitlines()))
    assert list(rows[0]) == ["camera", "track", "identity", "probability"]
    assert {(row["camera"], row["track"]): int(row["identity"]) for row in rows} == links.identities
    for camera in "door", "hall":
        expected = np.loadtxt(site_directory / f"{camera}.txt", int, delimiter=",")
        expected[:, 1] = [links.identities[camera, str(track)] for track in expected[:, 1]]
        assert np.array_equal(np.loadtxt(output_directory / f"{camera}.txt", int, delimiter=","), expected)
        assert len(np.unique(expected[:, :2], axis=0)) == len(expected)


def test_report_lists_least_certain_identities_first(linked_site):
    _, output_directory, links = linked_site
    page = BeautifulSoup((output_directory / "report.html").read_text(), "html.parser")
    min_probabilities = [
        float(section.select_one(".probability").text) for section in page.select(".identity")
    ]
    assert min_probabilities == sorted(min_probabilities)
    assert len(page.select(".track")) == len(page.select(".timeline a")) == len(links)
    assert all(page.select_one(bar["href"]) for bar in page.select(".timeline a"))


@pytest.mark.parametrize(("person_count", "min_recall"), [(2, 0), (7, 0.5)])
def test_saved_model_links_another_site(linked_site, tmp_path, capsys, person_count, min_recall):
    site_directory = write_demo_site(tmp_path / "site", n_people=person_count, n_cameras=2, seed=1)
    with pytest.raises(SystemExit, match="0"):
        cli.main(
            f"link {site_directory} --out {tmp_path}/out --model {linked_site[1]}/link.model --jobs 1".split()
        )
    assert f"of {2 * person_count} tracks" in capsys.readouterr().out
    assert not (tmp_path / "out/link.model").exists()
    rows = list(csv.DictReader((tmp_path / "out/links.csv").read_text().splitlines()))
    true_persons = read_true_persons(site_directory / "truth.csv")
    persons = [true_persons[row["camera"], row["track"]] for row in rows]
    measures = measure_links([row["identity"] for row in rows], persons)
    assert measures.precision >= 0.8
    assert measures.recall >= min_recall


def test_small_site_uses_the_untrained_model_and_escapes_labels(tmp_path):
    rows = [(0, "<b>door</b>", "=1+1", "", ""), (0, "hall", "007", "", ""), (3, "hall", "7", "", "")]
    links = link_tracks(write_manifest(tmp_path, rows), tmp_path / "out", **SERIAL_OPTIONS)
    assert links.identities == {("<b>door</b>", "=1+1"): 1, ("hall", "007"): 1, ("hall", "7"): 2}
    assert "Too little data" in links.notes[-1]
    assert Matcher.load(tmp_path / "out/link.model").preset.name == "untrained"
    assert "<b>door</b>,'=1+1,1," in (tmp_path / "out/links.csv").read_text()
    assert "<b>door" not in (tmp_path / "out/report.html").read_text()


def test_frame_conflicts_and_person_labels_override_appearance(tmp_path):
    rows = [(0, "a", 1, "", 5), (0, "a", 2, "", 5), (2, "a", 3, "anna", 6), (5, "b", 1, "anna", 1)]
    identities = link_tracks(
        write_manifest(tmp_path, [*rows, (2, "b", 2, "bob", 2)]), **SERIAL_OPTIONS
    ).identities
    assert identities["a", "1"] != identities["a", "2"]
    assert identities["a", "3"] == identities["b", "1"] != identities["b", "2"]


def test_directories_are_read_as_tracks(tmp_path):
    images = draw_people(3)[0]
    for index, directory in (0, "door/1"), (3, "hall/1"), (0, "hall/2"):
        (tmp_path / "site" / directory).mkdir(parents=True)
        Image.fromarray(images[index]).save(tmp_path / "site" / directory / "1.png")
    assert [row.identity for row in link_tracks(tmp_path / "site", **SERIAL_OPTIONS)] == [1, 2, 1]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([(0, "a", 1, "anna", 1), (1, "a", 1, "bob", 2)], {}, "has the persons"),
        ([(0, "a", 1, "anna", 1), (1, "a", 2, "anna", 1)], {}, "share a frame"),
        ([], {"min_probability": 0}, "min_probability"),
        ([], {"model": "link.model", "preset": "fast"}, "do not apply"),
    ],
)
def test_invalid_input_is_rejected(tmp_path, rows, options, message):
    with pytest.raises(InputError, match=message):
        link_tracks(write_manifest(tmp_path, rows), **options, **SERIAL_OPTIONS)


@pytest.mark.parametrize("source", ["", "door.mp4"])
def test_input_files_are_not_overwritten(linked_site, source):
    with pytest.raises(InputError, match="would change the input"):
        link_tracks(linked_site[0] / source, linked_site[0], **SERIAL_OPTIONS)
