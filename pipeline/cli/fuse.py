"""``reidfuse fuse``: distance matrices from any model to one."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from reidfuse.pipeline.cli import options


def fuse(
    train: Annotated[Path, Argument(metavar="TRAIN.npz", help="Matrices with person labels.")],
    test: Annotated[Path, Argument(metavar="TEST.npz", help="Matrices under the same keys.")],
    out: Annotated[Path, Option(metavar="FILE.npz", help="The output: distances and weights.")],
    normalizer: options.Normalizer = "zscore",
    weighting: options.Weighting = "listwise",
) -> None:
    """Fuse distance matrices from your own models."""
    from reidfuse.pipeline.cli.score_files import fuse_files
    from reidfuse.pipeline.cli.terminal import print_table
    from reidfuse.pipeline.runtime.output_paths import check_output_path

    check_output_path(out, train, test)
    weights = fuse_files(train, test, out, str(normalizer), str(weighting))
    print_table(["Matrix", "Weight"], [[name, f"{weight:.3f}"] for name, weight in weights.items()])
