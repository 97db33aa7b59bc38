"""Extractors, which compute a descriptor from the crop of a person."""

from reidfuse.data.utils import numba_cache  # noqa: F401
from reidfuse.extractors.base import Extractor
from reidfuse.extractors.crop import Crop
from reidfuse.extractors.deep.backbones import DINOv2, SigLIP2
from reidfuse.extractors.deep.network import Network
from reidfuse.extractors.dense.gog import GOG
from reidfuse.extractors.dense.lomo import LOMO
from reidfuse.extractors.dense.random_filters import RandomFilters
from reidfuse.extractors.dense.soft_colors import SoftColors
from reidfuse.extractors.histogram.bvt import BVT
from reidfuse.extractors.histogram.elf import ELF
from reidfuse.extractors.histogram.equalized import Equalized
from reidfuse.extractors.histogram.lab import LabHistogram
from reidfuse.extractors.histogram.lbp import LBP
from reidfuse.extractors.histogram.mr8 import MR8
from reidfuse.extractors.histogram.stripe_elf import StripeELF
from reidfuse.extractors.histogram.stripe_feature import StripeFeature
from reidfuse.extractors.histogram.whsv import WeightedHSV
from reidfuse.extractors.histogram.whsv_sdalf import SDALFWeightedHSV
from reidfuse.extractors.local.mscr import MSCR
from reidfuse.extractors.local.pchr import PCHR
from reidfuse.extractors.local.sdc import SDC

EXTRACTORS: dict[str, type[Extractor]] = {
    "lab": LabHistogram,
    "bvt": BVT,
    "whsv": WeightedHSV,
    "whsv-sdalf": SDALFWeightedHSV,
    "lbp": LBP,
    "mr8": MR8,
    "elf": ELF,
    "self": StripeELF,
    "stripes": StripeFeature,
    "equalized": Equalized,
    "mscr": MSCR,
    "pchr": PCHR,
    "sdc": SDC,
    "lomo": LOMO,
    "gog": GOG,
    "dinov2": DINOv2,
    "siglip2": SigLIP2,
    "network": Network,
    "soft-colors": SoftColors,
    "random-filters": RandomFilters,
}

__all__ = [
    "BVT",
    "ELF",
    "EXTRACTORS",
    "GOG",
    "LBP",
    "LOMO",
    "MR8",
    "MSCR",
    "PCHR",
    "SDC",
    "Crop",
    "DINOv2",
    "Equalized",
    "Extractor",
    "LabHistogram",
    "Network",
    "RandomFilters",
    "SDALFWeightedHSV",
    "SigLIP2",
    "SoftColors",
    "StripeELF",
    "StripeFeature",
    "WeightedHSV",
]
