"""``reidfuse reproduce``: the experiments of a paper."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from reidfuse.pipeline.cli import options

FIGURE_PATTERNS = {
    "fusion": ["figure-*.png", "grid.png"],
    "rdml": ["cmc.png", "ndcg.png", "training-time.png"],
}


def reproduce(
    paper: Annotated[Literal["fusion", "rdml"], Argument(help="Score-level fusion, or relative distances.")],
    data: options.Data,
    out: Annotated[Path, Option(metavar="DIR", help="For the figures, results.json and report.html.")],
    splits: options.Splits = None,
    folds: options.Folds = None,
    probe_camera: options.ProbeCamera = None,
    seed: options.Seed = 0,
    layout: options.Layout = None,
    skip_unreadable: options.SkipUnreadable = False,
    jobs: options.Jobs = None,
    cache: options.Cache = None,
    no_cache: options.NoCache = False,
    backend: options.Backend = "local",
    scheduler: options.Scheduler = None,
) -> None:
    """Rerun the experiments of one of the two papers."""
    from importlib import import_module

    from reidfuse.pipeline.runtime import output_paths

    output_paths.check_output_path(out, data, is_directory=True)
    outputs = output_paths.find_outputs(out, ["results.json", "report.html", *FIGURE_PATTERNS[paper]])
    output_paths.check_inputs_preserved(outputs, [splits], output_paths.iter_data_files(data, layout=layout))
    with options.create_workspace(jobs, cache, no_cache, "auto", backend, scheduler, data=data) as workspace:
        workspace.preload_module("reidfuse.pipeline.evaluation.fold")
        from reidfuse.pipeline.cli.terminal import print_table
        from reidfuse.pipeline.evaluation.experiment import Experiment

        experiment = Experiment(
            data,
            workspace,
            splits=splits,
            folds=folds,
            seed=seed,
            probe_camera=probe_camera,
            layout=layout,
            skip_unreadable=skip_unreadable,
        )
        table = import_module(f"reidfuse.pipeline.reproduce.{paper}.run").reproduce(experiment, out)
    print_table(*table)
    workspace.log_info(f"The report is {out / 'report.html'}.")
