"""MARS."""

import re

from reidfuse.data.layouts.base import Label, NamedDataset
from reidfuse.data.layouts.names import SPLIT_DIRECTORIES


class MARS(NamedDataset):
    """Tracks of 1,261 people in six cameras, with a fixed split. Person 00-1 is junk and 0000 a distractor.

    References
    ----------
    .. [1] L. Zheng, Z. Bie, Y. Sun, J. Wang, C. Su, S. Wang and Q. Tian, "MARS: A Video Benchmark
       for Large-Scale Person Re-identification", ECCV 2016.
    """

    example = "bbox_train/0001/0001C1T0001F001.jpg"
    # Each split is a separate archive, which may unpack into a directory of the same name.
    pattern = (
        r"(?:(?:bbox_)?(?P<split>train|test|query|gallery)/){0,2}(?:[\d-]{4}/)?"
        r"(?P<person>\d{4}|00-1)(?P<camera>c\d+)t(?P<track>\d+)f\d+\.(?:jpe?g|png)"
    )

    def label(self, match: re.Match[str]) -> Label:
        person, camera, split = match["person"], match["camera"], SPLIT_DIRECTORIES.get(match["split"])
        track = f"{person}T{match['track']}"  # Track numbers restart for each person.
        if person == "00-1":
            return Label(None, camera, split, is_junk=True, track=track)
        return Label(person, camera, split, is_distractor=person == "0000", track=track)
