"""Pairwise precision, recall and F1 of predicted identities against ground-truth person labels."""

import csv
import io
from typing import NamedTuple

from numpy.typing import ArrayLike
from sklearn.metrics import pair_confusion_matrix

from reidfuse.data import read_text
from reidfuse.pipeline.runtime.io import PathLike


class PairwiseMeasures(NamedTuple):
    """Measures over all pairs of tracks. A ratio over no pairs is 1."""

    precision: float
    recall: float
    f1: float


def measure_links(identities: ArrayLike, persons: ArrayLike) -> PairwiseMeasures:
    """Compare the pairs of tracks that share an identity with the pairs that share a person.

    Examples
    --------
    >>> measure_links([1, 1, 1, 2], ["a", "a", "b", "b"])
    PairwiseMeasures(precision=0.3333333333333333, recall=0.5, f1=0.4)
    """
    (_, false_positive_count), (false_negative_count, true_positive_count) = pair_confusion_matrix(
        persons, identities
    ).tolist()
    error_counts = (
        false_positive_count,
        false_negative_count,
        (false_positive_count + false_negative_count) / 2,
    )
    return PairwiseMeasures(
        *(
            true_positive_count / (true_positive_count + error_count) if error_count else 1.0
            for error_count in error_counts
        )
    )


def read_true_persons(path: PathLike) -> dict[tuple[str, str], str]:
    """Read a CSV file with the columns camera, track and person."""
    rows = csv.DictReader(io.StringIO(read_text(path)))
    return {(row["camera"], row["track"]): row["person"] for row in rows}
