"""Link a tracker's tracks into identities, and write the output files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import Progress

from reidfuse.data import Dataset, ProgressCallback, expand_user_path, read_dataset, rewrite_mot_files
from reidfuse.data.tracks import encode_labels
from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.formatting import format_count, format_labels
from reidfuse.data.utils.validation import check_integer
from reidfuse.pipeline.linking.links import Link, Links
from reidfuse.pipeline.linking.report import render_report
from reidfuse.pipeline.linking.site import SiteModel, cluster_tracks, fit_site
from reidfuse.pipeline.linking.tracks import TrackSet
from reidfuse.pipeline.matching.matcher import Matcher
from reidfuse.pipeline.presets.loader import Preset, iter_preset_files, load_preset
from reidfuse.pipeline.runtime.io import PathLike, write_text
from reidfuse.pipeline.runtime.output_paths import check_inputs_preserved, check_output_path, iter_data_files
from reidfuse.pipeline.runtime.workspace import Workspace

CSV_NAME, REPORT_NAME, MODEL_NAME = "links.csv", "report.html", "link.model"


def link_tracks(
    data: PathLike | Dataset,
    out: PathLike | None = None,
    *,
    model: PathLike | Matcher | None = None,
    min_probability: float = 0.6,
    preset: PathLike | Preset | None = None,
    network: PathLike | None = None,
    network_input: str | None = None,
    seed: int = 0,
    layout: str | None = None,
    skip_unreadable: bool = False,
    workspace: Workspace | None = None,
) -> Links:
    """Give the tracks of each person one identity, across cameras and within each.

    Tracks that share a frame get different identities. Person labels in `data` are preserved.

    Parameters
    ----------
    data : path or Dataset
        Videos or frames with MOT files, CAMERA/TRACK directories of crops, or a manifest.
    out : path, optional
        A directory for links.csv, report.html, link.model and, for MOT input, each camera's MOT file.
    model : path or Matcher, optional
        A fitted model. By default one is fitted on the tracks.
    min_probability : float, default=0.6
        The lowest probability of a link. Higher values give fewer and more reliable links.
    preset, network, network_input, seed
        Of the model to fit, as for `load_preset` and `Matcher`. The default preset is "classic".
    layout, skip_unreadable
        As for `read_dataset`.
    workspace : Workspace, optional
    """
    if not 0 < min_probability <= 1:
        raise InputError(f"Set `min_probability` above 0 and to at most 1, not {min_probability}.")
    check_integer(0, seed=seed)
    workspace = workspace or Workspace()
    input_files: list[PathLike | None] = [network]
    model_or_preset: Matcher | Preset
    if model is None:
        model_or_preset = load_preset(preset or "classic", network=network, network_input=network_input)
        input_files += iter_preset_files(preset or "classic", model_or_preset)
    elif any(value is not None for value in (preset, network, network_input)):
        raise InputError(
            "`preset`, `network` and `network_input` do not apply to a fitted `model`. Omit them."
        )
    elif isinstance(model, Matcher):
        model_or_preset = model
    else:
        model_or_preset = Matcher.load(model, workspace)
        input_files.append(model)
    if out is not None:
        check_output_path(out, data, is_directory=True)

    dataset = data if isinstance(data, Dataset) else _read_site(data, layout, skip_unreadable, workspace)
    workspace.log_info(*dataset.notes)
    if out is not None:
        input_files.append(None if isinstance(data, Dataset) else data)
        _check_output_files(expand_user_path(out), dataset, input_files, writes_model=model is None)
    with workspace:
        links = _link_dataset(dataset, model_or_preset, min_probability, seed, workspace)
    if out is not None:
        output_directory = expand_user_path(out)
        write_text(output_directory / CSV_NAME, links.format_csv())
        identities = {
            (camera or None, track): identity for (camera, track), identity in links.identities.items()
        }
        for camera, mot_text in rewrite_mot_files(dataset, identities).items():
            write_text(output_directory / f"{camera}.txt", mot_text)
        if model is None:
            links.matcher.save(output_directory / MODEL_NAME)
        title = "Links" if isinstance(data, Dataset) else f"Links of {expand_user_path(data).resolve().name}"
        write_text(output_directory / REPORT_NAME, render_report(links, title))
        workspace.log_info(f"The report is {Path(out, REPORT_NAME)}.")
    return links


def _link_dataset(
    dataset: Dataset,
    model_or_preset: Matcher | Preset,
    min_probability: float,
    seed: int,
    workspace: Workspace,
) -> Links:
    all_tracks = TrackSet.from_dataset(dataset)
    nonempty_indices = np.flatnonzero([len(track.records) for track in all_tracks.tracks])
    nonempty_tracks, notes = all_tracks[nonempty_indices], []
    if empty_track_labels := [track.label for track in all_tracks.tracks if not track.records]:
        formatted_track_count = format_count(len(empty_track_labels), "track")
        notes.append(
            f"Cannot link {formatted_track_count} with no usable box: {format_labels(empty_track_labels)}."
        )
    if untracked_count := np.count_nonzero(dataset.tracks == ""):
        notes.append(f"Each image with no track counts as one track: {untracked_count:,} in total.")
    workspace.log_info(*notes)

    site_model = (
        SiteModel(model_or_preset, None, [])
        if isinstance(model_or_preset, Matcher)
        else fit_site(nonempty_tracks, model_or_preset, seed, workspace)
    )
    clustering = cluster_tracks(nonempty_tracks, site_model, min_probability, workspace)
    cluster_ids, probabilities = -1 - np.arange(len(all_tracks)), np.ones(len(all_tracks))
    cluster_ids[nonempty_indices], probabilities[nonempty_indices] = (
        clustering.cluster_ids,
        clustering.probabilities,
    )
    identities = encode_labels(cluster_ids.tolist()) + 1
    link_rows = [
        Link(track.camera, track.name, int(identity), float(probability))
        for track, identity, probability in zip(all_tracks.tracks, identities, probabilities, strict=True)
    ]
    return Links(
        link_rows, all_tracks.tracks, site_model.matcher, [*dataset.notes, *notes, *site_model.notes]
    )


def _read_site(data: PathLike, layout: str | None, skip_unreadable: bool, workspace: Workspace) -> Dataset:
    with _show_progress("Decoding", workspace) as progress:
        return read_dataset(
            data,
            layout=layout,
            skip_unreadable=skip_unreadable,
            n_jobs=workspace.jobs,
            prefer_tracks=True,
            progress=progress,
        )


@contextmanager
def _show_progress(description: str, workspace: Workspace) -> Iterator[ProgressCallback]:
    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, disable=not (workspace.verbose and console.is_terminal)
    ) as progress_bar:
        task_id = progress_bar.add_task(description, total=None)
        yield lambda completed_count, total_count: progress_bar.update(
            task_id, completed=completed_count, total=total_count
        )


def _check_output_files(
    output_directory: Path, dataset: Dataset, input_files: list[PathLike | None], *, writes_model: bool
) -> None:
    file_names = [CSV_NAME, REPORT_NAME, *(f"{sequence.camera}.txt" for sequence in dataset.sequences)]
    output_paths = [output_directory / file_name for file_name in file_names + [MODEL_NAME] * writes_model]
    for path in output_paths:
        check_output_path(path)
    box_files = [sequence.boxes_path for sequence in dataset.sequences]
    check_inputs_preserved(output_paths, input_files, box_files, iter_data_files(dataset))
