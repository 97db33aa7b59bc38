"""Measure `link_tracks`. docs/linking.md has the commands and their results."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from linking_sites import (
    read_frames,
    read_labelled_records,
    sample_site,
    write_fragmented_sequence,
    write_repeated_video,
)
from measure import measure_command
from scipy.cluster.hierarchy import fcluster, linkage

from reidfuse.data import read_image
from reidfuse.extractors import Network
from reidfuse.metrics.pairwise import normalize_rows
from reidfuse.pipeline import Workspace, link_tracks
from reidfuse.pipeline.linking.measures import measure_links, read_true_persons

PROBABILITY_BINS = (0, 0.7), (0.7, 0.9), (0.9, np.inf)
LINK_COMMAND = sys.executable, "-c", "from reidfuse.pipeline.cli import main; main()", "link"


def link_and_measure(site, ground_truth, arguments, output_directory=None):
    """Link `site`, and print its measures. Return the links and the true person of each."""
    start_time = time.perf_counter()
    option_names = "model", "min_probability", "preset", "network", "network_input"
    options = {name: value for name in option_names if (value := getattr(arguments, name)) is not None}
    links = link_tracks(site, output_directory, workspace=Workspace(jobs=arguments.jobs), **options)
    true_persons = np.array([ground_truth[key] for key in links.identities])
    measures = measure_links([row.identity for row in links], true_persons)
    print(f"{links.format_summary()} {format_measures(measures)}. {time.perf_counter() - start_time:.0f} s.")
    return links, true_persons


def format_measures(measures):
    return f"Precision {measures.precision:.3f}, recall {measures.recall:.3f}, F1 {measures.f1:.3f}"


def print_calibration(links, true_persons):
    """Compare the probabilities of the linked tracks with the fractions of their pairs that are correct."""
    outcomes = [
        (
            links.rows[index].probability,
            (np.sum(true_persons[identity_rows] == true_persons[index]) - 1) / (len(identity_rows) - 1),
        )
        for identity_rows in links.group_by_identity().values()
        if len(identity_rows) > 1
        for index in identity_rows
    ]
    for lower_bound, upper_bound in PROBABILITY_BINS:
        if bin_outcomes := [outcome for outcome in outcomes if lower_bound <= outcome[0] < upper_bound]:
            probability, accuracy = np.mean(bin_outcomes, axis=0)
            print(
                f"  {len(bin_outcomes)} linked tracks of probability {probability:.2f}: "
                f"{accuracy:.2f} correct"
            )


def measure_average_linkage(tracks, true_persons, network):
    """Cluster each track's mean `network` descriptor by average linkage, and return the best measures."""
    descriptors = (network.transform([read_image(record) for record in track.records]) for track in tracks)
    vectors = [
        normalize_rows(track_descriptors.reshape(len(track_descriptors), -1)).mean(axis=0)
        for track_descriptors in descriptors
    ]
    linkage_matrix = linkage(vectors, "average", "cosine")
    thresholds = np.quantile(linkage_matrix[:, 2], np.linspace(0, 1, 201))
    return max(
        (
            measure_links(fcluster(linkage_matrix, threshold, "distance"), true_persons)
            for threshold in thresholds
        ),
        key=lambda measures: measures.f1,
    )


def run_site(arguments):
    """Link a site whose true persons are in a CSV file with the columns camera, track and person."""
    ground_truth = read_true_persons(arguments.truth)
    print_calibration(*link_and_measure(arguments.data, ground_truth, arguments, arguments.out))


def run_dataset(arguments):
    """Link a labelled dataset, with each person in each camera as a track."""
    records = read_labelled_records(arguments.data, arguments.test_people)
    sampling_options = {
        name: getattr(arguments, name) for name in ("cameras", "one_camera_fraction", "cut_fraction")
    }
    for seed in range(arguments.sites):
        site, ground_truth = sample_site(records, arguments.people, seed=seed, **sampling_options)
        links, true_persons = link_and_measure(site, ground_truth, arguments, arguments.out)
        print_calibration(links, true_persons)
        if arguments.baseline:
            measures = measure_average_linkage(links.tracks, true_persons, Network(*arguments.baseline))
            print(f"  The baseline at its best threshold: {format_measures(measures)}.")


