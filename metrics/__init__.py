"""Distances between descriptors, and accuracy measures of distance matrices."""

from reidfuse.data.utils import numba_cache  # noqa: F401
from reidfuse.metrics.base import Factors, Metric
from reidfuse.metrics.descriptors import Descriptors
from reidfuse.metrics.distances.mscr import MSCRDistance
from reidfuse.metrics.distances.pchr import PCHRDistance
from reidfuse.metrics.distances.sdc import SDCDistance
from reidfuse.metrics.distances.vector import L1, Bhattacharyya, Cosine, Euclidean
from reidfuse.metrics.distances.whitened_cosine import WhitenedCosine
from reidfuse.metrics.evaluation.masks import match_masks
from reidfuse.metrics.evaluation.ranking import Ranking, rank_matches
from reidfuse.metrics.evaluation.scores import cmc, expected_rank, mean_average_precision, nauc, ndcg
from reidfuse.metrics.evaluation.verification import equal_error_rate
from reidfuse.metrics.learners.base import ProjectionLearner
from reidfuse.metrics.learners.camera_lda import CameraLDA
from reidfuse.metrics.learners.cvdca import CVDCA
from reidfuse.metrics.learners.itml import ITML
from reidfuse.metrics.learners.kissme import KISSME
from reidfuse.metrics.learners.klfda import KLFDA
from reidfuse.metrics.learners.lfda import LFDA
from reidfuse.metrics.learners.lmnn import LMNN
from reidfuse.metrics.learners.nfst import NFST
from reidfuse.metrics.learners.prdc import PRDC
from reidfuse.metrics.learners.rdml import RDML
from reidfuse.metrics.learners.rmllc import RMLLC
from reidfuse.metrics.learners.xqda import XQDA
from reidfuse.metrics.rerank import KReciprocal
from reidfuse.metrics.scatter import pair_covariances
from reidfuse.metrics.subspace.count_sketch import CountSketch
from reidfuse.metrics.subspace.randomized_pca import RandomizedPCA
from reidfuse.metrics.subspace.span import Span

LEARNERS: dict[str, type[Metric]] = {
    "kissme": KISSME,
    "xqda": XQDA,
    "lfda": LFDA,
    "klfda": KLFDA,
    "nfst": NFST,
    "itml": ITML,
    "lmnn": LMNN,
    "prdc": PRDC,
    "cvdca": CVDCA,
    "rmllc": RMLLC,
    "rdml": RDML,
    "camera-lda": CameraLDA,
    "whitened-cosine": WhitenedCosine,
}

NATIVE_DISTANCES: dict[str, type[Metric]] = {
    "bhattacharyya": Bhattacharyya,
    "cosine": Cosine,
    "euclidean": Euclidean,
    "l1": L1,
    "mscr": MSCRDistance,
    "pchr": PCHRDistance,
    "sdc": SDCDistance,
}

__all__ = [
    "CVDCA",
    "ITML",
    "KISSME",
    "KLFDA",
    "L1",
    "LEARNERS",
    "LFDA",
    "LMNN",
    "NATIVE_DISTANCES",
    "NFST",
    "PRDC",
    "RDML",
    "RMLLC",
    "XQDA",
    "Bhattacharyya",
    "CameraLDA",
    "Cosine",
    "CountSketch",
    "Descriptors",
    "Euclidean",
    "Factors",
    "KReciprocal",
    "MSCRDistance",
    "Metric",
    "PCHRDistance",
    "ProjectionLearner",
    "RandomizedPCA",
    "Ranking",
    "SDCDistance",
    "Span",
    "WhitenedCosine",
    "cmc",
    "equal_error_rate",
    "expected_rank",
    "match_masks",
    "mean_average_precision",
    "nauc",
    "ndcg",
    "pair_covariances",
    "rank_matches",
]
