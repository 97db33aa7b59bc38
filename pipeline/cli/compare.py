"""``reidfuse compare``: evaluation runs to a table, paired tests and overlaid curves."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def compare(
    result_directories: Annotated[
        list[Path], Argument(metavar="RESULT_DIR...", help="From `reidfuse evaluate --out`, baseline first.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="For the tables, the curves and report.html.")],
) -> None:
    """Compare evaluation runs: tables, paired tests and CMC curves."""
    from reidfuse.pipeline.cli.terminal import escape_control_characters, print_table
    from reidfuse.pipeline.comparison import compare as compare_module

    comparison = compare_module.compare(result_directories, out)
    print_table(*comparison.format_table())
    print("", *map(escape_control_characters, comparison.format_notes()), sep="\n")
