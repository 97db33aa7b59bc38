"""Score-level fusion of distance matrices, and calibration of the fused distance."""

from reidfuse.data.utils import numba_cache  # noqa: F401
from reidfuse.fusion.calibration import Calibration
from reidfuse.fusion.normalizers import NORMALIZERS, Normalizer
from reidfuse.fusion.score_fusion import ScoreFusion, fit_normalizers, normalize
from reidfuse.fusion.search_calibration import GalleryCalibration, SearchCalibration
from reidfuse.fusion.trial import Trial
from reidfuse.fusion.weightings import WEIGHTINGS, Weighting

__all__ = [
    "NORMALIZERS",
    "WEIGHTINGS",
    "Calibration",
    "GalleryCalibration",
    "Normalizer",
    "ScoreFusion",
    "SearchCalibration",
    "Trial",
    "Weighting",
    "fit_normalizers",
    "normalize",
]
