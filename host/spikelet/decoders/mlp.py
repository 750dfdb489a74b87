"""Multi-layer perceptrons, for targets and for classes."""

from collections.abc import Sequence
from dataclasses import asdict, astuple
from itertools import pairwise
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np

from spikelet.arrays import Array, Floats, Ints
from spikelet.compiler.graph import Graph
from spikelet.compiler.operations import Function, Operation
from spikelet.decoders.base import (
    MAX_HISTORY,
    HistoryBins,
    Projection,
    Regressor,
    UsualHistory,
    affine,
    linear_filter,
    whole_number,
)
from spikelet.decoders.classifier import Classifier, Reject
from spikelet.decoders.ridge import usual_history
from spikelet.decoders.training_set import MAX_UNITS, BinDropout, Decay, Dropout, Regularization, TrainingSet
from spikelet.errors import ModelError

ActivationName = Literal["relu", "tanh", "sigmoid"]
Activation = Annotated[ActivationName, "The hidden units."]
Hidden = Annotated[int | Sequence[int], "The sizes of the hidden layers, such as 32,16."]

_BATCH = 128
_LEARNING_RATE = 0.005
_FRAMES_PER_STEP = 3  # so each frame is seen about 40 times
_REGRESSOR_STEPS = (2000, 6000)  # the fewest and the most
_REGRESSOR_TRIAL_STEPS = 1000
_CLASSIFIER_STEPS = (400, 4000)
_REGULARIZATIONS = (
    Regularization(dropout=0.2, bin_dropout=0.3, decay=0.3),
    Regularization(dropout=0.02, bin_dropout=0.0, decay=0.3),
    Regularization(dropout=0.05, bin_dropout=0.05, decay=1.0),
    Regularization(dropout=0.2, bin_dropout=0.0, decay=3.0),
)


class _FeedForward:
    """The fitted network. As in scikit-learn, each of `coefs_` is inputs by outputs."""

    hidden: int | Sequence[int]
    activation: ActivationName
    dropout: float | None
    bin_dropout: float | None
    decay: float | None
    seed: int

    coefs_: list[Floats]
    intercepts_: list[Floats]
    projection_coef_: Floats | None  # features by channels, on rates less `mean_`

    def _fit_network(
        self, data: TrainingSet, history: int, features: int | None, trial_steps: int, steps: int
    ) -> None:
        if self.activation not in get_args(ActivationName):
            raise ModelError(f"activation must be relu, tanh or sigmoid, not {self.activation}.")
        self.mean_ = data.channels.mean

        def trial(regularization: Regularization) -> Floats:
            self._descend(data.without_validated(), history, features, regularization, trial_steps)
            return Graph(*self._network()).run(data.rates, data.age == 0)[data.validated]

        candidates = data.candidates(_REGULARIZATIONS, self.dropout, self.bin_dropout, self.decay)
        self._regularization = data.best_regularization(candidates, trial)
        self.dropout_, self.bin_dropout_, self.decay_ = astuple(self._regularization)
        self._descend(data, history, features, self._regularization, steps)

    def _descend(
        self,
        data: TrainingSet,
        history: int,
        features: int | None,
        regularization: Regularization,
        steps: int,
    ) -> None:
        from spikelet.decoders.losses import FeedForwardLoss
        from spikelet.decoders.optimizer import descend

        generator, channels = np.random.default_rng(self.seed), data.rates.shape[1]
        frames, lags = np.flatnonzero(data.fitted), np.arange(history)

        def matrix(inputs: int, outputs: int) -> Array:
            return generator.normal(0, (inputs + outputs) ** -0.5, (inputs, outputs)).astype(np.float32)

        def next_batch() -> tuple[Array, Array]:
            batch = frames[generator.integers(len(frames), size=_BATCH)]
            inputs = data.scaled.take(
                np.where(data.age[batch, None] >= lags, batch[:, None] - lags, -1), axis=0
            )
            inputs *= regularization.channel_gains((_BATCH, 1, channels), generator)
            regularization.drop_bins(inputs, generator)
            return inputs, data.wanted[batch]

        hidden = [
            whole_number("The size of a hidden layer", units, 1, MAX_UNITS)
            for units in np.array(self.hidden, dtype=object).ravel()
        ]
        sizes = pairwise([history * (features or channels), *hidden, data.wanted.shape[1]])
        start = {
            "layers": [(matrix(inputs, outputs), np.zeros(outputs, np.float32)) for inputs, outputs in sizes],
            "projection": matrix(channels, features) if features else None,
        }
        loss = FeedForwardLoss(data.classifies, relu=self.activation == "relu")
        self._store(data, descend(loss, start, next_batch, steps, _LEARNING_RATE, regularization.decay))

    def _store(self, data: TrainingSet, parameters: dict[str, Any]) -> None:
        """Set the fitted attributes, in the user's units."""
        coefs, intercepts = map(list, zip(*parameters["layers"], strict=True))
        if self.activation == "sigmoid":
            # Sigmoid units learn slowly, so they are trained as tanh, which is 2 * sigmoid(2 * x) - 1.
            for layer in range(len(coefs) - 1):
                coefs[layer], intercepts[layer] = 2 * coefs[layer], 2 * intercepts[layer]
                intercepts[layer + 1] -= coefs[layer + 1].sum(axis=0)
                coefs[layer + 1] *= 2
        coefs[-1], intercepts[-1] = data.in_target_units(coefs[-1], intercepts[-1])
        if parameters["projection"] is None:
            history = len(coefs[0]) // len(self.mean_)
            first, intercepts[0] = data.channels.repeated(history).in_raw_units(coefs[0].T, intercepts[0])
            coefs[0], self.projection_coef_ = first.T, None
        else:
            self.projection_coef_ = parameters["projection"].T * data.channels.soft_gain
        self.coefs_, self.intercepts_ = coefs, intercepts

    def _network(self) -> list[Operation]:
        (coef, intercept), *rest = zip(self.coefs_, self.intercepts_, strict=True)
        if self.projection_coef_ is None:
            operations = linear_filter(np.transpose(coef), intercept, self.mean_)
        else:
            projection = affine(self.projection_coef_, -np.dot(self.projection_coef_, self.mean_))
            at_rest = np.zeros(len(projection.bias))
            operations = [projection, *linear_filter(np.transpose(coef), intercept, at_rest)]
        for coef, intercept in rest:
            operations += [Function(self.activation), affine(np.transpose(coef), intercept)]
        return operations


