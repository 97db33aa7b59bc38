"""Fit the weights in pipeline/linking/scoring.py on sites sampled from a dataset's training persons.

python benchmarks/linking_weights.py Market-1501 --vectors vectors/

The clusters depend on the weights, so the script alternates between linking the sites and fitting a
logistic regression on the decisions that linking made. Run it after self-training or `classic` changes.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from linking_sites import read_labelled_records, sample_site
from sklearn.linear_model import LogisticRegression

from reidfuse.metrics.pairwise import normalize_rows
from reidfuse.metrics.scatter import sum_by_class
from reidfuse.pipeline import Workspace, load_preset
from reidfuse.pipeline.features.extraction import extract_group_descriptors
from reidfuse.pipeline.linking.agglomeration import find_best_matches
from reidfuse.pipeline.linking.scoring import WEIGHTS, SiteScorer
from reidfuse.pipeline.linking.site import MIN_SITE_TRACKS
from reidfuse.pipeline.linking.stages import TrackVectors, cluster_site
from reidfuse.pipeline.linking.tracks import TrackSet
from reidfuse.pipeline.matching.model import ModelConfig
from reidfuse.pipeline.matching.self_training import estimate_identities
from reidfuse.pipeline.matching.training import prepare_group_inputs

SITE_COUNT, PERSON_COUNT_RANGE, ITERATION_COUNT = 70, (10, 160), 2
MAX_SITE_IMAGES = 1200
LARGE_SITE_FRACTIONS = 0, 0.33  # The `one_camera_fraction` of the sites that have all persons.
SITE_WEIGHT_EXPONENT = 0.6  # A site's total weight is its number of decisions to this power.
DATA_WEIGHT = 1000  # Relative to the L2 penalty.


def compute_track_vectors(tracks, workspace):
    """Return the vectors of `fit_site`, without fitting the final model."""
    rows = np.sort(tracks.record_labels.select_rows(tracks.records))
    labels, config = tracks.record_labels[rows], ModelConfig.from_preset(load_preset("classic"))
    records = tracks.records
    descriptors = extract_group_descriptors(
        config.groups, [records[row] for row in rows], labels.cameras, workspace
    )
    inputs = [X for _, X in prepare_group_inputs(config.groups, descriptors, workspace)]
    association = estimate_identities(config, inputs, labels, workspace)
    return TrackVectors.from_embeddings(association.prior_vectors, association.vectors)


def iter_small_sites(records):
    """Yield the name, dataset and ground truth of random sites."""
    cameras = sorted({record.camera for record in records})
    for seed in range(SITE_COUNT):
        rng = np.random.default_rng(seed)
        dataset, true_persons = sample_site(
            records,
            int(np.exp(rng.uniform(*np.log(PERSON_COUNT_RANGE)))),
            cameras=rng.permutation(cameras)[: rng.choice([1, 2, 3, 4, 6])].tolist(),
            one_camera_fraction=rng.choice([0, 0, 0.33, 0.33, 0.7, 1, 1]),
            cut_fraction=rng.choice([0, 0, 0, 0.3, 1]),
            seed=seed,
        )
        if len(true_persons) >= MIN_SITE_TRACKS and len(dataset.records) <= MAX_SITE_IMAGES:
            yield str(seed), dataset, true_persons


def load_site(name, dataset, true_persons, vector_directory, workspace):
    """Return the vectors, labels and true persons of a site's tracks. The vectors are cached by `name`."""
    tracks, path = TrackSet.from_dataset(dataset), vector_directory / f"{name}.npz"
    if not path.exists():
        vectors = compute_track_vectors(tracks, workspace)
        np.savez(path, within=vectors.within_camera, across=vectors.cross_camera)
    with np.load(path) as arrays:
        vectors = TrackVectors(arrays["within"], arrays["across"])
    return (
        vectors,
        tracks.track_labels,
        np.array([true_persons[track.camera, track.name] for track in tracks.tracks]),
    )


