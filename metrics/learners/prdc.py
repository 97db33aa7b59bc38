"""Probabilistic relative distance comparison."""

from reidfuse.metrics.descriptors import Descriptors, IndexArray
from reidfuse.metrics.learners._relative_distance import RelativeDistanceLearner, run_gradient_descent


class PRDC(RelativeDistanceLearner):
    """Probabilistic relative distance comparison [1]_.

    It maximizes the probability that an image is closer to its match than to an impostor, with orthogonal
    projections of the absolute difference |x - y| that are learned sequentially by gradient descent.

    Parameters
    ----------
    n_impostors : int, default=10
        The number of impostors for each image of a same-person pair.
    max_pairs : int, default=1000
        The maximum number of same-person pairs. If there are more, a uniform sample is used.
    max_columns : int, default=100
        The maximum number of projections. Training stops earlier when one does not reduce the loss.
    max_steps : int, default=100
    tolerance : float, default=0.001
        A projection is optimized for `max_steps`, or until the relative loss reduction is below `tolerance`.
    seed : int, default=0

    References
    ----------
    .. [1] W.-S. Zheng, S. Gong and T. Xiang, "Person Re-identification by Probabilistic Relative Distance
       Comparison", CVPR 2011.
    """

    def learn(self, X: Descriptors, persons: IndexArray) -> None:
        self.learn_columns(X, persons, run_gradient_descent)
