"""Maximum-likelihood classifiers that take the channels to be independent, given the class."""

import numpy as np

from spikelet.arrays import Array, Ints
from spikelet.compiler.graph import Affine, Operation
from spikelet.decoders.base import Classifier, class_means
from spikelet.decoders.basis import squares_then_values
from spikelet.decoders.scaling import Spread
from spikelet.errors import DataError

_MOST_CENTRED = 16  # inputs; centring takes a matrix of their square
_POOLED_FRAMES = 20  # how many frames' worth of the pooled variance each class's own is mixed with


class Poisson(Classifier):
    """The class under whose mean rates the counts are most likely.

    Each class is given one more frame, at the overall mean, so that a single spike cannot rule it out.
    """

    def __init__(self, reject: float = 0.0) -> None:
        self.reject = reject

    def _learn(self, rates: Array, codes: Ints) -> list[Operation]:
        if rates.min() < 0:
            raise DataError(
                "The Poisson decoder needs counts or Hz, but some values are negative. Use gaussian."
            )
        sizes, overall = np.bincount(codes)[:, None], rates.mean(axis=0, dtype=float)
        self.means_ = (sizes * class_means(rates, codes) + overall) / (sizes + 1)
        relative = np.divide(self.means_, overall, out=np.ones_like(self.means_), where=overall > 0)
        return [Affine(np.log(relative), -self.means_.sum(axis=1))]


class Gaussian(Classifier):
    """The most likely class, where each has its own mean and variance on every channel."""

    def __init__(self, reject: float = 0.0) -> None:
        self.reject = reject

    def _learn(self, rates: Array, codes: Ints) -> list[Operation]:
        spread, sizes, channels = Spread.of(rates), np.bincount(codes)[:, None], rates.shape[1]
        self.means_ = class_means(rates, codes)
        squares = (rates - self.means_[codes]) ** 2
        mixed = sizes * class_means(squares, codes) + _POOLED_FRAMES * squares.mean(axis=0)
        self.variances_ = mixed / (sizes + _POOLED_FRAMES) + 0.02 * spread.soft_scale**2
        centred = channels <= _MOST_CENTRED
        means = self.means_ - centred * spread.mean
        precision = 1 / self.variances_
        weights = np.hstack([-0.5 * precision, means * precision])
        bias = -0.5 * (means**2 * precision + np.log(self.variances_)).sum(axis=1)
        front = [Affine(np.eye(channels), -spread.mean)] if centred else []
        return [*front, *squares_then_values(channels), Affine(weights, bias)]
