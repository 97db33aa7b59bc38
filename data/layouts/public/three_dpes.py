"""3DPeS."""

from reidfuse.data.layouts.base import NamedDataset


class ThreeDPeS(NamedDataset):
    """192 people, with no camera labels. Half are used for training; the gallery has one image per person.

    References
    ----------
    .. [1] D. Baltieri, R. Vezzani and R. Cucchiara, "3DPeS: 3D People Dataset for Surveillance
       and Forensics", Joint ACM Workshop on Human Gesture and Behavior Understanding, 2011.
    """

    example = "100_2_FRAME_26_RGB.bmp"
    pattern = r"(?P<person>\d+)_\d+_frame_\d+_rgb\.bmp"
    ignored_path_pattern = r"/\d+_\d+_frame_\d+_(?!rgb)[^/]+$"
