"""MSMT17."""

import re
from collections.abc import Sequence
from pathlib import Path

from reidfuse.data.layouts.base import Label, NamedDataset
from reidfuse.data.records import GALLERY, QUERY, TRAIN
from reidfuse.data.utils.text import read_text


class MSMT17(NamedDataset):
    """4,101 people in 15 cameras, with a fixed split. list_query.txt lists the probes among the test images.

    Both splits number their people from 0000, so a person is labelled like train_0000.

    References
    ----------
    .. [1] L. Wei, S. Zhang, W. Gao and Q. Tian, "Person Transfer GAN to Bridge Domain Gap for
       Person Re-Identification", CVPR 2018.
    """

    example = "train/0000/0000_000_01_0303morning_0015_0.jpg"
    pattern = (
        r"(?:mask_)?(?P<split>train|test)(?:_v2)?/(?P<person>\d{4})/"
        r"(?P=person)_\d{3,}_(?P<camera>\d\d)_[^/]+\.jpg"
    )

    def label(self, match: re.Match[str]) -> Label:
        split = TRAIN if match["split"] == "train" else GALLERY
        return Label(f"{match['split']}_{match['person']}", f"c{int(match['camera'])}", split)

    def parse_labels(self, paths: Sequence[str]) -> list[Label | None]:
        labels = super().parse_labels(paths)
        root_directories = {
            path.rsplit("/", 3)[0] for path, label in zip(paths, labels, strict=True) if label
        }
        query_names = set()
        for root_directory in root_directories:
            if (list_path := Path(root_directory, "list_query.txt")).is_file():
                query_names.update(re.findall(r"[^/\\\s]+\.jpg", read_text(list_path).lower()))
        return [
            label._replace(split=QUERY)
            if label and label.split == GALLERY and path.rpartition("/")[2].lower() in query_names
            else label
            for path, label in zip(paths, labels, strict=True)
        ]
