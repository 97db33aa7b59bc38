"""CMC and mAP at the size of Market-1501, on generated distances."""

import runpy
import warnings

import numpy as np
from timing import Reference, Row, make_scaling_row, time_functions

from reidfuse.metrics import match_masks, rank_matches

PROBE_COUNT, GALLERY_SIZE, PERSON_COUNT, CAMERA_COUNT = 3368, 15_913, 750, 6
MAX_RANK = 50


def generate_rows(inputs):
    search_inputs = generate_inputs(PROBE_COUNT)
    seconds, sort_seconds = time_functions(evaluate_ranking, evaluate_by_sorting, arguments=search_inputs)
    yield make_verified_row(
        search_inputs,
        seconds,
        sort_seconds,
        Reference("NumPy argsort of each row"),
        evaluate_by_sorting(*search_inputs),
    )
    if inputs.options.torchreid:
        with warnings.catch_warnings(action="ignore"):  # It warns that its compiled evaluator is absent.
            evaluate = runpy.run_path(str(inputs.options.torchreid))["eval_market1501"]
        results = []
        [reference_seconds] = time_functions(
            lambda *search_inputs: results.append(evaluate(*search_inputs, MAX_RANK)),
            arguments=search_inputs,
            warmup_arguments=generate_inputs(10),
        )
        yield make_verified_row(
            search_inputs, seconds, reference_seconds, Reference("torchreid's Python evaluator"), results[-1]
        )
    if inputs.options.large:
        # The person count is constant, so each probe also has ten times the true matches.
        [large_seconds] = time_functions(
            evaluate_ranking, arguments=generate_inputs(PROBE_COUNT, 10 * GALLERY_SIZE)
        )
        complexity = "linear in pairs, and n log n in those nearer than a true match"
        yield make_scaling_row(
            f"CMC and mAP, {PROBE_COUNT:,} × {10 * GALLERY_SIZE:,}", seconds, large_seconds, complexity
        )


def make_verified_row(search_inputs, seconds, reference_seconds, reference, expected):
    """Assert that the reference gives the same CMC and mAP, and return its row."""
    actual = np.append(*evaluate_ranking(*search_inputs))
    # torchreid's CMC is in single precision.
    np.testing.assert_allclose(actual, np.append(*expected), atol=1e-7, err_msg=reference.name)
    note = f"identical results, mAP {100 * actual[-1]:.1f} %"
    return Row(
        f"CMC and mAP, {PROBE_COUNT:,} × {GALLERY_SIZE:,}", seconds, reference_seconds, reference, note
    )


def generate_inputs(probe_count, gallery_size=GALLERY_SIZE):
    rng = np.random.default_rng(0)
    persons, cameras = (
        [rng.integers(label_count, size=image_count) for image_count in (probe_count, gallery_size)]
        for label_count in (PERSON_COUNT, CAMERA_COUNT)
    )
    is_match = persons[0][:, None] == persons[1]
    distances = rng.standard_normal(is_match.shape, np.float32)
    distances[is_match] -= 3.2
    # The lowest bit prevents ties between a match and an impostor, whose sort order would be arbitrary.
    bits = distances.view(np.int32)
    bits &= ~1
    bits |= is_match
    return distances, *persons, *cameras


def evaluate_ranking(distances, *labels):
    ranking = rank_matches(distances, *match_masks(*labels))
    return ranking.cmc[:MAX_RANK], ranking.map


def evaluate_by_sorting(distances, probe_persons, gallery_persons, probe_cameras, gallery_cameras):
    first_ranks, precisions = [], []
    for row, person, camera in zip(distances, probe_persons, probe_cameras, strict=True):
        is_match = gallery_persons == person
        is_valid = ~(is_match & (gallery_cameras == camera))
        ranks = 1 + np.flatnonzero(is_match[is_valid][row[is_valid].argsort()])
        if len(ranks):
            first_ranks.append(ranks[0])
            precisions.append(np.mean(np.arange(1, len(ranks) + 1) / ranks))
    return [np.mean(np.array(first_ranks) <= rank) for rank in range(1, MAX_RANK + 1)], np.mean(precisions)
