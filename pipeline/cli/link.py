"""``reidfuse link``: one identity for the tracks of each person."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from reidfuse.pipeline.cli import options

if TYPE_CHECKING:
    from reidfuse.pipeline.runtime.workspace import Workspace

DATA_HELP = "Videos or frames with MOT files, CAMERA/TRACK directories of crops, or a CSV manifest."


def link(
    data: Annotated[Path, Argument(metavar="DATA", help=DATA_HELP)],
    out: Annotated[Path, Option(metavar="DIR", help="Write links.csv, MOT files, a report and the model.")],
    model: Annotated[Path | None, Option(metavar="FILE", help="Use this model, and fit none.")] = None,
    min_probability: Annotated[float, Option(metavar="P", help="The lowest probability of a link.")] = 0.6,
    preset: Annotated[str | None, Option(metavar="NAME|FILE", help="As for fit.  [default: classic]")] = None,
    network: options.Network = None,
    network_input: options.NetworkInput = None,
    seed: options.Seed = 0,
    layout: options.Layout = None,
    skip_unreadable: options.SkipUnreadable = False,
    jobs: options.Jobs = None,
    cache: options.Cache = None,
    no_cache: options.NoCache = False,
    device: options.Device = "auto",
) -> None:
    """Give the tracks of each person one identity across cameras; needs no labels."""
    from reidfuse.pipeline.linking.link import link_tracks

    workspace = options.create_workspace(jobs, cache, no_cache, device, data=data)
    links = link_tracks(
        data,
        out,
        model=model,
        min_probability=min_probability,
        preset=preset,
        network=network,
        network_input=network_input,
        seed=seed,
        layout=layout,
        skip_unreadable=skip_unreadable,
        workspace=workspace,
    )
    print(links.format_summary())


def run_link_demo(directory: Path, out: Path | None, preset: str, seed: int, workspace: Workspace) -> None:
    """Write synthetic videos to `directory`, link their tracks, and score the links against ground truth."""
    from reidfuse.data import write_demo_site
    from reidfuse.pipeline.linking.link import link_tracks
    from reidfuse.pipeline.linking.measures import measure_links, read_true_persons

    site_directory = write_demo_site(directory, n_people=20)
    links = link_tracks(site_directory, out, preset=preset, seed=seed, workspace=workspace)
    true_persons = read_true_persons(site_directory / "truth.csv")
    measures = measure_links([row.identity for row in links], [true_persons[key] for key in links.identities])
    print(links.format_summary())
    print(f"Pairwise precision {measures.precision:.2f}, recall {measures.recall:.2f}, F1 {measures.f1:.2f}.")
