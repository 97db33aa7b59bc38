"""Score the folds of an experiment with a model that is already fitted."""

import numpy as np

from reidfuse.data import Dataset
from reidfuse.data.records import Indices
from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.formatting import format_labels
from reidfuse.pipeline.evaluation.experiment import Experiment
from reidfuse.pipeline.evaluation.scoring import FoldScores, score_encodings
from reidfuse.pipeline.matching.cost_estimates import check_matching_time
from reidfuse.pipeline.matching.digests import compute_image_digests
from reidfuse.pipeline.matching.encoding import encode_images
from reidfuse.pipeline.matching.model import FittedModel, select_rows

NO_DIGESTS_NOTE = (
    "The model file is from an earlier version and does not identify its training images, so they could not "
    "be excluded. The figures are valid only if it was fitted on other images. A new fit is checked."
)


def score_saved_model(
    experiment: Experiment, model: FittedModel, *, rerank: bool, keep_distances: bool
) -> list[FoldScores]:
    """Encode each test image once, and return the scores of each fold.

    Raises
    ------
    InputError
        If `model` was fitted on a test image.
    """
    dataset, workspace, folds = experiment.dataset, experiment.workspace, experiment.folds
    test_rows = np.unique(np.concatenate([rows for fold in folds for rows in (fold.probes, fold.gallery)]))
    test_cameras = None if dataset.cameras is None else dataset.cameras[test_rows]
    check_matching_time(model.groups, len(folds[0].probes) * len(folds[0].gallery))
    if model.training_digests is None:
        experiment.add_notes(NO_DIGESTS_NOTE)
    elif len(model.training_digests):
        _check_no_training_images(model.training_digests, dataset, test_rows)
    experiment.add_notes(*_format_camera_notes(model, test_cameras))
    encodings = encode_images(model, [dataset.records[row] for row in test_rows], test_cameras, workspace)
    fold_scores = []
    with workspace.time_stage("folds"):
        for scoring_set in experiment.scoring_sets:
            probe_encodings, gallery_encodings = (
                select_rows(encodings, test_rows.searchsorted(units.rows))
                for units in (scoring_set.probes, scoring_set.gallery)
            )
            fold_scores.append(
                score_encodings(
                    model,
                    scoring_set,
                    probe_encodings,
                    gallery_encodings,
                    workspace,
                    rerank=rerank,
                    keep_distances=keep_distances,
                )
            )
    return fold_scores


def _check_no_training_images(training_digests: np.ndarray, dataset: Dataset, test_rows: Indices) -> None:
    test_digests = compute_image_digests(dataset.records[row] for row in test_rows)
    if overlapping_names := [
        dataset.records[row].name for row in test_rows[np.isin(test_digests, training_digests)]
    ]:
        raise InputError(
            f"The model was fitted on {len(overlapping_names):,} of the {len(test_rows):,} test images "
            f"({format_labels(overlapping_names, 3)}), which would inflate its accuracy. Use another "
            "dataset, set `splits` to test only other people, or omit `model` to fit one in each fold."
        )


def _format_camera_notes(model: FittedModel, cameras: np.ndarray | None) -> list[str]:
    if cameras is None or not (is_known_camera := model.calibration.is_known_camera(cameras)).any():
        return []
    shared_names = np.unique(cameras[is_known_camera]).tolist()
    return [
        f"The model was fitted on cameras named {format_labels(shared_names)}, and applies its adaptation to "
        "the dataset's cameras of those names. If they are other cameras, rename them in a manifest."
    ]
