import numpy as np
import pytest
from PIL import Image

from reidfuse.extractors.fit_tables import compute_quantile_edges, main
from reidfuse.extractors.tables import TABLES_FILE, get_average_mask, get_bin_edges


@pytest.mark.parametrize(("feature", "expected_shape"), [("lab", (3, 9)), ("mr8", (8, 9)), ("elf", (29, 15))])
def test_bundled_edges_are_strictly_increasing(feature, expected_shape):
    assert get_bin_edges(feature).shape == expected_shape
    assert (np.diff(get_bin_edges(feature)) > 0).all()


def test_average_mask_is_narrower_at_head_than_chest():
    widths = (get_average_mask() > 0.5).sum(axis=1)

    assert 0 < widths[12] < widths[100] < widths[45] < 48


def test_edges_are_quantiles_and_ties_are_separated():
    distinct_edges, tied_edges = compute_quantile_edges(np.array([np.arange(101), np.full(101, 70)]), 4)

    assert distinct_edges.tolist() == [25, 50, 75]
    assert 70 == tied_edges[0] < tied_edges[1] < tied_edges[2] < 70.001


def test_script_writes_tables_with_bundled_shapes(tmp_path):
    training_directory = tmp_path / "bounding_box_train"
    training_directory.mkdir()
    (training_directory / "Thumbs.db").touch()
    for level in 0, 255:
        Image.new("RGB", (64, 128), (level,) * 3).save(training_directory / f"{level:04}_c1s1_000001_00.jpg")

    main([str(tmp_path), "--out", str(tmp_path / "tables.npz")])

    with np.load(tmp_path / "tables.npz") as fitted_tables, np.load(TABLES_FILE) as bundled_tables:
        assert {table_name: fitted_tables[table_name].shape for table_name in fitted_tables} == {
            table_name: bundled_tables[table_name].shape for table_name in bundled_tables
        }
        np.testing.assert_allclose(fitted_tables["lab_edges"][0], [0] * 4 + [50] + [100] * 4, atol=0.01)


def test_script_rejects_directory_without_images(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([str(tmp_path)])
    assert "bounding_box_train" in capsys.readouterr().err
