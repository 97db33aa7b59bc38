"""Weightings, which fit each feature's weight in the fused distance."""

from reidfuse.fusion.weightings.base import Weighting
from reidfuse.fusion.weightings.dprime import DPrimeWeighting
from reidfuse.fusion.weightings.eer import EERWeighting
from reidfuse.fusion.weightings.equal import EqualWeighting
from reidfuse.fusion.weightings.listwise import ListwiseWeighting
from reidfuse.fusion.weightings.nauc import NAUCWeighting
from reidfuse.fusion.weightings.ncw import NCWWeighting
from reidfuse.fusion.weightings.proper import PROPER
from reidfuse.fusion.weightings.rank1 import Rank1Weighting
from reidfuse.fusion.weightings.rank10 import Rank10Weighting

WEIGHTINGS: dict[str, type[Weighting]] = {
    "equal": EqualWeighting,
    "eer": EERWeighting,
    "rank1": Rank1Weighting,
    "rank10": Rank10Weighting,
    "nauc": NAUCWeighting,
    "dprime": DPrimeWeighting,
    "ncw": NCWWeighting,
    "proper": PROPER,
    "listwise": ListwiseWeighting,
}

__all__ = [
    "PROPER",
    "WEIGHTINGS",
    "DPrimeWeighting",
    "EERWeighting",
    "EqualWeighting",
    "ListwiseWeighting",
    "NAUCWeighting",
    "NCWWeighting",
    "Rank1Weighting",
    "Rank10Weighting",
    "Weighting",
]
