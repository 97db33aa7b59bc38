"""Self-training: estimate the identities of the images that have no person label."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import clone

from reidfuse.data import MIN_TRAINING_PERSONS
from reidfuse.fusion import ScoreFusion, Trial
from reidfuse.metrics import Descriptors
from reidfuse.metrics.association import (
    HeldOutDiscriminant,
    NeighborGraph,
    build_neighbor_graph,
    cluster_graph,
)
from reidfuse.metrics.association.neighbors import estimate_similarity_std
from reidfuse.metrics.pairwise import normalize_rows
from reidfuse.metrics.scatter import sum_by_class
from reidfuse.pipeline.features.groups import FeatureGroup
from reidfuse.pipeline.matching.labels import MISSING, Association, Indices, TrainingLabels
from reidfuse.pipeline.matching.model import ModelConfig
from reidfuse.pipeline.matching.prior import TRACK_EVIDENCE, compute_prior_fraction, fit_fusions
from reidfuse.pipeline.matching.validation import compute_match_masks, group_paired_rows, make_inner_folds
from reidfuse.pipeline.runtime.workspace import Workspace

ROUND_COUNT = 5
# In the units of `NeighborGraph.scores`. Different persons are more similar within a camera than across.
MERGE_THRESHOLD, SCORE_FLOOR = 0.0, -0.2
# For the final training targets, if there are tracks. The fragments of a track raise each other's neighbor
# baseline, and a metric loses less from two similar persons in one class than from one person in two.
TRACK_MERGE_THRESHOLD, TRACK_SCORE_FLOOR = -0.2, -0.35
SAME_CAMERA_PENALTY, UNKNOWN_CAMERA_PENALTY = 1.0, 0.5
# Nearest neighbors are merged even if no person is in two cameras, but rarely reach `CONFIDENT_SCORE` then.
# Only a cluster with such an edge counts as evidence, weighted relative to a labelled person.
CONFIDENT_SCORE, CONFIDENT_CLUSTER_EVIDENCE = 1.5, 0.5


def estimate_identities(
    config: ModelConfig, inputs: Sequence[Descriptors], labels: TrainingLabels, workspace: Workspace
) -> Association:
    """Alternate between clustering the items of `labels` and fitting discriminants on the clusters.

    The first round uses the prior groups, and discriminants fitted on `labels`. Each round restarts from
    singleton clusters, so that it can undo a wrong merge. `inputs` has one element per group.
    """
    group_indices = [
        index
        for index, group in enumerate(config.groups)
        if group.prior_weight or group.metric.accepts_projection
    ]
    groups = [config.groups[index] for index in group_indices]
    items = labels.item_ids
    camera_ids = labels.camera_ids
    tasks = [(config.groups[index], inputs[index], camera_ids, items) for index in group_indices]
    encoders = list(workspace.map(_prepare_group, tasks, "Whitening", threads=True))
    first_rows = np.unique(items, return_index=True)[1]
    item_labels = labels[first_rows]
    identities, conflicts = labels.known_identities, build_conflicts(item_labels)

    def embed_items(encoder: HeldOutDiscriminant | np.ndarray) -> np.ndarray:
        return encoder if isinstance(encoder, np.ndarray) else _pool_items(encoder.embed(identities), items)

    for round_index in range(ROUND_COUNT):
        cluster_count = np.count_nonzero(np.bincount(identities[labels.persons == MISSING]) > 1)
        prior_fraction = compute_prior_fraction(config.preset, labels, TRACK_EVIDENCE * float(cluster_count))
        can_fit_discriminants = int(np.count_nonzero(np.bincount(identities) > 1)) >= MIN_TRAINING_PERSONS
        can_fit_discriminants = can_fit_discriminants and not all(group.prior_weight for group in groups)
        active_indices = [
            index
            for index, group in enumerate(groups)
            if (prior_fraction or not can_fit_discriminants if group.prior_weight else can_fit_discriminants)
        ]
        progress_label = f"Associating, round {round_index + 1} of {ROUND_COUNT}"
        group_vectors = list(
            workspace.map(
                embed_items, [(encoders[index],) for index in active_indices], progress_label, threads=True
            )
        )
        weights = _fit_weights(
            [groups[index] for index in active_indices],
            group_vectors,
            identities[first_rows],
            item_labels,
            prior_fraction,
        )
        scales = np.sqrt(
            weights / [estimate_similarity_std(embedding) for embedding in group_vectors], dtype=np.float32
        )
        vectors = np.hstack(
            [embedding * scale for embedding, scale in zip(group_vectors, scales, strict=True) if scale]
        )
        graph = build_item_graph(vectors, item_labels.camera_ids, workspace.jobs)
        clusters = cluster_graph(graph, item_labels.persons, MERGE_THRESHOLD, SCORE_FLOOR, conflicts)
        identities = clusters[items]

    is_confident = (graph.scores > CONFIDENT_SCORE) & (
        clusters[graph.lower_indices] == clusters[graph.upper_indices]
    )
    confident_clusters = np.setdiff1d(
        clusters[graph.lower_indices[is_confident]], identities[labels.persons != MISSING]
    )
    evidence = CONFIDENT_CLUSTER_EVIDENCE * len(confident_clusters)
    weighted_priors = [
        (embed_items(encoders[index]), group.prior_weight)
        for index, group in enumerate(groups)
        if group.prior_weight
    ]
    prior_vectors = np.hstack(
        [
            embedding * (weight / estimate_similarity_std(embedding)) ** 0.5
            for embedding, weight in weighted_priors
        ]
    )
    candidate_targets = [identities]
    if (labels.tracks != MISSING).any():
        merged_clusters = cluster_graph(
            graph, item_labels.persons, TRACK_MERGE_THRESHOLD, TRACK_SCORE_FLOOR, conflicts
        )
        candidate_targets.insert(0, merged_clusters[items])
    for targets in candidate_targets:
        if len(group_paired_rows(targets, labels.cameras)[0]) >= MIN_TRAINING_PERSONS:
            return Association(identities, targets, vectors, prior_vectors, evidence)
    return Association(identities, _pair_nearest_images(vectors[items]), vectors, prior_vectors, evidence)


def _pair_nearest_images(vectors: np.ndarray) -> Indices:
    """Return an identity for each row, by repeatedly pairing the two most similar unpaired rows."""
    identities, is_paired = np.arange(len(vectors)), np.zeros(len(vectors), bool)
    first_indices, second_indices = np.triu_indices(len(vectors), 1)
    order = np.argsort(-(vectors @ vectors.T)[first_indices, second_indices], kind="stable")
    for pair in zip(first_indices[order], second_indices[order], strict=True):
        if not is_paired[[*pair]].any():
            identities[pair[1]], is_paired[[*pair]] = pair[0], True
    return identities


def _prepare_group(
    group: FeatureGroup, X: Descriptors, camera_ids: Indices, items: Indices
) -> HeldOutDiscriminant | np.ndarray:
    """Return a prior group's item vectors, which no round changes, or a learned group's discriminant."""
    if group.prior_weight:
        return _pool_items(clone(group.metric).fit(X).encode(X).values, items)
    return HeldOutDiscriminant(X, camera_ids, **group.metric.discriminant_parameters)


def _pool_items(image_vectors: np.ndarray, items: Indices) -> np.ndarray:
    """Return the mean of each item's `image_vectors`, at unit L2 norm."""
    return normalize_rows(sum_by_class(image_vectors, items))


