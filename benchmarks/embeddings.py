"""Compare the rank-1 of `pairwise` with that of the embeddings, in NumPy and in FAISS's flat index.

    python benchmarks/embeddings.py path/to/VIPeR --folds 10

The folds are those of `reidfuse evaluate`. The last column is the largest difference between a distance from
a gallery file and `pairwise`, relative to the standard deviation of the distances.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import faiss
import numpy as np

from reidfuse.data import make_folds, read_dataset
from reidfuse.pipeline import Gallery, Matcher, Workspace


def search_faiss(probes, entries):
    index = faiss.IndexFlatIP(entries.shape[1])
    index.add(entries)
    return index.search(probes, 1)[1][:, 0]


def measure_gallery_error(matcher, probes, entries, distances):
    """`probes` and `entries` are pairs of images and cameras."""
    with TemporaryDirectory() as directory, Gallery.open(Path(directory, "a.gallery"), matcher) as gallery:
        columns = {
            entry_id: column for column, entry_id in enumerate(gallery.add(entries[0], cameras=entries[1]))
        }
        results = zip(gallery.search(*probes), distances, strict=True)
        errors = [match.distance - row[columns[match.index]] for matches, row in results for match in matches]
    return np.abs(errors).max() / distances.std()


def evaluate_fold(dataset, fold, preset):
    """Return the rank-1 of each of the five searches, and the gallery file's error."""
    train, probes, entries = (
        ([dataset.records[row] for row in rows], dataset.cameras[rows])
        for rows in (fold.train, fold.probes, fold.gallery)
    )
    matcher = Matcher(preset, workspace=Workspace(jobs=1)).fit(
        train[0], dataset.persons[fold.train], train[1]
    )
    distances = matcher.pairwise(probes[0], entries[0], probes[1], entries[1])
    nearest_columns = [distances.argmin(axis=1)]
    for probe_role, entry_role in (None, None), ("probe", "gallery"):
        vectors = matcher.embed(*probes, role=probe_role), matcher.embed(*entries, role=entry_role)
        nearest_columns += [(vectors[0] @ vectors[1].T).argmax(axis=1), search_faiss(*vectors)]
    is_correct = dataset.persons[fold.gallery][nearest_columns] == dataset.persons[fold.probes]
    return [*is_correct.mean(axis=1), measure_gallery_error(matcher, probes, entries, distances)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="a dataset with two cameras")
    parser.add_argument("--presets", nargs="+", default=["classic", "fast"])
    parser.add_argument("--folds", type=int, default=10)
    arguments = parser.parse_args()
    dataset = read_dataset(arguments.data, n_jobs=1)
    folds, _ = make_folds(dataset, n_folds=arguments.folds)
    print(
        "| Preset | pairwise | Cosine | in FAISS | Roles | in FAISS | Largest cosine loss | Gallery error |"
    )
    for preset in arguments.presets:
        percentages = 100 * np.array([evaluate_fold(dataset, fold, preset) for fold in folds])
        cells = [*percentages[:, :-1].mean(axis=0), np.max(percentages[:, 0] - percentages[:, 1])]
        print(f"| {preset} |", *(f"{cell:.1f} |" for cell in cells), f"{percentages[:, -1].max():.3f} % |")


if __name__ == "__main__":
    main()
