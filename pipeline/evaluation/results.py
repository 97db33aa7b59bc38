"""The measures of an evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from reidfuse.metrics import Ranking

RANKS = (1, 5, 10, 20)
COLUMNS = (*(f"Rank {rank}" for rank in RANKS), "mAP", "nAUC", "Expected rank")

Table = tuple[list[str], list[list[str]]]
"""A header and rows of text."""


def average_measures(rankings: Sequence[Ranking]) -> dict[str, Any]:
    """Return the means over folds, as fractions, under the keys of ``results.json``."""
    rank_indices = np.arange(max(ranking.gallery_size for ranking in rankings))
    values_by_measure: dict[str, list] = {
        f"rank{rank}": [ranking.rank(rank) for ranking in rankings] for rank in RANKS
    }
    values_by_measure |= {
        key: [getattr(ranking, key) for ranking in rankings] for key in ("map", "nauc", "expected_rank")
    }
    values_by_measure["cmc"] = [ranking.cmc.take(rank_indices, mode="clip") for ranking in rankings]
    return {key: np.mean(fold_values, axis=0).tolist() for key, fold_values in values_by_measure.items()}


def summarize_folds(rankings: Sequence[Ranking], persons: Sequence[np.ndarray] = ()) -> dict[str, Any]:
    """Return the means over folds, and under "folds" the same for each.

    Given `persons`, the labels of each fold's scored probes, the result includes "rank1_by_person", and each
    fold "probe_counts": for each person, the number of probes matched at rank 1 and the number scored.
    """
    folds = [
        average_measures([ranking]) | {"unmatched_probes": ranking.unmatched_count} for ranking in rankings
    ]
    summary = average_measures(rankings)
    if persons:
        for fold, ranking, labels in zip(folds, rankings, persons, strict=True):
            person_names, person_indices, probe_counts = np.unique(
                labels, return_inverse=True, return_counts=True
            )
            hit_counts = np.bincount(person_indices[ranking.ranks == 1], minlength=len(person_names))
            fold["rank1_by_person"] = float(np.mean(hit_counts / probe_counts))
            count_pairs = np.column_stack([hit_counts, probe_counts]).tolist()
            fold["probe_counts"] = dict(zip(person_names.tolist(), count_pairs, strict=True))
        summary["rank1_by_person"] = float(np.mean([fold["rank1_by_person"] for fold in folds]))
    unmatched_count = sum(ranking.unmatched_count for ranking in rankings)
    return summary | {"folds": folds, "unmatched_probes": unmatched_count}


def format_measures(measures: dict[str, Any]) -> list[str]:
    """Return measures as text for a table with `COLUMNS`."""
    percentages = [f"{100 * measures[key]:.1f}" for key in (*(f"rank{rank}" for rank in RANKS), "map")]
    return [*percentages, f"{measures['nauc']:.3f}", f"{measures['expected_rank']:.1f}"]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The result of `evaluate`. Measures are fractions, and means over folds.

    ``result["rank1"]`` is ``result.rank1``, and `to_dict` gives the content of ``results.json``.

    Attributes
    ----------
    rank1, rank5, rank10, rank20, map, nauc, expected_rank : float
    rank1_by_person : float
        The mean over persons of their probes' rank-1 rate, so that a person with many images counts once.
    cmc : list of float
    folds : list of dict
        The same measures for each fold, with its persons.
    groups : list of dict
        The measures of each feature group alone, with its name, learner and mean weight.
    camera_pairs : list of dict
        Rank-1 for the probes of each camera within the gallery of each other camera.
    accept_rates : list of dict
        The true-accept rates of pairs and of searches at fixed false-accept rates.
    dataset : dict
        Its name, and a digest of its images.
    unmatched_probes : int
        Probes with no match in their gallery, over all folds. They are not scored.
    reranked : dict or None
        The measures after re-ranking, if `rerank` was set.
    seconds : dict
        Wall time by stage.
    notes : list of str
        The detected layout, the protocol and the image counts.
    configuration, versions : dict
    """

    rank1: float
    rank5: float
    rank10: float
    rank20: float
    map: float
    nauc: float
    expected_rank: float
    rank1_by_person: float = field(repr=False)
    cmc: list[float] = field(repr=False)
    folds: list[dict[str, Any]] = field(repr=False)
    groups: list[dict[str, Any]] = field(repr=False)
    camera_pairs: list[dict[str, Any]] = field(repr=False)
    accept_rates: list[dict[str, float | None]] = field(repr=False)
    dataset: dict[str, str] = field(repr=False)
    unmatched_probes: int = field(repr=False)
    reranked: dict[str, Any] | None = field(repr=False)
    seconds: dict[str, float] = field(repr=False)
    notes: list[str] = field(repr=False)
    configuration: dict[str, Any] = field(repr=False)
    versions: dict[str, str] = field(repr=False)

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as a JSON-serializable dictionary."""
        return dict(vars(self))

    def format_headline(self) -> str:
        """Return rank 1 and its standard deviation as a sentence."""
        rank1_percentages = [100 * fold["rank1"] for fold in self.folds]
        deviation_note = ""
        if len(rank1_percentages) > 1:
            rank1_std = np.std(rank1_percentages, ddof=1)
            deviation_note = f" (standard deviation {rank1_std:.1f} over {len(self.folds)} folds)"
        return f"The true match comes first for {100 * self.rank1:.1f} % of the probes{deviation_note}."

    def format_rank1_by_person(self) -> str:
        """Return `rank1_by_person` as a sentence."""
        return (
            f"Rank-1 by person, where each person has the same weight, is {100 * self.rank1_by_person:.1f} %."
        )

    def format_table(self) -> Table:
        """Return one row for each group, then one for the fusion."""
        rows = [
            [group["name"], group["learner"], f"{group['weight']:.2f}", *format_measures(group)]
            for group in self.groups
        ]
        rows.append(["fused", "", "", *format_measures(vars(self))])
        if self.reranked is not None:
            rows.append(["fused, re-ranked", "", "", *format_measures(self.reranked)])
        return ["Group", "Learner", "Weight", *COLUMNS], rows
