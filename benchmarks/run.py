"""Time every component of reidfuse against a peer, and print one Markdown table.

    python benchmarks/run.py [DATA] [--only SECTION] [--osnet FILE] [--splits FILE] [--large]

The ratio is the reference's time divided by ours, so above 1 reidfuse is faster. A peer does the same
job. Without a peer, the reference is a baseline for scale only, and the ratio is in parentheses.

A command is timed as the wall time of a new process. A function is timed as CPU time on one thread: the
minimum of several repetitions, after a warm-up. `jobs` requires the extra `benchmarks`. The
extra `deep` adds `backbones`, and `pip install ranx` adds rows to `fusion`. metric-learn 0.7 does not run on
current scikit-learn, so it needs a separate environment:

    python -m venv peer && peer/bin/pip install metric-learn "scikit-learn<1.8"
"""

import argparse
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from inputs import Inputs
from timing import HEADER, format_number

from reidfuse.pipeline.runtime.threads import limit_threads

SECTIONS = ("jobs", "growth", "runs", "extractors", "backbones", "learners", "fusion", "measures", "search")


def build_parser():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add_argument = parser.add_argument
    add_argument(
        "data", nargs="?", type=Path, help="a dataset directory, such as VIPeR; synthetic by default"
    )
    add_argument("--only", action="append", choices=SECTIONS, help="run this section; may be repeated")
    add_argument(
        "--osnet", type=Path, metavar="FILE", help="OSNet x0.25 as an ONNX file; it adds the section `jobs`"
    )
    add_argument("--splits", type=Path, metavar="FILE", help="the folds of `evaluate`")
    add_argument("--large", action="store_true", help="add `growth`, and other rows at ten times the size")
    add_argument(
        "--people", type=int, default=632, metavar="N", help="the number of persons to generate or use"
    )
    add_argument(
        "--growth-people", type=int, default=632, metavar="N", help="the smaller synthetic size in `growth`"
    )
    add_argument("--model", type=Path, metavar="FILE", help="the model to search with, from `reidfuse fit`")
    add_argument("--gallery", type=Path, metavar="DIR", help="the crops to search")
    add_argument(
        "--torchreid", type=Path, metavar="RANK.py", help="torchreid's metrics/rank.py, which is executed"
    )
    add_argument(
        "--metric-learn", type=Path, metavar="PYTHON", help="an interpreter with metric-learn installed"
    )
    return parser


def select_sections(options):
    is_enabled = {"jobs": options.osnet, "growth": options.large, "backbones": find_spec("torch")}
    return options.only or [section for section in SECTIONS if is_enabled.get(section, True)]


def print_table(inputs):
    print(HEADER)
    slow_jobs = []
    for section in select_sections(inputs.options):
        for row in import_module(f"sections.{section}").generate_rows(inputs):
            print(row.format_markdown(section), flush=True)
            if row.reference.is_peer and row.ratio < 2:
                slow_jobs.append(f"{row.job} ({format_number(row.ratio)}×)")
    print(f"\nUnder twice the peer's speed: {'; '.join(slow_jobs) or 'none'}.")


def main():
    options = build_parser().parse_args()
    if min(options.people, options.growth_people) < 24:
        build_parser().error("Set --people and --growth-people to 24 or more.")
    if "jobs" in select_sections(options) and not options.osnet:
        build_parser().error("The section `jobs` requires --osnet.")
    with TemporaryDirectory(prefix="reidfuse-") as temp_directory, limit_threads():
        try:
            print_table(Inputs(options, Path(temp_directory)))
        except (ValueError, OSError) as error:
            build_parser().error(str(error))


if __name__ == "__main__":
    main()
