"""Transforms that go in front of a decoder, in a scikit-learn pipeline."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from sklearn import decomposition
from sklearn.base import TransformerMixin

from spikelet.arrays import Array, Bools, Floats
from spikelet.compiler import series
from spikelet.compiler.graph import Affine, Function, Graph, Operation, Smooth
from spikelet.decoders.base import Estimator, whole_number
from spikelet.decoders.scaling import Spread
from spikelet.errors import DataError, ModelError

Components = int | float | Literal["elbow"]


class Feature(TransformerMixin, Estimator):  # type: ignore[misc]
    def _learn(self, rates: Array) -> Sequence[Operation]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        self.graph_ = Graph(*self._learn(self._rates(X, fitting=True)))
        return self

    def transform(self, X: Any, restarts: Bools | None = None) -> Floats:
        return self._run(X, restarts)


class SoftScale(Feature):
    """Centre each channel and divide it by `sqrt(variance + mean variance / 2)`."""

    def _learn(self, rates: Array) -> list[Operation]:
        channels = rates.shape[1]
        return [Spread.of(rates).unscaled(np.eye(channels), np.zeros(channels))]


class SquareRoot(Feature):
    """Make the variance of spike counts nearly independent of their mean."""

    def _learn(self, rates: Array) -> list[Operation]:
        if rates.min() < 0:
            raise DataError("The square root needs counts or Hz, but some values are negative. Leave it out.")
        return [Function("sqrt")]


class Smoothing(Feature):
    """An exponential average with a time constant of `bins`, which starts at its own mean."""

    def __init__(self, bins: float = 3.0) -> None:
        self.bins = bins

    def fit(self, X: Any, y: Any = None, restarts: Bools | None = None) -> Self:
        self._restarts = restarts
        return super().fit(X, y)

    def _learn(self, rates: Array) -> list[Operation]:
        if not 0 < self.bins <= 1000:
            raise ModelError(f"Smoothing takes a time constant above 0 and up to 1000 bins, not {self.bins}.")
        # Starting at the mean of its own output, which is also what a history behind it starts with, lets
        # the compiler smooth a decoder's few outputs instead of its many channels.
        keep, age = float(np.exp(-1 / self.bins)), series.ages(len(rates), self._restarts)
        frames_left = series.ages(len(rates), np.roll(age == 0, -1)[::-1])[::-1] + 1
        weights = 1 - keep**frames_left
        return [Smooth(keep, series.multiply(rates.T, weights[None])[:, 0] / weights.sum())]


class PCA(Feature):
    """Principal components: a number of them, a share of the variance, or "elbow" for the scree's."""

    def __init__(self, components: Components = 0.9) -> None:
        self.components = components

    def _learn(self, rates: Array) -> list[Operation]:
        if not np.ptp(rates, axis=0).any():
            raise DataError("Every channel is constant, so there are no components. Check the rates.")
        solver = "covariance_eigh" if len(rates) > rates.shape[1] else "full"
        self.mean_ = rates.mean(axis=0, dtype=float)
        pca = decomposition.PCA(svd_solver=solver, copy=False).fit(rates - self.mean_)
        self.scree_: Floats = pca.explained_variance_
        self.n_components_ = _how_many(self.components, self.scree_)
        self.components_: Floats = pca.components_[: self.n_components_]
        weights = self._projection(rates) * (np.ptp(rates, axis=0) > 0)
        return [Affine(weights, -weights @ self.mean_)]

    def _projection(self, rates: Array) -> Floats:
        return self.components_


class PPCA(PCA):
    """The posterior means of probabilistic PCA, whose noise is the same on every channel."""

    def _projection(self, rates: Array) -> Floats:
        kept, rest = np.split(self.scree_, [self.n_components_])
        noise = rest.sum() / max(1, rates.shape[1] - len(kept))
        weights: Floats = (np.sqrt(np.maximum(kept - noise, 0)) / kept)[:, None] * self.components_
        return weights


class FactorAnalysis(PCA):
    """The posterior means of factor analysis, in which each channel has its own noise."""

    def _projection(self, rates: Array) -> Floats:
        # A duplicated channel seems free of noise and would claim a factor, so only one copy is used.
        used = np.sort(np.unique(rates, axis=1, return_index=True)[1])
        used = used[np.ptp(rates[:, used], axis=0) > 0]
        analysis = decomposition.FactorAnalysis(
            self.n_components_, tol=1e-3 * len(rates), svd_method="lapack"
        )
        weights = np.zeros((self.n_components_, rates.shape[1]))
        weights[:, used] = posterior_weights(analysis.fit(rates[:, used].astype(float)))
        return weights


def posterior_weights(analysis: Any) -> Floats:
    """The map from centred channels to the posterior mean of a fitted analysis's factors."""
    weighted = analysis.components_ / analysis.noise_variance_
    return np.linalg.solve(np.eye(len(weighted)) + weighted @ analysis.components_.T, weighted)


def elbow(scree: Floats) -> int:
    """The number of components before the point of the scree that lies farthest below its chord."""
    head = scree[:20]  # a long flat tail would drag the elbow out along it
    return max(1, int(np.argmax(np.linspace(head[0], head[-1], len(head)) - head)))


def _how_many(components: Components, scree: Floats) -> int:
    rank = int((scree > 1e-10 * scree[0]).sum())
    if components == "elbow":
        return elbow(scree[:rank]) if rank > 2 else rank
    if isinstance(components, float) and 0 < components < 1:
        return min(rank, int(np.searchsorted(np.cumsum(scree) / scree.sum(), components)) + 1)
    return whole_number(f"With rates that vary in {rank} directions, components", components, 1, rank)


PROJECTIONS: dict[str, type[PCA]] = {"pca": PCA, "ppca": PPCA, "fa": FactorAnalysis}
