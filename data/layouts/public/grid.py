"""GRID."""

import re

from reidfuse.data.layouts.base import Label, NamedDataset
from reidfuse.data.layouts.names import SPLIT_DIRECTORIES


class GRID(NamedDataset):
    """250 people in probe/ and gallery/, and 775 distractors as person 0000.

    125 people are used for training. The other 125 are the probes, against a gallery of 900 images.

    References
    ----------
    .. [1] C. C. Loy, T. Xiang and S. Gong, "Multi-Camera Activity Correlation Analysis", CVPR 2009.
    """

    example = "probe/0001_1_25004_107_32_106_221.jpeg"
    pattern = r"(?P<split>probe|gallery)/(?P<person>\d{4})_(?P<camera>\d)(?:_\d+){5}\.jpe?g"

    def label(self, match: re.Match[str]) -> Label:
        person, split = match["person"], SPLIT_DIRECTORIES[match["split"]]
        return Label(person, f"c{match['camera']}", split, is_distractor=person == "0000")