def _fit_weights(
    groups: Sequence[FeatureGroup],
    group_vectors: Sequence[np.ndarray],
    identities: Indices,
    labels: TrainingLabels,
    prior_fraction: float,
) -> np.ndarray:
    """Return the weight of each matrix of `group_vectors`, fitted on the current `identities`."""
    if len(group_paired_rows(identities, labels.cameras)[0]) < MIN_TRAINING_PERSONS:
        weights = np.array([group.prior_weight for group in groups])
        is_prior = weights > 0
        weights[is_prior] *= (1 if is_prior.all() else prior_fraction) / (weights.sum() or 1)
        weights[~is_prior] = (1 - weights.sum()) / max(1, np.count_nonzero(~is_prior))
        return weights
    (fold,) = make_inner_folds(identities, labels.cameras, 1, seed=0)
    distances = np.stack([-vectors[fold.probes] @ vectors[fold.gallery].T for vectors in group_vectors])
    trial = Trial(distances, *compute_match_masks(fold.probes, fold.gallery, identities, None))
    return fit_fusions(ScoreFusion(), groups, [trial], [prior_fraction])[0].weights_


def build_item_graph(vectors: np.ndarray, camera_ids: Indices, jobs: int = 1) -> NeighborGraph:
    """Return the neighbor graph of the item `vectors`, with lower scores for pairs within a camera."""
    graph = build_neighbor_graph(vectors, camera_ids, jobs)
    penalty = SAME_CAMERA_PENALTY if camera_ids.any() else UNKNOWN_CAMERA_PENALTY
    return replace(
        graph,
        scores=graph.scores - penalty * (camera_ids[graph.lower_indices] == camera_ids[graph.upper_indices]),
    )


def build_conflicts(labels: TrainingLabels) -> csr_array | None:
    """Return `labels.conflicts` as a sparse matrix over the rows of `labels`."""
    if labels.conflicts is None or not len(labels.conflicts):
        return None
    rows = np.flatnonzero(labels.tracks != MISSING)
    track_count = max(labels.tracks.max(), labels.conflicts.max()) + 1
    membership = csr_array((np.ones(len(rows)), (rows, labels.tracks[rows])), (len(labels), track_count))
    conflicts = csr_array(
        (np.ones(len(labels.conflicts)), tuple(labels.conflicts.T)), (track_count, track_count)
    )
    return membership @ conflicts @ membership.T