class MLP(_FeedForward, Regressor):
    """Channels projected to `projection` features, `history` bins of those, then `hidden` layers.

    The projection is learned with the rest, and keeps many channels and a long history small enough for a
    board. Left as None, `history` suits the data, and validation chooses the dropouts and the decay.
    """

    def __init__(
        self,
        hidden: Hidden = (32, 16),
        history: UsualHistory = None,
        projection: Projection = 12,
        activation: Activation = "relu",
        dropout: Dropout = None,
        decay: Decay = None,
        seed: int = 0,
        bin_dropout: BinDropout = None,
    ) -> None:
        self.hidden = hidden
        self.history = history
        self.projection = projection
        self.activation = activation
        self.dropout = dropout
        self.decay = decay
        self.seed = seed
        self.bin_dropout = bin_dropout

    def _fit(self, rates: Array, targets: Floats, age: Ints) -> None:
        history = usual_history(rates, targets) if self.history is None else self.history
        self.history_ = whole_number("history", history, 1, MAX_HISTORY)
        features = whole_number("projection", self.projection, 1, MAX_UNITS)
        projected = history > 1 and rates.shape[1] > features
        data = TrainingSet.of_targets(rates, targets, age)
        steps = int(np.clip(data.fitted.sum() // _FRAMES_PER_STEP, *_REGRESSOR_STEPS))
        self._fit_network(data, history, features if projected else None, _REGRESSOR_TRIAL_STEPS, steps)

    def _operations(self) -> list[Operation]:
        return self._network()


class MLPClassifier(_FeedForward, Classifier):
    """`hidden` layers, trained on the cross-entropy. The dropouts and the decay are as in `MLP`."""

    def __init__(
        self,
        hidden: Hidden = (32,),
        activation: Activation = "relu",
        dropout: Dropout = None,
        decay: Decay = None,
        reject: Reject = 0.0,
        seed: int = 0,
        bin_dropout: BinDropout = None,
        history: HistoryBins = 1,
    ) -> None:
        self.hidden = hidden
        self.activation = activation
        self.dropout = dropout
        self.decay = decay
        self.reject = reject
        self.seed = seed
        self.bin_dropout = bin_dropout
        self.history = history

    def _fit(self, rates: Array, codes: Ints) -> None:
        data = TrainingSet.of_classes(rates, codes, np.arange(len(rates)))
        steps = int(np.clip(len(rates) // _FRAMES_PER_STEP, *_CLASSIFIER_STEPS))
        self._fit_network(data, 1, None, steps // 2, steps)

    def _scores(self) -> list[Operation]:
        return self._network()

    def _without_search(self) -> Self:
        copy: Self = super()._without_search().set_params(**asdict(self._regularization))
        return copy
