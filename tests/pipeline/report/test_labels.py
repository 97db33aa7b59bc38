import numpy as np
import pytest
from matplotlib import get_data_path
from matplotlib.font_manager import fontManager

from reidfuse.pipeline.report import labels
from reidfuse.pipeline.report.figures import plot_cmc, render_figure
from reidfuse.pipeline.report.tile_grid import Tile, plot_tile_rows

pytestmark = pytest.mark.filterwarnings("error:Glyph")


@pytest.fixture(autouse=True)
def use_bundled_fonts_only(monkeypatch):
    bundled_fonts = [
        font_entry for font_entry in fontManager.ttflist if font_entry.fname.startswith(get_data_path())
    ]
    monkeypatch.setattr(fontManager, "ttflist", bundled_fonts)
    labels._find_family.cache_clear()
    yield
    labels._find_family.cache_clear()


def render_caption(caption):
    return render_figure(plot_tile_rows([[Tile(np.zeros((128, 48, 3), np.uint8), caption)]]))


@pytest.mark.parametrize(
    "names",
    [
        ("李明", "王芳"),
        ("สมชาย ใจดี", "สมศรี ใจดี"),
        ("Visitor 01 Mon", "Visitor 02 Mon"),
        (f"{'x' * 60}1{'x' * 60}", f"{'x' * 60}2{'x' * 60}"),
        ("\udc80", "\udc81"),
    ],
    ids=["Chinese", "Thai", "long", "very long", "undecodable"],
)
def test_different_captions_give_different_pixels(names):
    assert render_caption(names[0]) != render_caption(names[1])


def test_labels_are_wrapped_and_missing_glyphs_become_code_points():
    assert labels.wrap_label("Visitor 01 Mon") == ["Visitor 01", "Mon"]
    assert labels.wrap_label("李明") == ["U+674E", "U+660E"]
    assert labels.escape_label("Иван $1") == r"Иван \$1"


def test_character_outside_default_font_uses_installed_font():
    name = "\N{MATHEMATICAL SCRIPT CAPITAL A}"  # Matplotlib's STIX fonts have it.

    assert labels.escape_label(name) == name and labels.find_fallback_families(name)
    assert render_figure(plot_cmc({name: [0.5, 1], "李": [0.2, 1]})).startswith(b"\x89PNG")
