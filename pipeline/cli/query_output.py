"""Input resolution for ``reidfuse query``, and its output as tables, JSON or a plot."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from reidfuse.data import Record, read_images
from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.files import write_bytes
from reidfuse.pipeline.cli.terminal import escape_control_characters, print_table
from reidfuse.pipeline.matching.gallery_index import Match
from reidfuse.pipeline.matching.matcher import Matcher
from reidfuse.pipeline.matching.serialization import read_model
from reidfuse.pipeline.runtime.io import PathLike, format_json
from reidfuse.pipeline.runtime.workspace import Workspace

NO_MODEL = "none"
MAX_PLOTTED_PROBES, MAX_PLOTTED_MATCHES = 30, 20
PLACEHOLDER_IMAGE = np.full((128, 48, 3), 200, np.uint8)

QueryResult = tuple[list[Record], list[Match]]
"""The probes of one person, and their matches."""


def load_matcher(model: str, workspace: Workspace, arrays: dict[str, np.ndarray] | None = None) -> Matcher:
    """Load a model, or for "none" return `Matcher.untrained`. `arrays` is the prefetched model file."""
    if model != NO_MODEL:
        return Matcher.from_model(read_model(model, workspace.device, arrays), workspace)
    workspace.log_info(
        "With no model, the search uses native distances, which is much less accurate and gives no "
        "probabilities. Label some people and run `reidfuse fit` for better matches."
    )
    return Matcher.untrained(workspace)


def select_probe_layout(probes: Sequence[Path], layout: str | None, cameras: Set[str | None]) -> str | None:
    """Return `layout` if it assigns all probes to `cameras`, or if they cannot be read without it."""
    if layout is None:
        return None
    with suppress(InputError):
        dataset = read_images(probes, layout=layout, check=False)
        if all(record.camera and record.camera in cameras for record in dataset.records):
            return layout
    with suppress(InputError):
        read_images(probes, check=False)
        return None
    return layout


def log_unknown_cameras(matcher: Matcher, cameras: Mapping[str, ArrayLike | None]) -> None:
    """Log a note if the model is adapted to cameras and a value of `cameras` lists others."""
    is_known_camera = matcher.model_.calibration.is_known_camera
    unknown_sources = [name for name, labels in cameras.items() if not is_known_camera(labels).all()]
    if matcher.cameras_ and unknown_sources:
        matcher.workspace.log_info(
            f"The model is most accurate when directories or file names show its cameras "
            f"({', '.join(matcher.cameras_)}). Some {' and '.join(unknown_sources)} are from unknown cameras."
        )


def print_json(results: Sequence[QueryResult]) -> None:
    """Print the results as a JSON list."""
    json_objects = []
    for probes, matches in results:
        pooled_fields = {"probes": [probe.name for probe in probes]} if len(probes) > 1 else {}
        match_fields = [asdict(match) for match in matches]
        for match in match_fields:
            del match["index"]
            if match["accepted"] is None:
                del match["accepted"]
        json_objects.append({"probe": probes[0].name, **pooled_fields, "matches": match_fields})
    print(format_json(json_objects))


def print_tables(results: Sequence[QueryResult]) -> None:
    """Print one table for each result."""
    for probes, matches in results:
        status = ": no match; the nearest are" if matches and matches[0].accepted is False else ""
        suffix = f" and {len(probes) - 1} more" if len(probes) > 1 else ""
        print(escape_control_characters(probes[0].name) + suffix + status)
        if not matches:
            print("There is no gallery entry to search.\n")
            continue
        columns = {
            "Rank": [str(rank + 1) for rank in range(len(matches))],
            "Person": [match.person or "" for match in matches],
            "Image": [match.path or "" for match in matches],
            "Distance": [f"{match.distance:z.3f}" for match in matches],
            "Probability": [
                "" if match.probability is None else f"{match.probability:.3f}" for match in matches
            ],
            "Match": [{None: "", True: "yes", False: "no"}[match.accepted] for match in matches],
        }
        nonempty_columns = {name: cells for name, cells in columns.items() if any(cells)}
        print_table(
            list(nonempty_columns),
            list(zip(*nonempty_columns.values(), strict=True)),
            label_column_count=2 + ("Person" in nonempty_columns),
        )
        print()


def plot_results(
    results: Sequence[QueryResult], records: Mapping[int, Record], path: PathLike, workspace: Workspace
) -> None:
    """Plot each probe beside its ranked matches, in the format that the file's extension names.

    `records` holds the gallery images by `Match.index`. A missing one is drawn in gray.
    """
    from reidfuse.pipeline.report.figures import render_figure  # Matplotlib is slow to import.
    from reidfuse.pipeline.report.tile_grid import Tile, plot_tile_rows

    if len(results) > MAX_PLOTTED_PROBES or len(results[0][1]) > MAX_PLOTTED_MATCHES:
        workspace.log_info(f"Plotting at most {MAX_PLOTTED_PROBES} probes and {MAX_PLOTTED_MATCHES} matches.")
    probe_labels = _get_file_labels([probes[0] for probes, _ in results])
    gallery_labels = _get_file_labels(list(records.values()))
    rows = []
    for probes, matches in results[:MAX_PLOTTED_PROBES]:
        status = "no match" if matches and matches[0].accepted is False else "probe"
        row = [Tile(probes[0], f"{probe_labels[probes[0].name]}\n{status}")]
        for match in matches[:MAX_PLOTTED_MATCHES]:
            record = records.get(match.index)
            score = f"{match.distance:z.2f}" if match.probability is None else f"p = {match.probability:.2f}"
            label = match.person or (gallery_labels[record.name] if record else f"entry {match.index}")
            row.append(Tile(record or PLACEHOLDER_IMAGE, f"{label}\n{score}", bool(match.accepted)))
        rows.append(row)
    write_bytes(path, render_figure(plot_tile_rows(rows), str(path).rpartition(".")[2].lower()))


def _get_file_labels(records: Sequence[Record]) -> dict[str, str]:
    """Map each record's name to its file's stem, or to the whole name if another file has that stem."""
    stems = {record.name: record.path.stem for record in records}
    stem_counts = Counter(stems.values())
    return {name: stem if stem_counts[stem] == 1 else name for name, stem in stems.items()}