def run_mot17(arguments):
    """Rejoin the halves of MOT17's tracks, in each sequence and in all of them as one site."""
    import motmetrics

    video_directory, ground_truth, identities, true_persons = arguments.videos, {}, [], []
    with tempfile.TemporaryDirectory() as output_directory:
        for sequence in sorted(arguments.data.glob("MOT17-*")):
            ground_truth |= write_fragmented_sequence(sequence, video_directory)
            print(sequence.name, end=": ")
            links, link_persons = link_and_measure(
                video_directory / f"{sequence.name}.mp4", ground_truth, arguments
            )
            identities += [f"{sequence.name}/{row.identity}" for row in links]
            true_persons += link_persons.tolist()
        print(
            f"Their sum: {format_measures(measure_links(identities, true_persons))}.\nAs one site", end=": "
        )
        print_calibration(*link_and_measure(video_directory, ground_truth, arguments, output_directory))
        for file_name in sorted({f"{camera}.txt" for camera, _ in ground_truth}):
            input_boxes, output_boxes = (
                motmetrics.io.loadtxt(Path(mot_directory, file_name))
                for mot_directory in (video_directory, output_directory)
            )
            assert output_boxes.index.is_unique, file_name
            assert input_boxes.droplevel("Id").equals(output_boxes.droplevel("Id")), file_name
    print("motmetrics loads the written files. They have the rows of the input.")


def run_scaling(arguments):
    """Compare the time and memory of `reidfuse link` with decoding alone, at 1 and 10 times the length."""
    for repeat_count, use_new_ids in (1, False), (10, False), (10, True):
        video_path = arguments.videos / f"{arguments.data.stem}x{repeat_count}.mp4"
        write_repeated_video(arguments.data, video_path, repeat_count, use_new_ids)
        start_time = time.perf_counter()
        frame_count = sum(1 for _ in read_frames(video_path))
        decoding_seconds = time.perf_counter() - start_time
        with tempfile.TemporaryDirectory() as output_directory:
            link_run = measure_command([*LINK_COMMAND, video_path, "--out", output_directory, "--no-cache"])
        assert link_run.returncode == 0
        print(
            f"{frame_count} frames: decoding {decoding_seconds:.1f} s, "
            f"link {link_run.seconds:.1f} s and {link_run.memory}."
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    subparsers = parser.add_subparsers(required=True)

    def add_command(function):
        command_name = function.__name__.removeprefix("run_")
        command_parser = subparsers.add_parser(
            command_name, help=function.__doc__, description=function.__doc__
        )
        command_parser.set_defaults(function=function)
        command_parser.add_argument("data", type=Path)
        return command_parser

    site_parser, dataset_parser, mot17_parser, scaling_parser = map(
        add_command, (run_site, run_dataset, run_mot17, run_scaling)
    )
    site_parser.add_argument("truth")
    dataset_parser.add_argument(
        "--test-people", action="store_true", help="use the gallery, not the training set"
    )
    dataset_parser.add_argument("--people", type=int, help="the number of persons to sample")
    dataset_parser.add_argument("--cameras", nargs="+")
    dataset_parser.add_argument("--one-camera-fraction", type=float, default=0)
    dataset_parser.add_argument("--cut-fraction", type=float, default=0)
    dataset_parser.add_argument("--sites", type=int, default=1, help="the number of samples")
    dataset_parser.add_argument(
        "--baseline", nargs=2, metavar=("NETWORK", "INPUT"), help="for average linkage"
    )
    for command_parser in site_parser, dataset_parser:
        command_parser.add_argument("--out")
    for command_parser in mot17_parser, scaling_parser:
        command_parser.add_argument(
            "--videos", type=Path, required=True, help="a directory for the encoded videos"
        )
    for command_parser in site_parser, dataset_parser, mot17_parser:
        command_parser.add_argument("--jobs", type=int)
        command_parser.add_argument("--min-probability", type=float)
        for option in "--model", "--preset", "--network", "--network-input":
            command_parser.add_argument(option)
    arguments = parser.parse_args()
    arguments.function(arguments)


if __name__ == "__main__":
    main()
