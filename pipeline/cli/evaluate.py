"""``reidfuse evaluate`` and ``reidfuse demo``: measure the ranking accuracy."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from reidfuse.data.utils.errors import InputError
from reidfuse.pipeline.cli import options
from reidfuse.pipeline.cli.link import run_link_demo

PRESET_HELP = "classic, fast, paper, deep, or a TOML file.  [default: classic]"


def evaluate(
    data: options.Data,
    preset: Annotated[str | None, Option(metavar="NAME|FILE", help=PRESET_HELP)] = None,
    model: Annotated[Path | None, Option(metavar="FILE", help="Score this model, and fit none.")] = None,
    splits: options.Splits = None,
    folds: options.Folds = None,
    probe_camera: options.ProbeCamera = None,
    features: options.Features = None,
    learner: options.Learner = None,
    normalizer: options.Normalizer = None,
    weighting: options.Weighting = None,
    network: options.Network = None,
    network_input: options.NetworkInput = None,
    labels: Annotated[str, Option(metavar="all|tracks|none|N", help="The training labels to keep.")] = "all",
    pool: Annotated[Literal["images", "tracks"], Option(help="The unit of matching.")] = "images",
    single_shot: Annotated[
        bool, Option("--single-shot", help="Test one image per person and camera.")
    ] = False,
    rerank: Annotated[bool, Option("--rerank", help="Also measure k-reciprocal re-ranking.")] = False,
    out: options.Report = None,
    save_scores: Annotated[bool, Option("--save-scores", help="Add each fold's distances to --out.")] = False,
    json: options.Json = False,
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
    """Measure the ranking accuracy on a dataset."""
    with options.create_workspace(jobs, cache, no_cache, device, backend, scheduler, data=data) as workspace:
        workspace.preload_module("reidfuse.pipeline.evaluation.fold")
        from reidfuse.pipeline.cli.terminal import print_table
        from reidfuse.pipeline.evaluation import evaluate as evaluate_module
        from reidfuse.pipeline.runtime.io import format_json

        evaluation = evaluate_module.evaluate(
            data,
            preset,
            model=model,
            splits=splits,
            folds=folds,
            seed=seed,
            probe_camera=probe_camera,
            features=features,
            learner=learner,
            normalizer=normalizer,
            weighting=weighting,
            network=network,
            network_input=network_input,
            labels=labels,
            pool=pool,
            single_shot=single_shot,
            rerank=rerank,
            out=out,
            save_scores=save_scores,
            layout=layout,
            skip_unreadable=skip_unreadable,
            workspace=workspace,
        )
    if json:
        print(format_json(evaluation.to_dict()))
    else:
        print_table(*evaluation.format_table(), label_column_count=2, bold_rows=[len(evaluation.groups)])
        print(f"\n{evaluation.format_headline()}")
        if round(evaluation.rank1_by_person, 3) != round(evaluation.rank1, 3):
            print(evaluation.format_rank1_by_person())
    report_note = "" if out is None else f" The report is {out / 'report.html'}."
    workspace.log_info(f"Took {evaluation.seconds['total']:.1f} s.{report_note}")


def run_demo(
    preset: options.Preset = "classic",
    folds: options.Folds = None,
    out: options.Report = None,
    json: options.Json = False,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    cache: options.Cache = None,
    no_cache: options.NoCache = False,
    device: options.Device = "auto",
    keep: Annotated[Path | None, Option(metavar="DIR", help="Save the synthetic data in DIR.")] = None,
    link: Annotated[bool, Option("--link", help="Link the tracks of synthetic videos instead.")] = False,
) -> None:
    """Evaluate on synthetic people, or link their tracks; needs no download."""
    from tempfile import TemporaryDirectory

    from reidfuse.data import write_demo

    if link and (folds is not None or json):
        raise InputError("--folds and --json do not apply to --link.")
    with TemporaryDirectory(prefix="reidfuse-") as temporary_directory:
        directory = keep or Path(temporary_directory, "demo")
        if link:
            workspace = options.create_workspace(jobs, cache, no_cache, device, data=directory)
            run_link_demo(directory, out, preset, seed, workspace)
            return
        data = write_demo(directory)
        evaluate(
            data, preset, folds=folds, out=out, json=json, seed=seed, jobs=jobs, cache=cache,
            no_cache=no_cache, device=device,
        )  # fmt: skip
