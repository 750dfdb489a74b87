"""Classifiers with straight boundaries: linear discriminant analysis and the support vector machine."""

import warnings
from itertools import combinations
from typing import Annotated, Any, Self

import numpy as np
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from spikelet.arrays import Array, Floats, Ints
from spikelet.compiler.graph import Graph
from spikelet.compiler.operations import Affine, Function, Operation
from spikelet.decoders.base import HistoryBins, affine
from spikelet.decoders.classifier import Classifier, Reject, class_means, inner_folds
from spikelet.decoders.covariance import noise_covariance
from spikelet.decoders.spread import Spread, blocks
from spikelet.errors import ModelError

_COSTS = (0.01, 0.1, 1.0)
_MOST_PAIRED_CLASSES = 64  # 2,016 machines
_JITTER = 1e-6  # on unit variances: keeps duplicate and noise-free channels solvable


class LinearClassifier(Classifier):
    """`coef_` has a row for each class or, as in scikit-learn, one row of log-odds if there are two."""

    coef_: Floats
    intercept_: Floats

    def _scores(self) -> list[Operation]:
        scores = affine(self.coef_, self.intercept_)
        return [Affine(*both_sides(scores.weights, scores.bias))]


class LDA(LinearClassifier):
    """Gaussian classes with one covariance, shrunk by `shrinkage` (0 to 1; None for Ledoit and Wolf's).

    scikit-learn's own gives zero weights when every class is free of noise or has a single frame.
    """

    def __init__(
        self,
        shrinkage: Annotated[float | None, "The covariance's shrinkage, from 0 to 1."] = None,
        reject: Reject = 0.0,
        history: HistoryBins = 1,
    ) -> None:
        self.shrinkage = shrinkage
        self.reject = reject
        self.history = history

    def _fit(self, rates: Array, codes: Ints) -> None:
        if not 0 <= (self.shrinkage or 0) <= 1:
            raise ModelError(f"shrinkage must be from 0 to 1, not {self.shrinkage}.")
        spread = Spread.of(rates)
        means = spread.scaled(class_means(rates, codes))
        residuals = (spread.scaled(rates[part]) - means[codes[part]] for part in blocks(*rates.shape))
        covariance = noise_covariance(residuals, self.shrinkage)
        weights = np.linalg.solve(covariance + _JITTER * np.eye(len(covariance)), means.T).T
        log_prior = np.log(np.bincount(codes) / len(codes))
        bias = log_prior - 0.5 * (weights * means).sum(axis=1)
        if len(weights) == 2:
            weights, bias = np.diff(weights, axis=0), np.diff(bias)
        self.coef_, self.intercept_ = spread.in_raw_units(np.asarray(weights, float), bias)


class SVM(LinearClassifier):
    """A linear support vector machine for each pair of classes. A `cost` of None is validated.

    `coef_` has a row for each pair, with the order and signs of scikit-learn's `SVC`. A class's score is
    minus the sum of the margins by which it loses, so a class that beats every other always wins.
    """

    def __init__(
        self,
        cost: Annotated[float | None, "The cost of a margin violation."] = None,
        reject: Reject = 0.0,
        seed: int = 0,
        history: HistoryBins = 1,
    ) -> None:
        self.cost = cost
        self.reject = reject
        self.history = history
        self.seed = seed

    def _fit(self, rates: Array, codes: Ints) -> None:
        if self.cost is not None and not 0 < self.cost < np.inf:
            raise ModelError(f"cost must be above 0, not {self.cost}.")
        if len(self.classes_) > _MOST_PAIRED_CLASSES:
            raise ModelError(
                f"svm fits a machine for each pair of at most {_MOST_PAIRED_CLASSES} classes, and there are "
                f"{len(self.classes_)}. Use lda."
            )

        def held_out_hits(cost: float) -> int:
            hits = 0
            for held in inner_folds(codes):
                self._fit_pairs(rates[~held], codes[~held], cost)
                hits += (Graph(*self._scores()).run(rates[held]).argmax(axis=1) == codes[held]).sum()
            return hits

        self.cost_ = self.cost or max(_COSTS, key=held_out_hits)
        self._fit_pairs(rates, codes, self.cost_)

    def _fit_pairs(self, rates: Array, codes: Ints, cost: float) -> None:
        spread = Spread.of(rates)
        scaled, weights, bias = spread.scaled(rates), [], []
        for first, second in combinations(range(len(self.classes_)), 2):
            members = (codes == first) | (codes == second)
            centre = scaled[members].mean(axis=0)  # LinearSVC penalises its intercept, so keep that small
            positive = second if len(self.classes_) == 2 else first
            machine = LinearSVC(C=cost, random_state=self.seed)
            with (
                warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
                config_context(assume_finite=True, skip_parameter_validation=True),
            ):
                machine.fit(scaled[members] - centre, codes[members] == positive)
            weights.append(machine.coef_[0])
            bias.append(machine.intercept_[0] - machine.coef_[0] @ centre)
        self.coef_, self.intercept_ = spread.in_raw_units(np.array(weights), np.array(bias))

    def _scores(self) -> list[Operation]:
        if len(self.classes_) == 2:
            return super()._scores()
        first, second = np.array(list(combinations(range(len(self.classes_)), 2))).T
        each_pair = np.eye(len(first))
        losers = np.eye(len(self.classes_))[:, np.concatenate([first, second])]
        defeats: list[Operation] = [affine(np.vstack([-each_pair, each_pair])), Function("relu")]
        return [affine(self.coef_, self.intercept_), *defeats, affine(-losers)]

    def _without_search(self) -> Self:
        copy: Self = super()._without_search().set_params(cost=self.cost_)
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
