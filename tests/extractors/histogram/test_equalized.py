import numpy as np
import pytest

from reidfuse.extractors import PCHR, Crop, Equalized
from reidfuse.extractors.body.equalization import equalize_crop
from reidfuse.extractors.body.parts import find_body


def make_crop():
    return Crop(np.random.default_rng(0).integers(20, 120, (128, 48, 3), np.uint8))


def test_equalization_makes_brightness_uniform_and_preserves_color():
    crop = make_crop()
    mask = crop.derive(find_body).mask

    original_pixels, equalized_pixels = crop.rgb[mask], crop.derive(equalize_crop).rgb[mask]

    np.testing.assert_allclose(
        np.quantile(equalized_pixels.max(axis=1), [0.25, 0.5, 0.75]), [64, 128, 191], atol=6
    )
    gains = equalized_pixels.max(axis=1) / original_pixels.max(axis=1)
    np.testing.assert_allclose(equalized_pixels, original_pixels * gains[:, None], atol=1)


def test_equalized_parts_partition_torso_and_keep_mask():
    crop = make_crop()

    body, equalized_body = crop.derive(find_body), crop.derive(equalize_crop).derive(find_body)

    np.testing.assert_array_equal(equalized_body.mask, body.mask)
    band_masks = equalized_body.parts
    np.testing.assert_array_equal(band_masks["chest"] ^ band_masks["belly"], body.parts["torso"])
    assert band_masks["thighs"].nonzero()[0].max() < band_masks["lower_legs"].nonzero()[0].min()


@pytest.mark.parametrize(("feature", "expected_length"), [("lab", 180), ("bvt", 438), ("self", 2784)])
def test_descriptor_length_matches_wrapped_feature(feature, expected_length):
    extractor = Equalized(feature=feature)

    assert extractor.transform([make_crop()]).shape == (1, expected_length)
    assert np.concatenate(list(extractor.regions().values())).tolist() == list(range(expected_length))


def test_pchr_equalize_uses_equalized_crop():
    expected = PCHR().transform([make_crop().derive(equalize_crop).rgb])

    np.testing.assert_array_equal(PCHR(equalize=True).transform([make_crop()]), expected)


def test_unknown_feature_is_rejected():
    with pytest.raises(ValueError, match="lab, bvt"):
        Equalized(feature="gog").transform([make_crop()])
