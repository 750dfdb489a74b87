"""Classifiers with straight boundaries: linear discriminant analysis and the support vector machine."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.covariance import ledoit_wolf, shrunk_covariance
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from spikelet.arrays import Array, Floats, Ints
from spikelet.compiler.graph import Operation
from spikelet.decoders.base import Classifier, class_means, inner_folds
from spikelet.decoders.scaling import Spread
from spikelet.errors import ModelError

_COSTS = (0.01, 0.1, 1.0)


class LDA(Classifier):
    """Gaussian classes with one covariance, shrunk by `shrinkage` (0 to 1; None for Ledoit and Wolf's).

    scikit-learn's own gives zero weights when every class is free of noise or has a single frame.
    """

    def __init__(self, shrinkage: float | None = None, reject: float = 0.0) -> None:
        self.shrinkage = shrinkage
        self.reject = reject

    def _learn(self, rates: Array, codes: Ints) -> list[Operation]:
        if not 0 <= (self.shrinkage or 0) <= 1:
            raise ModelError(f"shrinkage must be from 0 to 1, not {self.shrinkage}.")
        spread = Spread.of(rates)
        scaled = spread.scaled(rates)
        means = class_means(scaled, codes)
        residuals = scaled - means[codes]
        if self.shrinkage is None:
            covariance = ledoit_wolf(residuals, assume_centered=True)[0]
        else:
            covariance = shrunk_covariance(residuals.T @ residuals / len(rates), self.shrinkage)
        weights = np.linalg.solve(covariance + 1e-6 * np.eye(len(covariance)), means.T).T
        bias = np.log(np.bincount(codes) / len(codes)) - 0.5 * (weights * means).sum(axis=1)
        return [spread.unscaled(weights, bias)]


class SVM(Classifier):
    """A linear support vector machine, each class against the rest. A `cost` of None is validated."""

    def __init__(self, cost: float | None = None, reject: float = 0.0, seed: int = 0) -> None:
        self.cost = cost
        self.reject = reject
        self.seed = seed

    def _learn(self, rates: Array, codes: Ints) -> list[Operation]:
        if self.cost is not None and not 0 < self.cost < np.inf:
            raise ModelError(f"cost must be above 0, not {self.cost}.")
        spread = Spread.of(rates)
        scaled, folds = spread.scaled(rates), inner_folds(codes)

        def machine(cost: float, frames: Array | slice) -> Any:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                return LinearSVC(C=cost, random_state=self.seed).fit(scaled[frames], codes[frames])

        def right(cost: float) -> int:
            return sum(
                int((machine(cost, ~held).predict(scaled[held]) == codes[held]).sum()) for held in folds
            )

        self.cost_ = self.cost or max(_COSTS, key=right)
        return [spread.unscaled(*class_scores(machine(self.cost_, slice(None))))]

    def _settled(self) -> Self:
        copy: Self = super()._settled().set_params(cost=self.cost_)
        return copy


def class_scores(linear: Any) -> tuple[Floats, Floats]:
    """A fitted linear classifier's weights and biases, with a row for each class even if there are two."""
    weights = np.atleast_2d(getattr(linear.coef_, "toarray", lambda: linear.coef_)())  # it may be sparse
    return both_sides(weights, np.broadcast_to(linear.intercept_, len(weights)))


def both_sides(weights: Array, bias: Array) -> tuple[Floats, Floats]:
    """Turn a single row of log-odds into a score for each of the two classes."""
    if len(weights) > 1:
        return weights, bias
    return np.vstack([-weights, weights]) / 2, np.hstack([-bias, bias]) / 2
