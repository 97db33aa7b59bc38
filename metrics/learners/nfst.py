"""The null Foley-Sammon transform."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from reidfuse.data.utils.validation import check_integer
from reidfuse.metrics.descriptors import CameraLabels, IndexArray
from reidfuse.metrics.learners.base import ProjectionLearner
from reidfuse.metrics.scatter import sum_by_class
from reidfuse.metrics.subspace.eigensolver import compute_principal_axes
from reidfuse.metrics.subspace.span import Span


@dataclass(kw_only=True, eq=False, repr=False)
class NFST(ProjectionLearner):
    """The discriminative null space of [1]_, in which all training images of a person map to one point.

    It is an orthonormal basis of the n_persons - 1 directions with zero within-person scatter, which requires
    as many coordinates as images. With fewer (low-dimensional descriptors under the linear kernel, or more
    images than `Span` has anchors) the null space shrinks or is empty. Fisher's discriminant directions,
    which minimize the fraction of within-person scatter, are then used instead.

    Parameters
    ----------
    kernel : {"rbf", "linear", "chi2", "rbf-chi2"}, default="rbf"
    kernel_width : float, default=1.0
    sphere : bool, default=False
        See `Span` for these three parameters.
    max_outputs : int, optional
        The maximum number of directions. Those with the largest between-person scatter are kept.

    References
    ----------
    .. [1] L. Zhang, T. Xiang and S. Gong, "Learning a Discriminative Null Space for Person
       Re-identification", CVPR 2016.
    """

    kernel: str = "rbf"
    kernel_width: float = 1.0
    sphere: bool = False
    max_outputs: int | None = None

    def make_span(self) -> Span:
        return Span(kernel=self.kernel, kernel_width=self.kernel_width, sphere=self.sphere)

    def _check_parameters(self) -> None:
        if self.max_outputs is not None:
            check_integer(1, max_outputs=self.max_outputs)

    def directions(self, coordinates: np.ndarray, persons: IndexArray, cameras: CameraLabels) -> np.ndarray:
        person_means = sum_by_class(coordinates, persons) / np.bincount(persons)[:, None]
        deviations = coordinates - person_means[persons]
        eigenvalues, axes = eigh(deviations.T @ deviations, driver="evd", check_finite=False)
        output_count = min(len(person_means) - 1, self.max_outputs or len(person_means))
        null_dimension = int(np.count_nonzero(eigenvalues <= 1e-10 * eigenvalues[-1]))
        if null_dimension >= min(len(person_means) - 1, len(axes)):
            basis = axes[:, :null_dimension]
        else:
            basis = axes / np.sqrt(eigenvalues + 1e-3 * eigenvalues.mean())
        return np.asarray(basis @ compute_principal_axes(person_means[persons] @ basis, output_count))
