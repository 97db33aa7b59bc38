"""``reidfuse query``: search a gallery for the persons in the probe images."""

from contextlib import ExitStack
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from reidfuse.data.utils.errors import InputError
from reidfuse.pipeline.cli import options

PLOT_FORMATS = (".png", ".jpg", ".jpeg", ".pdf", ".svg")


def query(
    model: Annotated[str, Argument(metavar="MODEL", help="From `reidfuse fit`, or 'none' for no model.")],
    gallery: Annotated[Path, Argument(metavar="GALLERY", help="A directory, manifest or gallery file.")],
    probes: Annotated[list[Path], Argument(metavar="PROBE...", help="Image files or directories.")],
    top: Annotated[int, Option(metavar="K", help="The number of matches to list.")] = 10,
    false_accept: Annotated[
        float | None, Option(metavar="RATE", help="The fraction of impostors accepted, such as 0.1.")
    ] = None,
    by_person: Annotated[bool, Option("--by-person", help="List each person once.")] = False,
    same_person: Annotated[bool, Option("--same-person", help="The probes all show one person.")] = False,
    gallery_camera: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Search only a gallery file's entries from this camera."),
    ] = None,
    since: Annotated[
        str | None, Option(metavar="TIME", help="Only entries added since this ISO time.")
    ] = None,
    until: Annotated[
        str | None, Option(metavar="TIME", help="Only entries added before this ISO time.")
    ] = None,
    json: options.Json = False,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Plot the ranked matches.")] = None,
    layout: options.Layout = None,
    skip_unreadable: options.SkipUnreadable = False,
    jobs: options.Jobs = None,
    cache: options.Cache = None,
    no_cache: options.NoCache = False,
    device: options.Device = "auto",
) -> None:
    """Search a gallery for the persons in the probe images."""
    from reidfuse.pipeline.cli.prefetch import Prefetcher
    from reidfuse.pipeline.gallery.database import is_gallery_file

    has_gallery_file = is_gallery_file(gallery)
    # The prefetch starts before the slow imports.
    prefetcher = Prefetcher(Path(model), gallery if has_gallery_file else None, jobs)

    from reidfuse.data import read_images
    from reidfuse.data.utils.formatting import format_labels
    from reidfuse.pipeline.cli import query_output
    from reidfuse.pipeline.gallery.entries import read_sources
    from reidfuse.pipeline.gallery.gallery import Gallery
    from reidfuse.pipeline.matching.gallery_index import check_search_parameters
    from reidfuse.pipeline.presets.loader import iter_preset_files
    from reidfuse.pipeline.runtime.output_paths import (
        check_inputs_preserved,
        check_output_path,
        iter_data_files,
    )

    if plot is not None:
        check_output_path(plot, model, gallery, *probes)
        if plot.suffix.lower() not in PLOT_FORMATS:
            raise InputError(f"The suffix of --plot {plot} must be one of: {', '.join(PLOT_FORMATS)}.")
    workspace = options.create_workspace(jobs, cache, no_cache, device, data=gallery)
    time_range = {"since": _parse_time("--since", since), "until": _parse_time("--until", until)}
    gallery_dataset = None
    if not has_gallery_file:
        if gallery_camera or since or until:
            raise InputError(
                f"--gallery-camera, --since and --until need a gallery file, and {gallery} is not one. "
                "Create one with `reidfuse gallery add`."
            )
        gallery_dataset = read_images([gallery], layout=layout, skip_unreadable=skip_unreadable, n_jobs=jobs)
    with workspace, ExitStack() as stack:
        matcher = query_output.load_matcher(model, workspace, prefetcher.pop_result("model"))
        if plot is not None:
            image_files = iter_data_files(*[gallery] * (gallery_dataset is not None), *probes, layout=layout)
            check_inputs_preserved([plot], [gallery], iter_preset_files(matcher.preset), image_files)
        if gallery_dataset is None:
            stored_gallery = stack.enter_context(Gallery.open(gallery, matcher, create=False))
            cameras = stored_gallery.get_cameras()
            stored_gallery.set_prefetched_table(prefetcher.pop_result("gallery"))
            if unknown_cameras := sorted(set(gallery_camera or ()) - set(cameras)):
                raise InputError(
                    f"{gallery} has no camera {unknown_cameras[0]!r}. It has: {format_labels(cameras, 20)}."
                )
        else:
            cameras = sorted({record.camera or "" for record in gallery_dataset.records})
            # Validate the parameters before the extraction.
            check_search_parameters(top, by_person, gallery_dataset.persons.tolist())
            workspace.log_info(*gallery_dataset.notes)
        if false_accept is not None:
            matcher.threshold(false_accept, 1)
        probe_layout = query_output.select_probe_layout(probes, layout, {*matcher.cameras_, *cameras})
        probe_dataset = read_images(probes, layout=probe_layout, skip_unreadable=skip_unreadable, n_jobs=jobs)
        if skip_unreadable or any(path.is_dir() for path in probes):
            workspace.log_info(*probe_dataset.notes)
        query_output.log_unknown_cameras(
            matcher, {"gallery images": cameras, "probes": probe_dataset.cameras}
        )
        search_options: dict[str, Any] = {"top": top, "false_accept": false_accept}
        search_options |= {"by_person": by_person, "same_person": same_person}
        if gallery_dataset is None:
            search_options |= {"gallery_cameras": gallery_camera or None, **time_range}
            matches = stored_gallery.search(probe_dataset.records, probe_dataset.cameras, **search_options)
            plotted_matches = matches[: query_output.MAX_PLOTTED_PROBES] if plot else []
            plotted_ids = [match.index for match in chain.from_iterable(plotted_matches)]
            records = read_sources(stored_gallery.get_entries(plotted_ids), workspace.jobs)
            if plot is not None and plot.exists():
                check_inputs_preserved([plot], (entry.source for entry in stored_gallery.get_entries()))
        else:
            matcher.index(gallery_dataset.records, gallery_dataset.persons, gallery_dataset.cameras)
            matches = matcher.search(probe_dataset.records, probe_dataset.cameras, **search_options)
            records = dict(enumerate(gallery_dataset.records))
    queries = [probe_dataset.records] if same_person else [[record] for record in probe_dataset.records]
    results = list(zip(queries, matches, strict=True))
    if plot is not None:  # Plot first: a closed pipe, as with `head`, ends the command while it prints.
        query_output.plot_results(results, records, plot, workspace)
    (query_output.print_json if json else query_output.print_tables)(results)


def _parse_time(option: str, text: str | None) -> datetime | None:
    try:
        return None if text is None else datetime.fromisoformat(text)
    except ValueError:
        raise InputError(
            f"{option} must be an ISO 8601 time such as 2027-01-09T14:30, got {text!r}."
        ) from None
