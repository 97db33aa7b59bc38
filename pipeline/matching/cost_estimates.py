"""Memory and time estimates, to reject an infeasible job before it starts."""

from collections.abc import Sequence

from reidfuse.data.utils.errors import InputError
from reidfuse.metrics import CountSketch
from reidfuse.metrics.subspace.span import MAX_ANCHORS
from reidfuse.pipeline.features.groups import FeatureGroup
from reidfuse.pipeline.matching.labels import TrainingLabels
from reidfuse.pipeline.runtime.resources import check_memory

MAX_MATCHING_SECONDS = 1800


def check_training_memory(
    groups: Sequence[FeatureGroup], labels: TrainingLabels, encoded_count: int = 0
) -> None:
    """Check that fitting on `labels`, and then encoding `encoded_count` images, fits in memory."""
    persons, cameras = labels.known_identities, labels.cameras
    retained_total = peak_size = 0
    for group in groups:
        width = group.width
        if group.prior_weight:
            width = min(width, CountSketch().n_components)
        elif group.metric.accepts_projection and len(persons) > MAX_ANCHORS and width > group.thin_components:
            projection_size, width = width * group.thin_components, group.thin_components
            retained_total += projection_size + len(persons) * width
            peak_size = max(peak_size, 2 * projection_size)
        retained_size, temporary_size = group.metric.estimate_memory(width, persons, cameras, encoded_count)
        retained_total, peak_size = retained_total + retained_size, max(peak_size, temporary_size)
    check_memory(4 * (retained_total + peak_size), f"Matching {len(persons) + encoded_count:,} images")


def check_matching_time(groups: Sequence[FeatureGroup], pair_count: int) -> None:
    """Check that no group needs more than `MAX_MATCHING_SECONDS` for `pair_count` distances."""
    for group in groups:
        seconds = group.metric.seconds_per_pair * pair_count
        if seconds > MAX_MATCHING_SECONDS:
            raise InputError(
                f"The group {group.name} would need about {seconds / 3600:.1f} CPU hours for {pair_count:,} "
                "image pairs. Remove it from the preset, or use `preset='classic'`."
            )
