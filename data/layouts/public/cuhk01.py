"""CUHK01."""

import re

from reidfuse.data.layouts.base import Label, NamedDataset


class CUHK01(NamedDataset):
    """971 people with two images in each of two cameras: 485 for training and 486 for testing.

    References
    ----------
    .. [1] W. Li, R. Zhao and X. Wang, "Human Reidentification with Transferred Metric Learning",
       ACCV 2012.
    """

    example = "campus/0001001.png"
    pattern = r"(?!0000)(?P<person>\d{4})00(?P<image>[1-4])\.png"

    def label(self, match: re.Match[str]) -> Label:
        return Label(match["person"], "cam_a" if int(match["image"]) <= 2 else "cam_b")
