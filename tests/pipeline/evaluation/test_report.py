import json
import os
import shutil
import subprocess
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from bs4 import BeautifulSoup
from PIL import Image

from reidfuse.pipeline import evaluate
from reidfuse.pipeline.evaluation.experiment import Experiment
from reidfuse.pipeline.evaluation.report import build_ranking_tiles

SPECIAL_NAMES = ["<b>x</b>", "=1+1", "$\\frac$", "李"]
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture(scope="module")
def manifest(crops_directory, tmp_path_factory):
    """A manifest with special characters in all names. The notes list the four with a single image."""
    rows = [
        f"{crops_directory}/cam_a/000{index + 1}_01.png,{name},a" for index, name in enumerate(SPECIAL_NAMES)
    ]
    for index in range(5, 25):
        rows += [
            f"{crops_directory}/cam_{camera}/{index:04}_01.png,{SPECIAL_NAMES[index % 4]}{index},{camera}"
            for camera in "ab"
        ]
    path = tmp_path_factory.mktemp("report") / "<i>.csv"
    path.write_text("\n".join(["path,person,camera", *rows]), encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def output_directory(manifest, small_preset_path):
    evaluate(manifest, small_preset_path, folds=2, jobs=1, cache=False, out=manifest.with_name("out"))
    return manifest.with_name("out")


def test_report_is_self_contained_and_contains_results(output_directory):
    page = BeautifulSoup((output_directory / "report.html").read_text(encoding="utf-8"), "html.parser")
    results = json.loads((output_directory / "results.json").read_text())

    assert [image["src"][:22] for image in page.select("[src]")] == ["data:image/png;base64,"] * 5
    assert not page.select("script, [href]")
    cells = [cell.text for cell in page.select("tr.bold td")]
    assert (cells[0], cells[3]) == ("fused", f"{100 * results['rank1']:.1f}")
    assert results["rank1_by_person"] == pytest.approx(results["rank1"])  # Each person has one probe.
    assert f"the same weight, is {100 * results['rank1_by_person']:.1f} %" in page.text
    with Image.open(output_directory / "cmc.png") as plot:
        assert plot.width > 600


def test_report_has_camera_pairs_and_accept_rates(output_directory):
    page = BeautifulSoup((output_directory / "report.html").read_text(encoding="utf-8"), "html.parser")
    results = json.loads((output_directory / "results.json").read_text())

    def get_table_rows(heading):
        table = page.find("h2", string=heading).find_next("table")
        return [[cell.text for cell in row.select("th, td")] for row in table.select("tr")]

    expected_cell = f"{100 * results['rank1']:.1f} (20)"
    assert get_table_rows("Accuracy by camera pair") == [["Probe camera", "a"], ["b", expected_cell]]
    accept_rows = get_table_rows("False and true accepts")
    assert accept_rows[1] == ["0.1", "–", "–"]
    assert accept_rows[-1] == [f"{100 * rate:.1f}" for rate in results["accept_rates"][-1].values()]


def test_report_has_no_absolute_path(output_directory, tmp_path_factory):
    text = BeautifulSoup((output_directory / "report.html").read_text(encoding="utf-8"), "html.parser").text

    assert "Read <i>.csv as manifest" in text and "n_components: 8" in text
    assert tmp_path_factory.getbasetemp().name not in text


def test_ranking_tiles_append_true_match_beyond_nearest_images(crops_directory, serial_workspace):
    experiment = Experiment(crops_directory, serial_workspace, folds=1)
    gallery_persons = experiment.dataset.persons[experiment.folds[0].gallery]
    scores = SimpleNamespace(
        has_match=[True],
        fused=SimpleNamespace(ranks=[12]),
        match_indices=[0],
        nearest_indices=[range(1, 11)],
    )

    _, *nearest_tiles, match_tile = build_ranking_tiles(experiment, scores, 0)

    assert [(tile.caption, tile.has_frame) for tile in nearest_tiles] == [
        (person, False) for person in gallery_persons[1:11]
    ]
    assert (match_tile.caption, match_tile.has_frame) == (f"{gallery_persons[0]}\nrank 12", True)


def test_special_characters_in_names_are_escaped(
    output_directory, run_cli, model_path, manifest, crops_directory, tmp_path
):
    page = BeautifulSoup((output_directory / "report.html").read_text(encoding="utf-8"), "html.parser")
    probe = crops_directory / "cam_b" / "0001_01.png"

    table = run_cli("query", model_path, manifest, probe, "--top", 99, "--plot", tmp_path / "plot.svg").stdout

    assert "<b>x</b>" in page.text and "=1+1" in page.text and "<i>.csv" in page.h1.text
    assert not page.select("b, i")
    assert all(f" {name} " in table for name in SPECIAL_NAMES)
    assert not list(ElementTree.parse(tmp_path / "plot.svg").iterfind(".//{*}b"))


@pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on the PATH")
def test_browser_renders_all_figures_without_overflow(output_directory, tmp_path):
    measurement_script = """<script>onload = () => { document.title = JSON.stringify({
        decodedCount: [...document.images].filter(image => image.naturalWidth > 300).length,
        overflows: document.documentElement.scrollWidth > innerWidth }) }</script>"""
    (page := tmp_path / "report.html").write_bytes(
        (output_directory / "report.html").read_bytes() + measurement_script.encode()
    )
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update", "--window-size=700,900"]
    flags += ["--disable-extensions", "--disable-default-apps", "--disable-software-rasterizer"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)

    command = [CHROMIUM, *flags, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout

    assert json.loads(BeautifulSoup(dom, "html.parser").title.text) == {"decodedCount": 5, "overflows": False}
