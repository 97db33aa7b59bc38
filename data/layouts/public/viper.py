"""VIPeR."""

from reidfuse.data.layouts.base import NamedDataset


class VIPeR(NamedDataset):
    """632 people with one image in each of two cameras. Half are used for training; probes are from camera B.

    References
    ----------
    .. [1] D. Gray, S. Brennan and H. Tao, "Evaluating Appearance Models for Recognition,
       Reacquisition, and Tracking", PETS 2007.
    """

    example = "cam_a/000_45.bmp"
    pattern = r"(?P<camera>cam_[ab])/(?P<person>\d{3})_\d+\.bmp"