def augment_site(vectors, labels, persons):
    """Simulate a more accurate descriptor by appending a random vector per person to `vectors`."""
    rng, person_ids = np.random.default_rng(len(persons)), np.unique(persons, return_inverse=True)[1]
    points = rng.normal(size=(len(persons), 128))[person_ids] + 0.5 * rng.normal(size=(len(persons), 128))
    points = (rng.uniform(0.4, 1.5) * normalize_rows(points)).astype(np.float32)
    return (
        TrackVectors(*(normalize_rows(np.hstack([track_vectors, points])) for track_vectors in vectors)),
        labels,
        persons,
    )


class RecordingScorer(SiteScorer):
    """Scores with `weights`, and adds the features and target of each mutually best pair to `decisions`."""

    def __init__(self, *arguments, weights, persons, decisions):
        super().__init__(*arguments)
        self.weights, self.decisions = weights[self.stage], decisions[self.stage]
        self.person_indicators = (persons[:, None] == np.unique(persons)).astype(np.float32)

    def __call__(self, clusters):
        pairs, features = self.compute_features(clusters)
        candidates, cluster_sizes = self.apply_weights(pairs, features), np.bincount(clusters)
        matches = find_best_matches(candidates, len(cluster_sizes))[0]
        is_mutual = (matches[pairs] == pairs[:, ::-1]).all(axis=1)
        pairs = pairs[is_mutual]
        person_fractions = sum_by_class(self.person_indicators, clusters) / cluster_sizes[:, None]
        targets = np.vecdot(*person_fractions[pairs.T])  # The fraction of correct pairs of tracks.
        rows = np.column_stack([*(features[name][is_mutual] for name in self.weights), targets])
        # A pair is scored in every round until it merges. Only its last row is kept.
        first_tracks = np.unique(clusters, return_index=True)[1]
        self.decisions.update(
            zip(map(bytes, np.hstack([first_tracks[pairs], cluster_sizes[pairs]])), rows, strict=True)
        )
        return candidates


def fit_weights(sites, weights):
    """Link `sites` with `weights`, and return the weights that best predict those decisions' targets."""
    tables = {stage: [] for stage in weights}
    for vectors, labels, persons in sites:
        decisions = {stage: {} for stage in weights}
        cluster_site(
            vectors,
            labels,
            0.5,
            partial(RecordingScorer, weights=weights, persons=persons, decisions=decisions),
        )
        for stage, rows in decisions.items():
            tables[stage] += [np.array(list(rows.values()))] if rows else []
    fitted_weights = {}
    for stage, feature_names in weights.items():
        table = np.vstack(tables[stage])
        row_weights = np.concatenate(
            [
                np.full(len(site_table), len(site_table) ** (SITE_WEIGHT_EXPONENT - 1))
                for site_table in tables[stage]
            ]
        )
        features, targets = table[:, :-1], table[:, -1]
        regression = LogisticRegression(fit_intercept=False, solver="newton-cholesky").fit(
            np.vstack([features, features]),
            np.repeat([1, 0], len(table)),
            DATA_WEIGHT * np.r_[row_weights * targets, row_weights * (1 - targets).clip(0)],
        )
        fitted_weights[stage] = dict(zip(feature_names, regression.coef_[0].round(2).tolist(), strict=True))
    return fitted_weights


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset")
    parser.add_argument(
        "--vectors", type=Path, required=True, help="a directory that caches the track vectors"
    )
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    arguments.vectors.mkdir(parents=True, exist_ok=True)
    records = read_labelled_records(arguments.dataset)
    with Workspace(jobs=arguments.jobs) as workspace:
        load_cached_site = partial(load_site, vector_directory=arguments.vectors, workspace=workspace)
        sites = [load_cached_site(*site) for site in iter_small_sites(records)]
        sites += [augment_site(*site) for site in sites[::2]]
        for fraction in LARGE_SITE_FRACTIONS:
            sites.append(
                load_cached_site(f"all-{fraction}", *sample_site(records, one_camera_fraction=fraction))
            )
    track_counts = [len(persons) for *_, persons in sites]
    print(f"{len(sites)} sites of {min(track_counts)} to {max(track_counts)} tracks")
    weights = WEIGHTS
    for _ in range(ITERATION_COUNT):
        weights = fit_weights(sites, weights)
        print(weights, flush=True)


if __name__ == "__main__":
    main()
