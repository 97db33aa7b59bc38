"""Decode text files and normalize labels."""

from collections.abc import Collection, Iterable
from os import PathLike
from unicodedata import normalize

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reidfuse.data.utils.paths import expand_user_path

_ENCODING_NAMES = {"utf-8": "UTF-8", "cp1252": "Windows-1252", "latin-1": "Latin-1"}


def read_text(path: str | PathLike[str]) -> str:
    """Return the text of a file saved as UTF-8, as UTF-16 with a byte-order mark, or as Windows-1252."""
    return read_text_with_notes(path)[0]


def read_text_with_notes(path: str | PathLike[str]) -> tuple[str, list[str]]:
    """Return the result of `read_text`, and a note if the file is not Unicode, so its encoding is assumed."""
    # Imported here because most runs read no text. Unlike the statistical detectors, this call
    # tries the encodings in a fixed order, so valid UTF-8 is never misdetected.
    from bs4.dammit import UnicodeDammit

    content = expand_user_path(path).read_bytes()
    if not content:
        return "", []
    decoding_result = UnicodeDammit(content, user_encodings=list(_ENCODING_NAMES))
    text, encoding = decoding_result.unicode_markup or "", decoding_result.original_encoding or "utf-8"
    if encoding.startswith("utf"):
        return text, []
    return text, [
        f"{path} is not valid UTF-8, so it was read as {_ENCODING_NAMES.get(encoding, encoding)}. "
        'If its names look wrong, save it as UTF-8 ("CSV UTF-8" in a spreadsheet).'
    ]


def normalize_label(label: str) -> str:
    """Return `label` in Unicode NFC form, stripped, with no-break spaces replaced by spaces."""
    return normalize("NFC", label).replace("\xa0", " ").strip()


def unify_case(labels: Iterable[str]) -> dict[str, str]:
    """Map each label to itself, or to lower case if another label differs from it only in case.

    Examples
    --------
    >>> unify_case(["Door", "door", "Hall"])
    {'Door': 'door', 'door': 'door', 'Hall': 'Hall'}
    """
    variants_by_folded_label: dict[str, list[str]] = {}
    for label in dict.fromkeys(labels):
        variants_by_folded_label.setdefault(label.casefold(), []).append(label)
    return {
        label: max(variants).lower() if len(variants) > 1 else label
        for variants in variants_by_folded_label.values()
        for label in variants
    }


def match_case(labels: ArrayLike, known_labels: Collection[str]) -> NDArray[np.str_]:
    """Replace each of `labels` that differs only in case from one of `known_labels` by that one.

    Examples
    --------
    >>> match_case(["door", "HALL", "Hall", "Yard"], ["Door", "hall", "Hall"]).tolist()
    ['Door', 'hall', 'Hall', 'Yard']
    """
    labels_by_casefold = {label.casefold(): label for label in sorted(known_labels)}
    unique_labels, inverse_indices = np.unique(np.asarray(labels).astype(str), return_inverse=True)
    matched_labels = [
        label if label in known_labels else labels_by_casefold.get(label.casefold(), label)
        for label in unique_labels.tolist()
    ]
    return np.asarray(np.array(matched_labels, np.str_)[inverse_indices])
