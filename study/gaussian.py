"""Implement Gaussian naive Bayes for sparse matrices, which scikit-learn's version rejects."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.sparsefuncs import mean_variance_axis


class SparseGaussianNB(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A Gaussian naive Bayes classifier that, unlike scikit-learn's, accepts a sparse matrix."""

    def __init__(self, priors: list[float] | None = None, var_smoothing: float = 1e-9) -> None:
        self.priors, self.var_smoothing = priors, var_smoothing

    def fit(self, x: Any, y: NDArray[np.bool_]) -> Self:
        """Fit the model, and store its log-odds of spam as a quadratic function of each feature.

        The log-odds are a constant, plus `a * x**2 + b * x` for each feature's value `x`. A value
        of zero adds nothing to that sum, so the matrix can stay sparse.
        """
        self.classes_ = np.array([False, True])
        floor = max(self.var_smoothing * mean_variance_axis(x, 0)[1].max(), 1e-30)
        priors = self.priors or [1 - y.mean(), y.mean()]
        self.squared_, self.linear_, self.constant_ = (
            np.zeros(x.shape[1]),
            np.zeros(x.shape[1]),
            0.0,
        )
        for sign, rows, prior in ((-1, ~y, priors[0]), (1, y, priors[1])):
            mean, variance = mean_variance_axis(x[rows], 0)
            variance += floor
            self.squared_ -= sign / (2 * variance)
            self.linear_ += sign * mean / variance
            self.constant_ += sign * (
                np.log(prior) - np.sum(np.log(variance) + mean**2 / variance) / 2
            )
        return self

    def decision_function(self, x: Any) -> NDArray[np.float64]:
        return np.asarray(x.power(2) @ self.squared_ + x @ self.linear_ + self.constant_)

    def predict(self, x: Any) -> NDArray[np.bool_]:
        return self.decision_function(x) > 0
