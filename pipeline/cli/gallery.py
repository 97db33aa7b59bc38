"""``reidfuse gallery``: maintain a gallery file."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from reidfuse.data.utils.errors import InputError
from reidfuse.pipeline.cli import options

app = Typer(help="Maintain a gallery file, which `reidfuse query` searches.", no_args_is_help=True)

GalleryFile = Annotated[Path, Argument(metavar="FILE", help="The gallery file.")]
ModelOption = Annotated[
    str, Option("--model", metavar="MODEL", help="From `reidfuse fit`, or 'none' for no model.")
]


@app.command("add")
def add_images(
    file: GalleryFile,
    data: Annotated[list[Path], Argument(metavar="DATA...", help="Images, directories or manifests.")],
    model: ModelOption,
    layout: options.Layout = None,
    skip_unreadable: options.SkipUnreadable = False,
    jobs: options.Jobs = None,
    cache: options.Cache = None,
    no_cache: options.NoCache = False,
    device: options.Device = "auto",
) -> None:
    """Add images to a gallery, which is created if it does not exist."""
    from reidfuse.data import read_images
    from reidfuse.pipeline import Gallery
    from reidfuse.pipeline.cli.query_output import load_matcher, log_unknown_cameras
    from reidfuse.pipeline.runtime.output_paths import check_output_path

    check_output_path(file, model, *data)
    workspace = options.create_workspace(jobs, cache, no_cache, device, data=data[0])
    matcher = load_matcher(model, workspace)
    dataset = read_images(data, layout=layout, skip_unreadable=skip_unreadable, n_jobs=jobs)
    workspace.log_info(*dataset.notes)
    log_unknown_cameras(matcher, {"images": dataset.cameras})
    with Gallery.open(file, matcher) as gallery:
        previous_count = len(gallery)
        gallery.add(dataset.records, dataset.persons, dataset.cameras, dataset.tracks)
        entry_count = len(gallery)
    action = f"Added {entry_count - previous_count:,} new of {len(dataset.records):,} images"
    _print_status(action, file, entry_count)


@app.command("remove")
def remove_entries(
    file: GalleryFile,
    person: Annotated[str | None, Option(metavar="NAME", help="Erase this person's entries.")] = None,
    path: Annotated[
        Path | None, Option("--path", metavar="PATH", help="Erase those from this image, video or directory.")
    ] = None,
    cache: options.Cache = None,
) -> None:
    """Erase entries from a gallery and from the descriptor cache. With both options, both must match."""
    from reidfuse.pipeline import Gallery, Workspace

    with Gallery.open(file, workspace=Workspace(cache=cache or True)) as gallery:
        if not (removed_count := gallery.remove(person=person, path=path)):
            criteria = [f"{name} {value}" for name, value in (("person", person), ("path", path)) if value]
            raise InputError(f"{file} has no entry with {' and '.join(criteria)}. Nothing was removed.")
        _print_status(f"Removed {removed_count:,} entries", file, len(gallery))


@app.command("rebuild")
def rebuild_gallery(
    file: GalleryFile,
    model: ModelOption,
    drop_missing: Annotated[
        bool, Option("--drop-missing", help="Erase the entries whose images are missing or changed.")
    ] = False,
    jobs: options.Jobs = None,
    cache: options.Cache = None,
    no_cache: options.NoCache = False,
    device: options.Device = "auto",
) -> None:
    """Encode a gallery's images again, with another model."""
    from reidfuse.pipeline import Gallery
    from reidfuse.pipeline.cli.query_output import load_matcher

    workspace = options.create_workspace(jobs, cache, no_cache, device)
    with Gallery.open(file, workspace=workspace) as gallery:
        removed_count = gallery.rebuild(load_matcher(model, workspace), drop_missing=drop_missing)
        _print_status(f"Rebuilt the gallery and removed {removed_count:,} entries", file, len(gallery))


@app.command("info")
def print_info(file: GalleryFile, json: options.Json = False) -> None:
    """Verify a gallery's checksums, and show its counts and model."""
    from reidfuse.pipeline import Gallery
    from reidfuse.pipeline.cli.terminal import escape_control_characters
    from reidfuse.pipeline.runtime.io import format_json

    with Gallery.open(file) as gallery:
        gallery.verify()
        info = gallery.get_info()
    lines = (
        f"{key}: {', '.join(value) if isinstance(value, list) else value}" for key, value in info.items()
    )
    print(format_json(info) if json else escape_control_characters("\n".join(lines)))


def _print_status(action: str, file: Path, entry_count: int) -> None:
    from reidfuse.data.utils.formatting import format_count
    from reidfuse.pipeline.cli.terminal import escape_control_characters

    print(escape_control_characters(f"{action}. {file} has {format_count(entry_count, 'image')}."))
