"""i-LIDS."""

import re
from collections.abc import Sequence

from reidfuse.data.layouts.base import NamedDataset

_CAVIAR_PERSON_COUNT, _CAVIAR_IMAGES_PER_CAMERA = 72, 10


class ILIDS(NamedDataset):
    """119 people with two to eight images each, and no camera in the names. Half are used for training.

    References
    ----------
    .. [1] W.-S. Zheng, S. Gong and T. Xiang, "Associating Groups of People", BMVC 2009.
    """

    example = "Persons/0001001.jpg"
    pattern = r"(?!0000)(?P<person>\d{4})(?P<image>0\d\d)\.jpg"

    def matches_paths(self, paths: Sequence[str]) -> bool:
        if not super().matches_paths(paths):
            return False
        # CAVIAR4REID has the same file names, with fewer people and more images of each.
        if re.search(r"/(?:persons|i[_ -]?lids[^/]*)/[^/]+$", paths[0].lower()):
            return True
        file_names = [path.rpartition("/")[2] for path in paths]
        max_person_number = max(int(file_name[:4]) for file_name in file_names)
        max_image_number = max(int(file_name[4:7]) for file_name in file_names)
        return max_person_number > _CAVIAR_PERSON_COUNT and max_image_number <= _CAVIAR_IMAGES_PER_CAMERA
