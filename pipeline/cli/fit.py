"""``reidfuse fit``: crops to a model."""

from pathlib import Path
from typing import Annotated

from typer import Option

from reidfuse.pipeline.cli import options


def fit(
    data: options.Data,
    out: Annotated[Path, Option(metavar="MODEL", help="The file to write.")],
    preset: options.Preset = "classic",
    features: options.Features = None,
    learner: options.Learner = None,
    normalizer: options.Normalizer = None,
    weighting: options.Weighting = None,
    network: options.Network = None,
    network_input: options.NetworkInput = None,
    seed: options.Seed = 0,
    layout: options.Layout = None,
    skip_unreadable: options.SkipUnreadable = False,
    jobs: options.Jobs = None,
    cache: options.Cache = None,
    no_cache: options.NoCache = False,
    device: options.Device = "auto",
    backend: options.Backend = "local",
    scheduler: options.Scheduler = None,
) -> None:
    """Fit a model on persons, tracks or unlabelled crops, and save it."""
    from reidfuse.data import expand_user_path, read_dataset, select_training_rows
    from reidfuse.pipeline.matching.calibration import format_error_rates
    from reidfuse.pipeline.matching.matcher import Matcher
    from reidfuse.pipeline.presets.loader import iter_preset_files, load_preset
    from reidfuse.pipeline.runtime.output_paths import (
        check_inputs_preserved,
        check_output_path,
        iter_data_files,
    )

    check_output_path(out, data, network)
    workspace = options.create_workspace(jobs, cache, no_cache, device, backend, scheduler, data=data)
    loaded_preset = load_preset(
        preset,
        features=features,
        learner=learner,
        normalizer=normalizer,
        weighting=weighting,
        network=network,
        network_input=network_input,
    )
    check_inputs_preserved(
        [out], iter_preset_files(preset, loaded_preset), iter_data_files(data, layout=layout)
    )
    dataset = read_dataset(data, layout=layout, skip_unreadable=skip_unreadable, n_jobs=jobs)
    workspace.log_info(*dataset.notes)
    training_rows = select_training_rows(dataset)
    cameras = None if dataset.cameras is None else dataset.cameras[training_rows]
    matcher = Matcher(loaded_preset, seed=seed, workspace=workspace)
    matcher.fit(
        [dataset.records[row] for row in training_rows],
        dataset.persons[training_rows],
        cameras,
        dataset.tracks[training_rows],
    )
    matcher.save(out)
    workspace.log_info(f"Wrote {out} ({expand_user_path(out).stat().st_size / 1e6:.1f} MB).")
    if (calibration := matcher.model_.calibration).default is not None:
        workspace.log_info(format_error_rates(calibration.default, calibration.trials))
