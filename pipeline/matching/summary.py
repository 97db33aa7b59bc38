"""Label and identity counts of a fit, and the check for chance-level person labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from reidfuse.data.utils.formatting import format_count
from reidfuse.fusion import Trial
from reidfuse.pipeline.matching.labels import MISSING, Association, TrainingLabels

# The AUC (the fraction of impostors ranked after a true match) is 0.5 by chance. Labels count as wrong only
# if it is also significantly below `TYPICAL_AUC`, which correct labels typically exceed.
MAX_CHANCE_AUC, TYPICAL_AUC = 0.55, 0.8
CHANCE_LABELS_MESSAGE = (
    "Images with the same person label match no better than chance. Track ids are valid only within one "
    "camera: read them with the layout camera-tracks, or from a manifest column named track. If the numbers "
    "only count files, use the layout unlabelled. Otherwise check that the boxes contain the persons, and "
    "that each label belongs to its image. Features of your own may also be uninformative."
)


@dataclass(frozen=True, eq=False)
class TrainingSummary:
    """The evidence that a model was fitted on.

    Attributes
    ----------
    labels : TrainingLabels
    association : Association or None
        None if every image has a person.
    is_at_chance : bool
        Whether the labelled persons are matched no better than chance when they are held out.
    """

    labels: TrainingLabels
    association: Association | None
    is_at_chance: bool = False

    @classmethod
    def from_trials(
        cls, labels: TrainingLabels, association: Association | None, trials: Sequence[Trial]
    ) -> Self:
        """Summarize a fit, given each group's distances for the held-out identities."""
        if association is not None:  # Estimated identities match by construction.
            return cls(labels, association)
        # Use the maximum over groups, so that a poor learner or fusion is not reported as wrong labels.
        auc = np.concatenate([_compute_auc_values(trial) for trial in trials], axis=1).mean(axis=1).max()
        standard_error = (12 * labels.count_paired_persons()) ** -0.5  # Of uniformly distributed ranks.
        is_near_chance = auc < max(MAX_CHANCE_AUC, 0.5 + 3 * standard_error)
        return cls(labels, None, bool(is_near_chance and auc + 2 * standard_error < TYPICAL_AUC))

    def format_notes(self) -> list[str]:
        """Return sentences on the labels that were given and the identities that were estimated."""
        labels = self.labels
        is_labelled, is_tracked = labels.persons != MISSING, labels.tracks != MISSING
        label_sources = {
            "person": (labels.persons, is_labelled),
            "track": (labels.tracks, is_tracked & ~is_labelled),
        }
        count_phrases = [
            f"{format_count(int(mask.sum()), 'image')} of {format_count(len(set(ids[mask])), noun)}"
            for noun, (ids, mask) in label_sources.items()
            if mask.any()
        ]
        if unlabelled_count := np.count_nonzero(~is_labelled & ~is_tracked):
            count_phrases.append(format_count(int(unlabelled_count), "unlabelled image"))
        camera_count = 0 if labels.cameras is None else len(set(labels.cameras.tolist()) - {""})
        camera_phrase = (
            f"from {format_count(camera_count, 'camera')}" if camera_count else "with no camera labels"
        )
        notes = [f"Fitted on {' and '.join(count_phrases)}, {camera_phrase}."]
        if self.association is not None:
            identities = self.association.identities
            item_counts = np.bincount(identities[np.unique(labels.item_ids, return_index=True)[1]])
            view_counts = np.bincount(np.unique([identities, labels.camera_ids], axis=1)[0])
            notes.append(
                f"Self-training found {np.count_nonzero(item_counts > 1):,} identities with two or more "
                f"tracks or images, {np.count_nonzero(view_counts > 1):,} of them in two or more cameras."
            )
        return notes


def _compute_auc_values(trial: Trial) -> np.ndarray:
    """Return, for each group and probe, the fraction of impostor distances above the genuine mean."""
    rows = trial.genuine.any(axis=1) & trial.impostor.any(axis=1)
    distances = trial.distances[:, rows]
    genuine_means = distances.mean(axis=2, where=trial.genuine[rows], keepdims=True)
    return np.asarray((distances > genuine_means).mean(axis=2, where=trial.impostor[rows]))
