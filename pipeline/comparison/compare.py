"""`compare`: a table, paired tests and curves from the results of several evaluations."""

import os
from collections.abc import Iterable

from reidfuse.data import expand_user_path
from reidfuse.data.utils.errors import InputError
from reidfuse.pipeline.comparison.results import Comparison
from reidfuse.pipeline.comparison.runs import read_runs
from reidfuse.pipeline.comparison.text_formats import format_comparison_csv, format_latex, format_markdown
from reidfuse.pipeline.runtime.io import PathLike, write_json, write_text
from reidfuse.pipeline.runtime.output_paths import check_output_path


def compare(result_directories: Iterable[PathLike], out: PathLike | None = None) -> Comparison:
    """Compare evaluation runs, and test each one's rank-1 against the first run on the same dataset.

    Parameters
    ----------
    result_directories : iterable of paths
        Output directories of `evaluate`. A directory's name is the name of its method.
    out : path, optional
        The output directory for ``comparison.md``, ``.csv``, ``.tex`` and ``.json``, ``cmc.svg``,
        ``cmc.pdf`` and ``report.html``.
    """
    is_single_path = isinstance(result_directories, str | os.PathLike)
    if is_single_path or not (directories := list(result_directories)):
        raise InputError(f"`result_directories` must be a list of paths, got {result_directories!r}.")
    runs = read_runs(directories)
    comparison = Comparison.from_runs(runs)
    if out is not None:
        from reidfuse.pipeline.comparison.report import write_report  # Matplotlib is slow to import.

        check_output_path(out, *directories, is_directory=True)
        output_directory = expand_user_path(out)
        write_json(output_directory / "comparison.json", comparison.to_dict())
        write_text(output_directory / "comparison.md", format_markdown(comparison))
        write_text(output_directory / "comparison.csv", format_comparison_csv(comparison))
        write_text(output_directory / "comparison.tex", format_latex(comparison))
        write_report(output_directory, comparison, runs)
    return comparison
