"""CAVIAR4REID."""

import re

from reidfuse.data.layouts.base import Label, NamedDataset


class CAVIAR4REID(NamedDataset):
    """72 people with ten images per camera; 22 are in only one of the two. Half are used for training.

    References
    ----------
    .. [1] D. S. Cheng, M. Cristani, M. Stoppa, L. Bazzani and V. Murino, "Custom Pictorial
       Structures for Re-identification", BMVC 2011.
    """

    example = "0001001.jpg"
    pattern = r"(?!0000)(?P<person>\d{4})0(?P<image>0[1-9]|1\d|20)\.jpg"

    def label(self, match: re.Match[str]) -> Label:
        return Label(match["person"], "cam_a" if int(match["image"]) <= 10 else "cam_b")
