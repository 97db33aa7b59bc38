"""Killed and concurrent processes. REIDFUSE_KILL_COUNT sets the number of kills."""

import multiprocessing
import os
import time
from collections import Counter
from itertools import count

import numpy as np
import pytest

from reidfuse.metrics import Descriptors
from reidfuse.pipeline import Gallery, Matcher, Workspace

BATCH_SIZE = 20
pytestmark = [
    pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]


@pytest.fixture
def matcher(model_path, monkeypatch, tmp_path):
    """Its encodings are random, so that a process spends most of its time in transactions."""

    def generate_random_encodings(model, images, cameras, workspace):
        shapes = {index: (len(images), X.width) for index, X in model.zero_encodings.items()}
        return {index: Descriptors(rng.random(shape, np.float32), cameras) for index, shape in shapes.items()}

    rng = np.random.default_rng(0)
    monkeypatch.setattr("reidfuse.pipeline.gallery.gallery.encode_images", generate_random_encodings)
    monkeypatch.setattr("reidfuse.pipeline.gallery.writing.encode_images", generate_random_encodings)
    monkeypatch.setenv("REIDFUSE_CACHE", str(tmp_path / "empty-cache"))
    return Matcher.load(model_path, Workspace(jobs=1, cache=False))


def add_person(gallery, person):
    images = np.random.default_rng(person).integers(0, 256, (BATCH_SIZE, 8, 4, 3), np.uint8)
    gallery.add(list(images), [person] * BATCH_SIZE)


def count_entries_by_person(path):
    with Gallery.open(path) as gallery:
        gallery.verify()
        return Counter(int(entry.person) for entry in gallery.get_entries())


def start_process(function, *arguments):
    process = multiprocessing.get_context("fork").Process(target=function, args=arguments, daemon=True)
    process.start()
    return process


def test_operations_are_atomic_when_writer_is_killed(matcher, tmp_path):
    def write_until_killed(first_person, pipe):
        with Gallery.open(path, matcher) as gallery:
            for person in count(first_person):
                pipe.send(person)
                add_person(gallery, person)
                pipe.send(-person)
                gallery.remove(person=person)

    path, rng, expected = tmp_path / "a.gallery", np.random.default_rng(0), {0}
    with Gallery.open(path, matcher) as gallery:
        add_person(gallery, 0)
    for trial_index in range(1, 1 + int(os.environ.get("REIDFUSE_KILL_COUNT", "6"))):
        receiver, sender = multiprocessing.Pipe(duplex=False)
        process = start_process(write_until_killed, 10_000 * trial_index, sender)
        assert receiver.poll(60)
        time.sleep(rng.uniform(0, 0.15))
        process.kill()
        process.join()
        while receiver.poll():
            current_person = abs(receiver.recv())

        entry_counts = count_entries_by_person(path)
        assert set(entry_counts) in (expected, expected | {current_person})
        assert set(entry_counts.values()) == {BATCH_SIZE}
        expected = set(entry_counts)


def test_two_writers_and_a_reader_lose_no_entries(matcher, tmp_path):
    def write_persons(persons):
        with Gallery.open(path, matcher) as gallery:  # All three processes race to create the file.
            for person in persons:
                add_person(gallery, person)
            assert gallery.remove(person=persons[0]) == BATCH_SIZE

    path = tmp_path / "a.gallery"
    writers = [start_process(write_persons, persons) for persons in (range(8), range(8, 16))]
    with Gallery.open(path, matcher) as gallery:
        while any(writer.is_alive() for writer in writers):
            (matches,) = gallery.search([np.zeros((8, 4, 3), np.uint8)], top=1000)
            assert set(Counter(match.person for match in matches).values()) <= {BATCH_SIZE}

    assert [writer.exitcode for writer in writers] == [0, 0]
    assert count_entries_by_person(path) == dict.fromkeys(set(range(16)) - {0, 8}, BATCH_SIZE)
