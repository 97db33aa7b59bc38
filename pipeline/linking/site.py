"""Fitting a model on a site's tracks, and selecting the vectors or distances that cluster them."""

from typing import NamedTuple

import numpy as np

from reidfuse.data.utils.batching import sample_evenly
from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.formatting import format_count
from reidfuse.metrics.distances.whitened_cosine import CAMERA_PRIOR_COUNT
from reidfuse.metrics.scatter import sum_by_class
from reidfuse.metrics.subspace.eigensolver import compute_leading_eigenpairs
from reidfuse.pipeline.linking.agglomeration import Clustering, agglomerate_tracks
from reidfuse.pipeline.linking.small_site import ImpostorModel, SmallSiteScorer
from reidfuse.pipeline.linking.stages import WITHIN_AXES, TrackVectors, cluster_site
from reidfuse.pipeline.linking.tracks import TrackSet
from reidfuse.pipeline.matching.encoding import encode_images
from reidfuse.pipeline.matching.labels import MAX_TRACK_IMAGES, Indices
from reidfuse.pipeline.matching.matcher import Matcher
from reidfuse.pipeline.matching.model import select_rows
from reidfuse.pipeline.matching.training import fit_on_images
from reidfuse.pipeline.presets.schema import Preset
from reidfuse.pipeline.runtime.workspace import Workspace

# The minimum track count for fitting a model and estimating the impostor distribution.
MIN_SITE_TRACKS = 12
MAX_LANDMARKS = 1500


class SiteModel(NamedTuple):
    """A model, the vectors of the tracks if it estimated their identities, and notes on its fit.

    `matcher` overfits the estimated identities that it was fitted on. `vectors` do not.
    """

    matcher: Matcher
    vectors: TrackVectors | None
    notes: list[str]


def fit_site(tracks: TrackSet, preset: Preset, seed: int, workspace: Workspace) -> SiteModel:
    """Fit a model on `tracks`, or return the untrained one if there are too few tracks or images."""
    labels = tracks.record_labels
    try:
        if len(tracks) < MIN_SITE_TRACKS:
            raise InputError(f"Got {format_count(len(tracks), 'track')}. The minimum is {MIN_SITE_TRACKS}.")
        labels.check_size()
    except InputError as error:
        note = (
            f"Too little data to fit a model, so the untrained one is used, which is less accurate. {error}"
        )
        workspace.log_info(note)
        return SiteModel(Matcher.untrained(workspace), None, [note])
    model = fit_on_images(preset, seed, tracks.records, labels, workspace)
    assert model.summary is not None
    association, selected_labels = model.summary.association, model.summary.labels
    vectors = None
    # The limit on the images of a labelled person can exclude a whole track from the fit.
    if association is not None and len(association.vectors) == len(tracks):
        item_ids = selected_labels.item_ids[np.unique(selected_labels.tracks, return_index=True)[1]]
        vectors = TrackVectors.from_embeddings(
            association.prior_vectors[item_ids], association.vectors[item_ids]
        )
    return SiteModel(Matcher.from_model(model, workspace), vectors, model.summary.format_notes()[:1])


def cluster_tracks(
    tracks: TrackSet, site_model: SiteModel, min_probability: float, workspace: Workspace
) -> Clustering:
    """Cluster `tracks` by the vectors of `site_model` or, if it has none, by the distances of its model."""
    labels, vectors = tracks.track_labels, site_model.vectors
    if labels.is_complete or len(tracks) == 1:
        return Clustering.from_labels(labels)
    if vectors is None:
        landmark_indices = sample_evenly(len(tracks), MAX_LANDMARKS)
        distances = compute_track_distances(tracks, landmark_indices, site_model.matcher, workspace)
        if len(tracks) < MIN_SITE_TRACKS:
            impostor_model = ImpostorModel.from_matcher(
                site_model.matcher, [track.camera for track in tracks.tracks]
            )
            scorer = SmallSiteScorer(distances, labels.camera_ids, impostor_model)
            return agglomerate_tracks(scorer, labels, Clustering.from_labels(labels), min_probability)
        embedding = embed_distances(distances, landmark_indices, labels.camera_ids)
        vectors = TrackVectors.from_embeddings(embedding, embedding)
    return cluster_site(vectors, labels, min_probability)


def compute_track_distances(
    tracks: TrackSet, landmark_indices: Indices, matcher: Matcher, workspace: Workspace
) -> np.ndarray:
    """Return the mean fused distance between the crops of each track and each of `landmark_indices`."""
    sampled_records_by_track = [
        [track.records[index] for index in sample_evenly(len(track.records), MAX_TRACK_IMAGES)]
        for track in tracks.tracks
    ]
    sample_sizes = np.array([len(sampled_records) for sampled_records in sampled_records_by_track])
    track_ids = np.repeat(np.arange(len(tracks)), sample_sizes)
    records = [record for sampled_records in sampled_records_by_track for record in sampled_records]
    encodings = encode_images(matcher.model_, records, [record.camera or "" for record in records], workspace)
    landmark_encodings = select_rows(encodings, np.flatnonzero(np.isin(track_ids, landmark_indices)))
    landmark_ids = np.repeat(np.arange(len(landmark_indices)), sample_sizes[landmark_indices])
    distance_sums, start_row = np.zeros((len(tracks), len(landmark_indices)), np.float32), 0
    for distance_block in matcher.model_.iter_distance_blocks(encodings, landmark_encodings):
        block_track_ids = track_ids[start_row : start_row + len(distance_block)]
        block_sums = sum_by_class(distance_block, block_track_ids - block_track_ids[0])
        distance_sums[block_track_ids[0] : block_track_ids[-1] + 1] += sum_by_class(
            block_sums.T, landmark_ids
        ).T
        start_row += len(distance_block)
    distance_sums[landmark_indices] = (
        distance_sums[landmark_indices] + distance_sums[landmark_indices].T
    ) / 2
    return np.asarray(
        distance_sums / np.outer(sample_sizes, sample_sizes[landmark_indices]).astype(np.float32)
    )


def embed_distances(distances: np.ndarray, landmark_indices: Indices, camera_ids: Indices) -> np.ndarray:
    """Return vectors whose inner products approximate the negated `distances`, centered within each camera.

    This is classical scaling of the tracks at `landmark_indices`, with the Nyström extension to the others.
    The centering removes the offset of each track and of each pair of cameras.
    """
    # The weights of each camera's mean landmark, shrunk toward the global mean if it has few landmarks.
    is_in_camera = np.arange(camera_ids.max() + 1)[:, None] == camera_ids[landmark_indices]
    camera_weights = is_in_camera + CAMERA_PRIOR_COUNT / len(landmark_indices)
    camera_weights = (camera_weights / camera_weights.sum(axis=1, keepdims=True)).astype(np.float32)
    inner_products = (distances @ camera_weights.T)[:, camera_ids[landmark_indices]] - distances
    inner_products -= (camera_weights @ inner_products[landmark_indices])[camera_ids]
    eigenvalues, eigenvectors = compute_leading_eigenpairs(inner_products[landmark_indices], WITHIN_AXES)
    return np.asarray(inner_products @ (eigenvectors / np.sqrt(eigenvalues.clip(1e-30))), np.float32)
