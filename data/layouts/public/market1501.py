"""Market-1501."""

import re
from collections.abc import Sequence

from reidfuse.data.layouts.base import Label, NamedDataset
from reidfuse.data.layouts.names import SPLIT_DIRECTORIES
from reidfuse.data.records import GALLERY

_EXTRA_DISTRACTOR_PATTERN = re.compile(r"/images/(?:-1|0000)_(?P<camera>c\d)s\d_[^/]+$")


class Market1501(NamedDataset):
    """1,501 people in six cameras, with a fixed split. Person -1 is junk and 0000 a distractor.

    The 500k distractors are added to the gallery if images/ is a sibling of the split directories.

    References
    ----------
    .. [1] L. Zheng, L. Shen, L. Tian, S. Wang, J. Wang and Q. Tian, "Scalable Person
       Re-identification: A Benchmark", ICCV 2015.
    """

    example = "bounding_box_train/0002_c1s1_000451_03.jpg"
    pattern = (
        rf"(?P<split>{'|'.join(SPLIT_DIRECTORIES)})/(?P<person>-1|\d{{4}})_(?P<camera>c\d)s\d_\d+_\d+\.jpg"
    )
    # A common training script writes a copy of the dataset to pytorch/.
    ignored_path_pattern = r"/gt_bbox/[^/]+$|/pytorch/[^/]+/[^/]+/[^/]+$|/images/[^/]+$"

    def label(self, match: re.Match[str]) -> Label:
        person, camera, split = match["person"], match["camera"], SPLIT_DIRECTORIES[match["split"]]
        if person == "-1":
            return Label(None, camera, split, is_junk=True)
        return Label(person, camera, split, is_distractor=person == "0000")

    def parse_labels(self, paths: Sequence[str]) -> list[Label | None]:
        labels = super().parse_labels(paths)
        for index, path in enumerate(paths):
            if match := _EXTRA_DISTRACTOR_PATTERN.search(path.lower()):
                labels[index] = Label("0000", match["camera"], GALLERY, is_distractor=True)
        return labels
