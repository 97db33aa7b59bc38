import numpy as np

from reidfuse.extractors.deep._pooling import estimate_token_mask, pool_stripes


def make_tokens():
    """Return one-hot tokens (0: a person with an extended arm; 1: background), and the true mask."""
    person_mask = np.zeros((16, 7), bool)
    person_mask[1:15, 2:5] = person_mask[5, :2] = True
    return np.stack([person_mask, ~person_mask], axis=2).astype(np.float32), person_mask


def test_token_mask_depends_on_similarity_not_position():
    tokens, person_mask = make_tokens()

    np.testing.assert_array_equal(estimate_token_mask(tokens) > 0.5, person_mask)


def test_masking_suppresses_background_tokens():
    tokens = make_tokens()[0][None]

    np.testing.assert_allclose(pool_stripes(tokens, 8, masked=False)[5, 0], [3 / 5, 4 / 5], atol=1e-3)
    assert pool_stripes(tokens, 8, masked=True)[5, 0, 0] > 0.99


def test_stripes_are_gaussian_and_ordered_top_to_bottom():
    tokens = np.float32([[[[5, 0]] * 2, [[0, 2]] * 2]])
    neighbor_weight = np.exp(-0.5 / 0.35**2)

    expected = np.array([[1, neighbor_weight], [neighbor_weight, 1]]) / np.hypot(1, neighbor_weight)
    np.testing.assert_allclose(pool_stripes(tokens, 2, masked=False)[:, 0], expected, rtol=1e-5)


def test_equal_tokens_give_finite_values():
    for token_value in 0, 1:
        assert np.isfinite(pool_stripes(np.full((2, 4, 3, 5), token_value, np.float32), 2, masked=True)).all()
