"""Nearest centroid after K-means, with or without labels."""

import math
import warnings
from typing import Annotated, Any, Self

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn import cluster
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import silhouette_score

from spikelet.arrays import Array, Bools, Floats, Ints
from spikelet.compiler.graph import Graph
from spikelet.compiler.operations import Affine, Operation
from spikelet.decoders.base import MAX_CLASSES, HistoryBins, whole_number
from spikelet.decoders.classifier import Classifier, Reject, class_means, inner_folds
from spikelet.decoders.features import PROJECTIONS, Components
from spikelet.errors import DataError, ModelError

_LEAST_VARIANCE = 1e-3  # within clusters, as a share of the whole
_VARIANCE_KEPT = 0.9  # with labels
_MOST_PER_CLASS = 3  # centroids searched
_MOST_SEARCHED = 10  # clusters, without labels
_MOST_SILHOUETTES = 2000  # frames; the cost is quadratic


class KMeans(Classifier):
    """A projection ("pca", "ppca", "fa" or "none"), then the nearest of `clusters` centroids.

    With labels, the centroids start at the class means, every class keeps one, the projection keeps 90% of
    the variance, and K is chosen by held-out accuracy. Without, clusters are numbered from the largest,
    the projection ends at the scree's elbow, and K is chosen by held-out silhouette.
    """

    def __init__(
        self,
        clusters: Annotated[int | None, "How many centroids."] = None,
        components: Components | None = None,
        features: str = "pca",
        reject: Reject = 0.0,
        seed: int = 0,
        history: HistoryBins = 1,
    ) -> None:
        self.clusters = clusters
        self.components = components
        self.features = features
        self.reject = reject
        self.history = history
        self.seed = seed

    def fit(self, X: Any, y: Any = None, restarts: Bools | None = None) -> Self:
        if y is not None:
            return super().fit(X, y, restarts)
        if self.history != 1:
            raise ModelError("kmeans takes a history only with labels. Without them, use --smooth.")
        rates = self._rates(X, fitting=True)
        self.history_fill_ = None
        points = self._project(rates, "elbow")
        distinct = len(np.unique(points, axis=0))
        if distinct < 2:
            raise DataError("Every frame is the same, so there is nothing to cluster. Check the rates.")
        self.k_scores_ = self._silhouettes(points) if self.clusters is None else {}
        best = max(self.k_scores_, key=self.k_scores_.__getitem__, default=2)
        count = best if self.clusters is None else self.clusters
        fitted = self._cluster(points, whole_number("clusters", count, 2, min(distinct, MAX_CLASSES)))
        largest_first = np.argsort(-np.bincount(fitted.labels_), kind="stable")
        self.cluster_centers_ = fitted.cluster_centers_[largest_first]
        self.classes_, self.cluster_classes_ = np.arange(count), np.arange(count)
        # As a mixture of equal round Gaussians, whose variance is that within the clusters.
        self.temperature_ = max(fitted.inertia_ / points.size, _LEAST_VARIANCE * points.var(axis=0).mean())
        return self

    def silhouette(self, rates: Array, clusters: Ints) -> float:
        """How well `clusters` separate these frames in the space of the components."""
        return _silhouette(self.projection_.transform(rates) if self.projection_ else rates, clusters)

    def _fit(self, rates: Array, codes: Ints) -> None:
        points = self._project(rates, _VARIANCE_KEPT)
        classes = len(self.classes_)
        self.k_scores_ = self._accuracies(rates, codes) if self.clusters is None else {}
        count = (
            _fewest_as_good(self.k_scores_, len(codes), classes) if self.clusters is None else self.clusters
        )
        self._place_centroids(points, codes, count)

    def _place_centroids(self, points: Floats, codes: Ints, count: int) -> None:
        classes = len(self.classes_)
        whole_number(f"With {classes} classes, clusters", count, classes, MAX_CLASSES)
        fitted = self._cluster(points, self._initial_centroids(points, codes, min(count, len(points))))
        self.cluster_centers_ = fitted.cluster_centers_
        members = np.zeros((len(self.cluster_centers_), classes))
        np.add.at(members, (fitted.labels_, codes), 1)
        self.cluster_classes_ = members.argmax(axis=1)
        centroids, owners = linear_sum_assignment(members, maximize=True)
        self.cluster_classes_[centroids] = owners

    def _scores(self) -> list[Operation]:
        front = self.projection_.to_graph().operations if self.projection_ else ()
        return [*front, nearness(np.array(self.cluster_centers_, dtype=float))]

    def _class_of_score(self) -> Ints:
        return np.array(self.cluster_classes_)

    def _without_search(self) -> Self:
        copy: Self = super()._without_search().set_params(clusters=len(self.cluster_centers_))
        return copy

    def _project(self, rates: Array, usual: Components) -> Floats:
        self.projection_ = None
        if self.features == "none":
            return rates.astype(float)
        if self.features not in PROJECTIONS:
            raise ModelError(f"features must be {', '.join(PROJECTIONS)} or none, not {self.features}.")
        self.projection_ = PROJECTIONS[self.features](usual if self.components is None else self.components)
        return self.projection_.fit(rates).transform(rates)

    def _cluster(self, points: Floats, starts: int | Floats) -> Any:
        if isinstance(starts, int):
            means = cluster.KMeans(starts, n_init=10, random_state=self.seed)
        else:
            means = cluster.KMeans(len(starts), init=starts, n_init=1)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # repeated frames
            return means.fit(points)

    def _initial_centroids(self, points: Floats, codes: Ints, count: int) -> Floats:
        """The class means. Further centroids go to the classes with most frames to each, and split them."""
        sizes = np.bincount(codes)
        shares = np.ones_like(sizes)
        for _ in range(count - len(sizes)):
            shares[np.argmax(sizes / shares)] += 1
        means = class_means(points, codes)
        return np.vstack(
            [
                self._cluster(points[codes == code], share).cluster_centers_ if share > 1 else means[code]
                for code, share in enumerate(shares.tolist())
            ]
        )

    def _accuracies(self, rates: Array, codes: Ints) -> dict[int, float]:
        classes = len(self.classes_)
        most = min(_MOST_PER_CLASS * classes, len(codes) // 2, MAX_CLASSES)
        right: dict[int, list[Bools]] = {count: [] for count in range(classes, most + 1, classes)}
        for held in inner_folds(codes) if right else ():
            inner = clone(self)
            inner.classes_ = self.classes_
            points = inner._project(rates[~held], _VARIANCE_KEPT)
            held_points = inner.projection_.transform(rates[held]) if inner.projection_ else rates[held]
            for count, hits in right.items():
                inner._place_centroids(points, codes[~held], count)
                nearest = Graph(nearness(inner.cluster_centers_)).run(held_points).argmax(axis=1)
                hits.append(inner.cluster_classes_[nearest] == codes[held])
        return {count: float(np.concatenate(hits).mean()) for count, hits in right.items()}

    def _silhouettes(self, points: Floats) -> dict[int, float]:
        shuffled = np.random.default_rng(self.seed).permutation(points)[: 2 * _MOST_SILHOUETTES]
        halves = shuffled[::2], shuffled[1::2]
        return {
            count: sum(
                _silhouette(held, self._cluster(seen, count).predict(held)) / 2
                for seen, held in (halves, halves[::-1])
            )
            for count in range(2, min(_MOST_SEARCHED, len(points) // 4) + 1)
        }


def nearness(centroids: Floats) -> Affine:
    """Minus half the squared distance to each centroid, but for a term that all of them share."""
    return Affine(centroids, -0.5 * (centroids**2).sum(axis=1))


def _fewest_as_good(accuracies: dict[int, float], frames: int, otherwise: int) -> int:
    """The smallest K within a standard error of the best."""
    best = max(accuracies.values(), default=0.0)
    enough = best - np.sqrt(best * (1 - best) / frames)
    return min((count for count, accuracy in accuracies.items() if accuracy >= enough), default=otherwise)


def _silhouette(points: Array, clusters: Ints) -> float:
    stride = math.ceil(len(points) / _MOST_SILHOUETTES)
    points, clusters = points[::stride], clusters[::stride]
    return float(silhouette_score(points, clusters)) if 1 < len(set(clusters)) < len(points) else 0.0
