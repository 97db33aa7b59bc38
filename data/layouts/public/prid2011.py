"""PRID 2011."""

import re
from collections import Counter
from collections.abc import Sequence

from reidfuse.data.layouts.base import Label, NamedDataset

SHARED_PERSON_COUNT = 200


class PRID2011(NamedDataset):
    """Single shots of 385 people in camera A and 749 in B, of whom the first 200 are in both.

    100 of those are for training. The other 100 are probes from camera A, against the remaining 649 of B.

    References
    ----------
    .. [1] M. Hirzer, C. Beleznai, P. M. Roth and H. Bischof, "Person Re-identification by
       Descriptive and Discriminative Classification", SCIA 2011.
    """

    example = "single_shot/cam_a/person_0001.png"
    pattern = r"(?P<camera>cam_[ab])/person_(?P<person>\d{4})\.png"
    ignored_path_pattern = r"/multi_shot/cam_[ab]/"
    probe_camera = "cam_a"

    def label(self, match: re.Match[str]) -> Label:
        person, camera = match["person"], match["camera"]
        if int(person) <= SHARED_PERSON_COUNT:
            return Label(person, camera)
        # Above `SHARED_PERSON_COUNT`, one number denotes different people in the two cameras.
        return Label(person if camera == "cam_b" else f"{person}_a", camera, is_distractor=True)


class PRID2011MultiShot(PRID2011):
    """The tracks of PRID 2011, one directory each, with the ids and the protocol of its single shots."""

    example = "multi_shot/cam_a/person_0001/0001.png"
    pattern = r"(?P<camera>cam_[ab])/person_(?P<person>\d{4})/\d+\.(?:png|jpg)"
    ignored_path_pattern = r"/single_shot/cam_[ab]/"

    def label(self, match: re.Match[str]) -> Label:
        return super().label(match)._replace(track=match["person"])

    def matches_paths(self, paths: Sequence[str]) -> bool:
        if not super().matches_paths(paths):
            return False
        # Other datasets also match `pattern`, so require the dataset's name or its track counts.
        track_counts_by_camera = Counter(
            directory.split("/")[-2] for directory in {path.rpartition("/")[0] for path in paths}
        )
        dataset_name_match = re.search(r"prid|multi.?shot", paths[0].lower().split("/")[-4])
        return dataset_name_match is not None or sorted(track_counts_by_camera.values()) == [385, 749]
