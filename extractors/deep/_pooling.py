"""Pooling of a grid of patch tokens into one vector for each horizontal stripe."""

import cv2
import numpy as np
from numpy.typing import NDArray

from reidfuse.extractors.body.parts import BACKGROUND_WEIGHT
from reidfuse.extractors.tables import get_average_mask

STRIPE_SIGMA = 0.35  # In stripe heights.
AFFINITY_TEMPERATURE = 0.3
MASK_THRESHOLD, MASK_STEEPNESS = 0.42, 6.0
EPSILON = 1e-12


def pool_stripes(tokens: NDArray[np.float32], n_stripes: int, masked: bool) -> NDArray[np.float32]:
    """Return each stripe's normalized mean token, of shape (n_stripes, n_layers, n_channels).

    `tokens` has the shape (n_layers, n_rows, n_columns, n_channels), with the deepest layer last.
    """
    n_layers, n_rows, n_columns, _ = tokens.shape
    tokens = normalize_vectors(tokens)
    offsets = (np.arange(n_rows) + 0.5) * n_stripes / n_rows - (np.arange(n_stripes)[:, None] + 0.5)
    weights = np.exp(-0.5 * (offsets / STRIPE_SIGMA) ** 2).astype(np.float32).repeat(n_columns, axis=1)
    if masked:
        # The deeper layers separate foreground from background; the early ones encode color and edges.
        mask = estimate_token_mask(np.concatenate(tokens[n_layers // 2 :], axis=2))
        weights *= mask.ravel() + BACKGROUND_WEIGHT
    return normalize_vectors(weights @ tokens.reshape(n_layers, n_rows * n_columns, -1)).swapaxes(0, 1)


def estimate_token_mask(tokens: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return a foreground weight in 0..1 for each patch of a (rows, columns, n_channels) grid.

    The average mask is propagated by two steps of a random walk on token similarity. So a patch has a high
    weight if it is similar to the patches inside the average mask, regardless of its position.
    """
    n_rows, n_columns, _ = tokens.shape
    patches = tokens.reshape(n_rows * n_columns, -1)
    patches = normalize_vectors(patches - patches.mean(axis=0))
    transitions = np.exp(patches @ patches.T / AFFINITY_TEMPERATURE)
    np.fill_diagonal(transitions, 0)
    transitions /= transitions.sum(axis=1, keepdims=True)
    prior = cv2.resize(get_average_mask(), (n_columns, n_rows), interpolation=cv2.INTER_AREA)
    foreground_scores = transitions @ (transitions @ prior.ravel())
    foreground_scores = (foreground_scores - foreground_scores.min()) / (np.ptp(foreground_scores) + EPSILON)
    mask = 1 / (1 + np.exp(MASK_STEEPNESS * (MASK_THRESHOLD - foreground_scores)))
    return np.asarray(mask.reshape(n_rows, n_columns), np.float32)


def normalize_vectors(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    """Scale to unit L2 norm along the last axis. A zero vector stays zero."""
    norms = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return np.asarray(vectors / (norms[..., None] + EPSILON))
