"""The arguments and options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from reidfuse.data.utils.errors import InputError

if TYPE_CHECKING:
    from reidfuse.pipeline.runtime.workspace import Workspace

Data = Annotated[Path, Argument(metavar="DATA", help="A directory of crops, or a CSV manifest.")]
Preset = Annotated[str, Option(metavar="NAME|FILE", help="classic, fast, paper, deep, or a TOML file.")]
Splits = Annotated[Path | None, Option(metavar="FILE", help="A JSON list of train and test persons.")]
Folds = Annotated[int | None, Option(metavar="N", help="Fold count.  [default: 10, or all of --splits]")]
ProbeCamera = Annotated[str | None, Option(metavar="NAME", help="The camera of the probes.")]
Features = Annotated[str | None, Option(metavar="A,B", help="One group for each, instead of the preset's.")]
Learner = Annotated[str | None, Option(metavar="NAME", help="The learner of every group.")]
Normalizer = Annotated[str | None, Option(metavar="NAME", help="The score normalizer.")]
Weighting = Annotated[str | None, Option(metavar="NAME", help="The method that weights the groups.")]
Network = Annotated[Path | None, Option(metavar="FILE", help="Add an ONNX or OpenVINO IR network.")]
NetworkInput = Annotated[str | None, Option(metavar="NAME", help="Its input: imagenet, rgb255 or bgr255.")]
Report = Annotated[Path | None, Option(metavar="DIR", help="Write results.json, cmc.png and report.html.")]
Json = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
Seed = Annotated[int, Option(metavar="N", help="The seed of random splits.")]
Layout = Annotated[str | None, Option(metavar="NAME", help="The layout of an ambiguous directory.")]
SkipUnreadable = Annotated[bool, Option("--skip-unreadable", help="Skip corrupt images.")]
Jobs = Annotated[int | None, Option(metavar="N", help="Cores to use.  [default: all]")]
Cache = Annotated[Path | None, Option(metavar="DIR", help="Cache directory.  [default: the user's]")]
NoCache = Annotated[bool, Option("--no-cache", help="Delete descriptors after the run.")]
Device = Annotated[str, Option(metavar="NAME", help="For pretrained backbones: auto, cpu, cuda or mps.")]
Backend = Annotated[Literal["local", "dask"], Option(help="Where extraction and folds run.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="The scheduler, for --backend dask.")]


def create_workspace(
    jobs: int | None,
    cache: Path | None,
    no_cache: bool,
    device: str,
    backend: str = "local",
    scheduler: str | None = None,
    *,
    data: Path | None = None,
) -> Workspace:
    """Return the workspace that the options describe."""
    from reidfuse.pipeline.cli.compile_notice import install_compile_notice
    from reidfuse.pipeline.runtime.output_paths import check_output_path
    from reidfuse.pipeline.runtime.workspace import Workspace

    if cache is not None and no_cache:
        raise InputError("Pass --cache DIR or --no-cache, not both.")
    if (backend == "dask") != (scheduler is not None):
        raise InputError("Pass --backend dask and --scheduler ADDRESS together.")
    if cache is not None:
        check_output_path(cache, data, is_directory=True)
    install_compile_notice()
    return Workspace(jobs=jobs, cache=cache or not no_cache, device=device, scheduler=scheduler, verbose=True)
