"""Read a splits file: the training and test persons of each fold."""

import json
from collections.abc import Iterable
from os import PathLike

from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.formatting import format_labels
from reidfuse.data.utils.text import normalize_label, read_text_with_notes

_FORMAT_HINT = 'Write a JSON list like [{"train": ["001", "002"], "test": ["003", "004"]}].'


def read_splits(
    path: str | PathLike[str], persons: Iterable[str], notes: list[str]
) -> list[tuple[list[str], list[str]]]:
    """Return the training and the test people of each split, and add any note to `notes`."""
    try:
        json_text, encoding_notes = read_text_with_notes(path)
        notes += encoding_notes
        # JSON numbers are person labels, so parse them as strings.
        splits = json.loads(json_text, parse_int=str, parse_float=str)
    except FileNotFoundError:
        raise FileNotFoundError(f"The splits file {path} does not exist. Check the path.") from None
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). {_FORMAT_HINT}") from None
    if not isinstance(splits, list) or not splits:
        raise InputError(f"{path} contains no list of splits. {_FORMAT_HINT}")

    labels = dict.fromkeys(persons)
    persons_by_label = {normalize_label(label): label for label in labels}
    persons_by_label |= {label: label for label in labels}
    person_splits = []
    for split_number, split in enumerate(splits, start=1):
        error_location = f"{path}, split {split_number}"
        train_persons, test_persons = (
            _read_persons(split, split_key, persons_by_label, error_location)
            for split_key in ("train", "test")
        )
        if common_persons := sorted(set(train_persons).intersection(test_persons)):
            raise InputError(
                f"{error_location} has {format_labels(common_persons)} in both train and test. Choose one."
            )
        person_splits.append((train_persons, test_persons))
    return person_splits


def _read_persons(
    split: object, split_key: str, persons_by_label: dict[str, str], error_location: str
) -> list[str]:
    labels = split.get(split_key) if isinstance(split, dict) else None
    if not (isinstance(labels, list) and labels and all(isinstance(label, str) for label in labels)):
        raise InputError(f"{error_location} has no list of persons under {split_key!r}. {_FORMAT_HINT}")
    labels = [label if label in persons_by_label else normalize_label(label) for label in labels]
    if unknown_labels := [label for label in labels if label not in persons_by_label]:
        raise InputError(
            f"{error_location} has an unknown person under {split_key!r}: {format_labels(unknown_labels)}. "
            f"The dataset has {format_labels(persons_by_label.values())}. "
            "Write each as a string, with its leading zeros."
        )
    return [persons_by_label[label] for label in labels]
