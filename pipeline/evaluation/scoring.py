"""Rank the gallery of a fold for each of its probes, with a fitted model."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from math import gcd
from typing import Any, Self

import numpy as np

from reidfuse.data import Fold
from reidfuse.metrics import Descriptors, KReciprocal, Ranking, rank_matches
from reidfuse.pipeline.evaluation.units import Units
from reidfuse.pipeline.matching.model import Encodings, FittedModel, select_rows
from reidfuse.pipeline.matching.validation import compute_match_masks
from reidfuse.pipeline.runtime.workspace import Workspace

NEAREST_COUNT = 10
MAX_IMPOSTOR_SCORES = 100_000


@dataclass(frozen=True, eq=False)
class ScoringSet:
    """The probes and gallery of a fold. `persons` and `cameras` cover the dataset."""

    probes: Units
    gallery: Units
    persons: np.ndarray
    cameras: np.ndarray | None

    @classmethod
    def from_fold(
        cls, fold: Fold, persons: np.ndarray, cameras: np.ndarray | None, unit_ids: np.ndarray | None = None
    ) -> Self:
        """Group the test rows of `fold` by `unit_ids`, as `Units.from_rows` does."""
        probes, gallery = (Units.from_rows(rows, unit_ids) for rows in (fold.probes, fold.gallery))
        return cls(probes, gallery, persons, cameras)

    @property
    def gallery_cameras(self) -> list[str]:
        """The sorted names of the cameras in the gallery."""
        return [] if self.cameras is None else sorted(set(self.cameras[self.gallery.rows].tolist()) - {""})


@dataclass(frozen=True, eq=False)
class FoldScores:
    """The rankings of a fold's probes, and the fused distances that the results and the report need.

    Probes and gallery entries are the units of a `ScoringSet`.

    Attributes
    ----------
    fused, reranked : Ranking
        `reranked` is None without re-ranking.
    groups : list of Ranking
        One for each of the model's `groups`.
    has_match : bool ndarray of shape (n_probes,)
        ``fused.ranks`` has an entry for each probe with a true match.
    nearest_indices : int ndarray of shape (n_probes, n_nearest)
        Indices into the gallery, nearest first, padded with -1.
    match_indices, match_distances, impostor_distances : ndarrays of shape (n_probes,)
        The gallery index and the distance of the nearest true match, and the distance of the nearest
        impostor. A distance is infinite if there is none.
    camera_ranks : int ndarray of shape (n_probes, n_gallery_cameras)
        The rank of the first true match within each gallery camera, or 0 if that camera has none.
    genuine_scores, impostor_scores : ndarrays
        The distances of all genuine pairs, and of a uniform sample of the impostor pairs.
    distances : ndarray of shape (n_probes, n_gallery) or None
    """

    fused: Ranking
    groups: list[Ranking]
    reranked: Ranking | None
    has_match: np.ndarray
    nearest_indices: np.ndarray
    match_indices: np.ndarray
    match_distances: np.ndarray
    impostor_distances: np.ndarray
    camera_ranks: np.ndarray
    genuine_scores: np.ndarray
    impostor_scores: np.ndarray
    distances: np.ndarray | None


def score_encodings(
    model: FittedModel,
    scoring_set: ScoringSet,
    probes: Encodings,
    gallery: Encodings,
    workspace: Workspace,
    *,
    rerank: bool = False,
    keep_distances: bool = False,
) -> FoldScores:
    """Rank the gallery for each probe. `probes` and `gallery` encode the `rows` of the units."""
    gallery_units, gallery_rows = scoring_set.gallery, scoring_set.gallery.first_rows
    persons = scoring_set.persons
    cameras = scoring_set.cameras
    probe_image_count = len(scoring_set.probes.rows)
    reranker = _fit_reranker(model.drop_unused_groups(), probes, gallery) if rerank else None
    camera_masks = (
        [] if cameras is None else [cameras[gallery_rows] == camera for camera in scoring_set.gallery_cameras]
    )
    stride = _choose_sample_stride(len(scoring_set.probes), len(gallery_units))

    def score_block(block: slice, probe_units: Units) -> FoldScores:
        genuine, impostor = masks = compute_match_masks(
            probe_units.first_rows, gallery_rows, persons, cameras
        )
        group_rankings, reranked_ranking = [], None

        def pool_distances(image_distances: np.ndarray) -> np.ndarray:
            return probe_units.average_columns(gallery_units.average_columns(image_distances).T).T

        def rank_group(_: int, image_distances: np.ndarray) -> None:
            group_rankings.append(rank_matches(pool_distances(image_distances), *masks))

        image_distances = model.compute_distances(select_rows(probes, block), gallery, rank_group)
        if reranker is not None:
            union_rows = np.arange(probe_image_count)[block], slice(probe_image_count, None)
            reranked_ranking = rank_matches(
                pool_distances(reranker.rerank(image_distances, *union_rows)), *masks
            )
        fused_distances = pool_distances(image_distances)
        return FoldScores(
            fused=rank_matches(fused_distances, *masks),
            groups=group_rankings,
            reranked=reranked_ranking,
            has_match=genuine.any(axis=1),
            nearest_indices=_find_nearest_indices(np.where(genuine | impostor, fused_distances, np.inf)),
            match_indices=np.where(genuine, fused_distances, np.inf).argmin(axis=1),
            match_distances=fused_distances.min(axis=1, where=genuine, initial=np.inf),
            impostor_distances=fused_distances.min(axis=1, where=impostor, initial=np.inf),
            camera_ranks=_rank_within_cameras(fused_distances, genuine, impostor, camera_masks),
            genuine_scores=fused_distances[genuine],
            impostor_scores=fused_distances.ravel()[::stride][impostor.ravel()[::stride]],
            distances=fused_distances if keep_distances else None,
        )

    blocks = scoring_set.probes.split_blocks(len(gallery_units.rows))
    block_scores = workspace.map(score_block, blocks, "Ranking", threads=True)
    return FoldScores(*_concatenate_blocks([list(vars(scores).values()) for scores in block_scores]))


def _choose_sample_stride(probe_count: int, gallery_size: int) -> int:
    """Return a stride that samples at most `MAX_IMPOSTOR_SCORES` pairs, from every gallery column."""
    min_stride = 1 + probe_count * gallery_size // MAX_IMPOSTOR_SCORES
    return next(stride for stride in count(min_stride) if gcd(stride, gallery_size) == 1)


def _rank_within_cameras(
    distances: np.ndarray, genuine: np.ndarray, impostor: np.ndarray, camera_masks: Sequence[np.ndarray]
) -> np.ndarray:
    ranks = np.zeros((len(distances), len(camera_masks)), np.int64)
    for camera_index, mask in enumerate(camera_masks):
        camera_distances, *masks = (
            matrix.compress(mask, axis=1) for matrix in (distances, genuine, impostor)
        )
        ranks[masks[0].any(axis=1), camera_index] = rank_matches(camera_distances, *masks).ranks
    return ranks


def _concatenate_blocks(blocks: Sequence[Any]) -> Any:
    """Concatenate rankings or arrays along the probes, and lists of them elementwise."""
    if isinstance(blocks[0], list):
        return [_concatenate_blocks(elements) for elements in zip(*blocks, strict=True)]
    if isinstance(blocks[0], Ranking):
        return Ranking.concatenate(blocks)
    return None if blocks[0] is None else np.concatenate(blocks)


def _find_nearest_indices(distances: np.ndarray) -> np.ndarray:
    nearest_count = min(NEAREST_COUNT, distances.shape[1])
    columns = np.argpartition(distances, nearest_count - 1, axis=1)[:, :nearest_count]
    sort_order = np.take_along_axis(distances, columns, axis=1).argsort(axis=1)
    columns = np.take_along_axis(columns, sort_order, axis=1)
    return np.where(np.isfinite(np.take_along_axis(distances, columns, axis=1)), columns, -1)


def _fit_reranker(model: FittedModel, probes: Encodings, gallery: Encodings) -> KReciprocal:
    union_encodings = {
        group_index: Descriptors.concatenate([X, gallery[group_index]])
        for group_index, X in probes.items()
        if model.weights[group_index] > 0
    }
    image_count = len(next(iter(union_encodings.values())))
    return KReciprocal().fit(
        lambda rows: model.compute_distances(select_rows(union_encodings, rows), union_encodings), image_count
    )
