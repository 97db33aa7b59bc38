"""PRID 450S."""

from reidfuse.data.layouts.base import NamedDataset


class PRID450S(NamedDataset):
    """450 people with one image in each of two cameras: 225 for training, 225 for testing. Masks are ignored.

    References
    ----------
    .. [1] P. M. Roth, M. Hirzer, M. Köstinger, C. Beleznai and H. Bischof, "Mahalanobis Distance
       Learning for Person Re-identification", in Person Re-Identification, Springer, 2014.
    """

    example = "cam_a/img_0001.png"
    pattern = r"(?P<camera>cam_[ab])/img_(?P<person>\d{4})\.png"
    ignored_path_pattern = r"/cam_[ab]/(?:man|auto)_[^/]+$"
