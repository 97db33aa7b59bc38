"""``reidfuse extract``: descriptors or embeddings to a file."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from reidfuse.data.utils.errors import InputError
from reidfuse.pipeline.cli import options


def extract(
    data: Annotated[Path, Argument(metavar="DATA", help="Any directory of crops, or a CSV manifest.")],
    out: Annotated[Path, Option(metavar="FILE.npz", help="Opens with numpy.load.")],
    features: Annotated[str | None, Option(metavar="A,B", help="See `reidfuse list`.")] = None,
    model: Annotated[
        str | None, Option("--model", metavar="MODEL", help="Write this model's embeddings.")
    ] = None,
    layout: options.Layout = None,
    skip_unreadable: options.SkipUnreadable = False,
    jobs: options.Jobs = None,
    cache: options.Cache = None,
    no_cache: options.NoCache = False,
    device: options.Device = "auto",
    backend: options.Backend = "local",
    scheduler: options.Scheduler = None,
) -> None:
    """Write the descriptors or embeddings of crops to a file."""
    from reidfuse.data import read_images
    from reidfuse.pipeline.cli.query_output import load_matcher, log_unknown_cameras
    from reidfuse.pipeline.features.export import write_features
    from reidfuse.pipeline.features.groups import build_extractor_spec
    from reidfuse.pipeline.presets.loader import Feature, iter_preset_files, parse_feature_names
    from reidfuse.pipeline.runtime.output_paths import (
        check_inputs_preserved,
        check_output_path,
        iter_data_files,
    )

    if features is None and model is None:
        raise InputError("Pass --features A,B for descriptors, --model MODEL for embeddings, or both.")
    check_output_path(out, data, model)
    check_inputs_preserved([out], iter_data_files(data, layout=layout))
    workspace = options.create_workspace(jobs, cache, no_cache, device, backend, scheduler, data=data)
    feature_names = [] if features is None else parse_feature_names(features)
    specs = [build_extractor_spec(Feature(extractor=name), device) for name in feature_names]
    matcher = None if model is None else load_matcher(model, workspace)
    if matcher is not None:
        check_inputs_preserved([out], [model], iter_preset_files(matcher.preset))
        matcher.embed([])  # Reject a model without embeddings before the images are decoded.
    dataset = read_images([data], layout=layout, skip_unreadable=skip_unreadable, n_jobs=jobs)
    workspace.log_info(*dataset.notes)
    with workspace:
        embeddings = None
        if matcher is not None:
            log_unknown_cameras(matcher, {"images": dataset.cameras})
            embeddings = matcher.embed(dataset.records, dataset.cameras)
        write_features(dataset, specs, out, workspace, embeddings)
