"""What every estimator shares. A decoder supplies `_learn`, which returns its operations."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from spikelet.arrays import Array, Bools, Floats, Ints
from spikelet.compiler import series
from spikelet.compiler.graph import NO_CLASS, Affine, Choose, Graph, Operation
from spikelet.errors import DataError, ModelError
from spikelet.recordings.recording import known

MAX_CLASSES = 255
INNER_FOLDS = 5


class Estimator(BaseEstimator):  # type: ignore[misc]
    """Predicts by running its own graph, so the float reference and the estimator cannot disagree."""

    graph_: Graph

    def to_graph(self) -> Graph:
        check_is_fitted(self, "graph_")
        return self.graph_

    def _rates(self, rates: Any, *, fitting: bool) -> Array:
        """The rates as a finite matrix, left in their own type: bytes take an eighth of the memory."""
        try:
            checked: Array = validate_data(self, rates, reset=fitting)
        except ValueError as error:
            raise DataError(f"Rates must be finite numbers, frames by channels. {error}") from error
        return checked

    def _run(self, rates: Any, restarts: Bools | None) -> Floats:
        return self.to_graph().run(self._rates(rates, fitting=False), restarts)


class Regressor(RegressorMixin, Estimator):  # type: ignore[misc]
    """Decodes continuous targets. Frames whose targets are NaN serve as history but are not fitted."""

    def _learn(self, rates: Array, targets: Floats, age: Ints) -> Sequence[Operation]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, restarts: Bools | None = None) -> Self:
        rates = self._rates(X, fitting=True)
        targets = self._targets(y, len(rates))
        self.graph_ = Graph(*self._learn(rates, targets, series.ages(len(rates), restarts)))
        return self

    def predict(self, X: Any, restarts: Bools | None = None) -> Floats:
        outputs = self._run(X, restarts)
        return outputs[:, 0] if self.flat_ else outputs

    def _targets(self, y: Any, frames: int) -> Floats:
        given = _per_frame(y, frames, "targets")
        try:
            targets = given.astype(float).reshape(frames, -1)
        except ValueError as error:
            raise DataError("Targets must be numbers. For names of classes, use a classifier.") from error
        self.flat_ = given.ndim == 1
        targets[~known(targets)] = np.nan
        if known(targets).sum() < 2:
            raise DataError("Fewer than two frames have all their targets. Leave out any empty column.")
        return targets


class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """Decodes classes. `_learn` returns operations that end in an `Affine` of scores."""

    reject: float

    def _learn(self, rates: Array, codes: Ints) -> Sequence[Operation]:
        raise NotImplementedError

    def _speakers(self) -> Ints:
        """The class for which each score speaks."""
        return np.arange(len(self.classes_))

    def _settled(self) -> Self:
        """An unfitted copy that will not repeat any search which this one has made."""
        copy: Self = clone(self)
        return copy

    def fit(self, X: Any, y: Any) -> Self:
        rates = self._rates(X, fitting=True)
        labels = _per_frame(y, len(rates), "labels")
        if labels.size != len(rates) or (labels != labels).any():
            raise DataError("Every frame needs one label, and NaN is none. Leave out unlabelled frames.")
        self.classes_, codes = np.unique(labels.ravel(), return_inverse=True)
        if not 2 <= len(self.classes_) <= MAX_CLASSES:
            raise DataError(
                f"A classifier takes 2 to {MAX_CLASSES} classes, but the labels hold {len(self.classes_)}. "
                "Check the labels; continuous values are targets."
            )
        operations = self._learn(rates, codes)
        return self._finish(operations, self._sharpness(rates, codes))

    def predict(self, X: Any) -> Array:
        """The label of each frame; None, in an array of objects, where the confidence is below `reject`."""
        codes = self._run(X, None)[:, 0].astype(int)
        labels: Array = self.classes_[codes]
        return np.where(codes == NO_CLASS, np.array(None), labels) if self.reject else labels

    def predict_proba(self, X: Any) -> Floats:
        scores = Graph(*self.to_graph().operations[:-1]).run(self._rates(X, fitting=False))
        return _shares(scores, self._speakers())

    def _finish(self, operations: Sequence[Operation], sharpness: float) -> Self:
        if not 0 <= self.reject < 1:
            raise ModelError(f"reject is a confidence, from 0 to below 1, not {self.reject}.")
        *front, scores = operations
        assert isinstance(scores, Affine)
        # What all scores share decides nothing, and would use up their fixed-point range.
        weights, bias = scores.weights - scores.weights.mean(axis=0), scores.bias - scores.bias.mean()
        choice = Choose(self._speakers(), self.reject)
        self.graph_ = Graph(*front, Affine(sharpness * weights, sharpness * bias), choice)
        return self

    def _sharpness(self, rates: Array, codes: Ints) -> float:
        """The factor on the scores that makes confidence match accuracy on held-out frames."""
        scores, truths = [], []
        for held in inner_folds(codes):
            inner = self._settled()
            inner.classes_ = self.classes_
            held_scores = Graph(*inner._learn(rates[~held], codes[~held])).run(rates[held])
            speakers = inner._speakers()
            scores.append(
                np.column_stack([held_scores[:, speakers == k].max(axis=1) for k in np.unique(codes)])
            )
            truths.append(codes[held])
        return _fit_sharpness(np.vstack(scores), np.concatenate(truths)) if scores else 1.0


def fit_given(estimator: Any, rates: Array, wanted: Any, context: dict[str, Any]) -> Any:
    """Fit, passing on whichever of `restarts` and `position` this estimator has a use for."""
    taken = {name: value for name, value in context.items() if has_fit_parameter(estimator, name)}
    return estimator.fit(rates, wanted, **taken)


def _fit_sharpness(scores: Floats, codes: Ints) -> float:
    """Temperature scaling. One imagined mistake keeps it finite when no frame is wrong."""
    frames, classes = scores.shape
    wanted = (frames * np.eye(classes)[codes] + 1 / classes) / (frames + 1)
    spread = float(scores.std(axis=1).mean()) or 1.0

    def loss(exponent: float) -> float:
        return float(-(wanted * log_softmax(np.exp(exponent) * scores / spread, axis=1)).sum())

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 5), method="bounded").x)) / spread


def inner_folds(codes: Ints) -> list[Bools]:
    """Masks that hold out a stretch of each class in turn, and never a class's only frame."""
    fold = np.full(len(codes), -1)
    for code in np.unique(codes):
        members = np.flatnonzero(codes == code)
        if len(members) > 1:
            fold[members] = np.arange(len(members)) * INNER_FOLDS // len(members)
    return [fold == index for index in range(INNER_FOLDS) if (fold == index).any()]


def class_means(values: Array, codes: Ints) -> Floats:
    return np.array([values[codes == code].mean(axis=0, dtype=float) for code in range(codes.max() + 1)])


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    if not isinstance(value, int | np.integer) or not least <= value <= most:
        raise ModelError(f"{name} must be a whole number from {least} to {most}, not {value}.")
    return int(value)


def _shares(scores: Floats, speakers: Ints) -> Floats:
    shares: Floats = np.exp(log_softmax(scores, axis=1)) @ np.eye(speakers.max() + 1)[speakers]
    return shares


def _per_frame(y: Any, frames: int, what: str) -> Array:
    values = np.asarray([] if y is None else y)
    if values.shape[:1] != (frames,):
        raise DataError(f"{frames} frames of rates need as many {what}, but these have shape {values.shape}.")
    return values
