"""Maximum-likelihood classifiers that take the channels to be independent, given the class."""

import numpy as np

from spikelet.arrays import Array, Ints
from spikelet.compiler.operations import Affine, History, Operation
from spikelet.decoders.base import HistoryBins, affine
from spikelet.decoders.basis import squares_then_values
from spikelet.decoders.classifier import Classifier, Reject, class_means
from spikelet.decoders.spread import Spread
from spikelet.errors import DataError, ModelError

_MOST_CENTRED = 16  # inputs; centring takes a matrix of their square
_VARIANCE_FLOOR = 0.02  # of a channel's softly scaled variance
_POOLED_FRAMES = 20  # how many frames' worth of the pooled variance each class's own is mixed with


class Poisson(Classifier):
    """The class under whose mean rates the counts are most likely.

    Each class is given one more frame, at the overall mean, so that a single spike cannot rule it out.
    """

    def __init__(self, reject: Reject = 0.0, history: HistoryBins = 1) -> None:
        self.reject = reject
        self.history = history

    def _fit(self, rates: Array, codes: Ints) -> None:
        require_counts(rates, instead="gaussian")
        sizes, overall = np.bincount(codes)[:, None], rates.mean(axis=0, dtype=float)
        self.means_ = (sizes * class_means(rates, codes) + overall) / (sizes + 1)

    def _scores(self) -> list[Operation]:
        return [poisson_scores(self.means_)]


class Gaussian(Classifier):
    """The most likely class, where each has its own mean and variance on every channel."""

    def __init__(self, reject: Reject = 0.0, history: HistoryBins = 1) -> None:
        self.reject = reject
        self.history = history

    def _fit(self, rates: Array, codes: Ints) -> None:
        sizes = np.bincount(codes)[:, None]
        classes = [Spread.of(rates[codes == code]) for code in range(len(sizes))]
        self.theta_ = np.array([one.mean for one in classes])
        squares = sizes * np.array([one.variance for one in classes])
        mixed = squares + _POOLED_FRAMES * squares.sum(axis=0) / len(codes)
        self.var_ = mixed / (sizes + _POOLED_FRAMES) + _VARIANCE_FLOOR * Spread.of(rates).soft_scale ** 2

    def _scores(self) -> list[Operation]:
        means, variances = np.asarray(self.theta_), np.asarray(self.var_)
        channels, front = means.shape[1], []
        if channels <= _MOST_CENTRED:  # small squares keep more of their precision
            centre = means.mean(axis=0)
            means, front = means - centre, [affine(np.eye(channels), -centre)]
        return [*front, *squares_then_values(channels), _log_densities(means, variances)]

    def _scores_of_frames(self) -> list[Operation]:
        """Each frame is squared once, and the history holds its squares."""
        if self.history_fill_ is None:
            return self._scores()
        fill, scores = np.asarray(self.history_fill_), _log_densities(self.theta_, self.var_)
        by_lag = scores.weights.reshape(len(scores.bias), 2, self.history, len(fill)).swapaxes(1, 2)
        past = History(self.history, np.concatenate([fill**2, fill]))
        return [*squares_then_values(len(fill)), past, affine(by_lag.reshape(len(by_lag), -1), scores.bias)]


def require_counts(rates: Array, instead: str) -> None:
    if rates.min() < 0:
        raise DataError(
            f"The Poisson decoder needs counts or Hz, but some values are negative. Use {instead}."
        )


def poisson_scores(fitted_means: Array) -> Affine:
    """The log-likelihood of a frame under each row of mean rates, up to a term that all share."""
    means = np.asarray(fitted_means, dtype=float)
    active = means.any(axis=0)
    if (means[:, active] <= 0).any():
        raise ModelError("A channel's means_ must all be above 0, or all be 0 to ignore it.")
    return affine(np.log(np.where(active, means, 1.0)), -means.sum(axis=1))


def _log_densities(means: Array, variances: Array) -> Affine:
    """Each class's, up to a constant, from the inputs' squares and then their values."""
    weights = np.hstack([-0.5 / variances, means / variances])
    return affine(weights, -0.5 * (means**2 / variances + np.log(variances)).sum(axis=1))
