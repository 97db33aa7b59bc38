"""Sampling of training pairs for the iterative learners."""

import numpy as np

from reidfuse.metrics.descriptors import IndexArray

MAX_ATTEMPTS = 20


def sample_genuine_pairs(
    persons: IndexArray, views: IndexArray, max_pairs: int, rng: np.random.Generator
) -> tuple[IndexArray, IndexArray]:
    """Return the row indices of the same-person, cross-view pairs, sampled uniformly above `max_pairs`.

    Each pair occurs once, sorted by the person and view of its first row.
    """
    person_views = persons * (views.max() + 1) + views
    order = np.argsort(person_views, kind="stable")
    # In `order`, an image's partners are the rows after its view's last row, up to its person's last row.
    partner_starts = np.searchsorted(person_views[order], person_views[order], side="right")
    partner_counts = np.searchsorted(persons[order], persons[order], side="right") - partner_starts
    pair_ends = np.cumsum(partner_counts)
    pair_count = pair_ends[-1]
    if pair_count <= max_pairs:
        pair_indices = np.arange(pair_count)
    else:
        pair_indices = np.sort(rng.choice(pair_count, max_pairs, replace=False))
    anchors = np.searchsorted(pair_ends, pair_indices, side="right")
    partner_offsets = pair_indices - (pair_ends - partner_counts)[anchors]
    return order[anchors], order[partner_starts[anchors] + partner_offsets]


def sample_impostor_rows(
    anchor_persons: IndexArray,
    anchor_views: IndexArray,
    persons: IndexArray,
    views: IndexArray,
    n_impostors: int,
    rng: np.random.Generator,
) -> IndexArray:
    """Sample `n_impostors` impostor rows per anchor, with replacement, preferably from other views."""
    order = np.argsort(persons, kind="stable")
    person_starts = np.searchsorted(persons[order], anchor_persons)
    image_counts = np.searchsorted(persons[order], anchor_persons, side="right") - person_starts
    impostors = np.empty(len(anchor_persons) * n_impostors, np.intp)
    pending_indices = np.arange(len(impostors))
    for _ in range(MAX_ATTEMPTS):
        anchors = pending_indices // n_impostors
        indices = rng.integers(len(persons) - image_counts[anchors])
        indices += image_counts[anchors] * (indices >= person_starts[anchors])  # Skips the anchor's person.
        impostors[pending_indices] = order[indices]
        pending_indices = pending_indices[views[impostors[pending_indices]] == anchor_views[anchors]]
    return impostors.reshape(-1, n_impostors)
