"""Normalizers, which map the distances of different features to a common scale."""

from reidfuse.fusion.normalizers.base import Normalizer
from reidfuse.fusion.normalizers.decimal_scaling import DecimalScaling
from reidfuse.fusion.normalizers.double_sigmoid import DoubleSigmoid
from reidfuse.fusion.normalizers.far import FalseAcceptRate
from reidfuse.fusion.normalizers.likelihood_ratio import LikelihoodRatio
from reidfuse.fusion.normalizers.logistic import Logistic
from reidfuse.fusion.normalizers.minmax import MinMax
from reidfuse.fusion.normalizers.tanh import Tanh
from reidfuse.fusion.normalizers.zscore import ZScore

NORMALIZERS: dict[str, type[Normalizer]] = {
    "likelihood-ratio": LikelihoodRatio,
    "logistic": Logistic,
    "far": FalseAcceptRate,
    "minmax": MinMax,
    "zscore": ZScore,
    "decimal": DecimalScaling,
    "double-sigmoid": DoubleSigmoid,
    "tanh": Tanh,
}

__all__ = [
    "NORMALIZERS",
    "DecimalScaling",
    "DoubleSigmoid",
    "FalseAcceptRate",
    "LikelihoodRatio",
    "Logistic",
    "MinMax",
    "Normalizer",
    "Tanh",
    "ZScore",
]
