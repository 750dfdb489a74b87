"""Multi-layer perceptrons, for targets and for classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from spikelet.arrays import Array, Floats, Ints
from spikelet.compiler.graph import Affine, Function, History, Operation
from spikelet.decoders.backpropagation import ACTIVATIONS, Activation, Network, descend
from spikelet.decoders.base import Classifier, Regressor, inner_folds, known, whole_number
from spikelet.decoders.ridge import MAX_HISTORY, usual_history
from spikelet.decoders.scaling import Spread, blocks
from spikelet.errors import ModelError

MAX_UNITS = 1024
_BATCH = 128
_FEWEST_STEPS = 2000
_RATE = 0.005
_DECAY = 0.3
_DROPOUTS = (0.02, 0.1, 0.3)
_FEWEST_DROPPED = 8  # channels; with fewer, each may be the only one to carry what it does


class MLP(Regressor):
    """Channels projected to `projection` features, `history` bins of those, then `hidden` layers.

    The projection is learned with the rest, and keeps many channels and a long history small enough for a
    board. Left as None, `history` suits the data, and `dropout`, the share of channels hidden from each
    training example, is chosen by validation.
    """

    def __init__(
        self,
        hidden: Sequence[int] = (32, 16),
        history: int | None = None,
        projection: int = 12,
        activation: Activation = "relu",
        dropout: float | None = None,
        seed: int = 0,
    ) -> None:
        self.hidden = hidden
        self.history = history
        self.projection = projection
        self.activation = activation
        self.dropout = dropout
        self.seed = seed

    def _learn(self, rates: Array, targets: Floats, age: Ints) -> list[Operation]:
        history = usual_history(rates, targets) if self.history is None else self.history
        self.history_ = whole_number("history", history, 1, MAX_HISTORY)
        features = whole_number("projection", self.projection, 1, MAX_UNITS)
        projected = history > 1 and rates.shape[1] > features
        frames = np.flatnonzero(known(targets))
        spread = Spread.of(targets[frames])
        wanted = (targets - spread.mean) / spread.deviation
        lesson = _Lesson.of(self, rates, wanted, age, history, features if projected else None)
        steps = int(np.clip(len(frames) // 3, _FEWEST_STEPS, 10_000))
        self.dropout_ = lesson.best_dropout(frames, frames[len(frames) * 4 // 5 :], _FEWEST_STEPS)
        *front, last = lesson.operations(lesson.teach(frames, self.dropout_, steps))
        assert isinstance(last, Affine)
        deviation = np.sqrt(spread.variance)
        return [*front, Affine(last.weights * deviation[:, None], last.bias * deviation + spread.mean)]


class MLPClassifier(Classifier):
    """`hidden` layers on one frame, trained on the cross-entropy. `dropout` is as in `MLP`."""

    def __init__(
        self,
        hidden: Sequence[int] = (32,),
        activation: Activation = "relu",
        dropout: float | None = None,
        reject: float = 0.0,
        seed: int = 0,
    ) -> None:
        self.hidden = hidden
        self.activation = activation
        self.dropout = dropout
        self.reject = reject
        self.seed = seed

    def _learn(self, rates: Array, codes: Ints) -> list[Operation]:
        frames = np.arange(len(rates))
        lesson = _Lesson.of(self, rates, np.eye(len(self.classes_))[codes], frames, 1, None)
        steps = int(np.clip(len(frames) // 3, 400, 4000))
        held = frames[inner_folds(codes)[0]] if inner_folds(codes) else frames[:0]
        self.dropout_ = lesson.best_dropout(frames, held, steps // 2)
        return lesson.operations(lesson.teach(frames, self.dropout_, steps))

    def _settled(self) -> Self:
        copy: Self = super()._settled().set_params(dropout=self.dropout_)
        return copy


@dataclass(frozen=True)
class _Lesson:
    """Scaled examples, and the shape of the network that is to learn them."""

    settings: MLP | MLPClassifier
    spread: Spread
    scaled: Array  # with a last row of zeros, which stands for frames before a restart
    lagged: Ints  # frames by lags: the rows of `scaled` that make each input
    wanted: Array
    features: int | None

    @classmethod
    def of(
        cls,
        settings: MLP | MLPClassifier,
        rates: Array,
        wanted: Floats,
        age: Ints,
        history: int,
        features: int | None,
    ) -> Self:
        for units in settings.hidden:
            whole_number("The size of a hidden layer", units, 1, MAX_UNITS)
        if settings.activation not in ACTIVATIONS:
            raise ModelError(
                f"activation must be one of {', '.join(ACTIVATIONS)}, not {settings.activation}."
            )
        if not 0 <= (settings.dropout or 0) < 1:
            raise ModelError(f"dropout must be from 0 to below 1, not {settings.dropout}.")
        spread = Spread.of(rates)
        scaled = np.zeros((len(rates) + 1, rates.shape[1]), np.float32)
        for part in blocks(*rates.shape):
            scaled[part] = spread.scaled(rates[part])
        lags = np.arange(history)
        lagged = np.where(age[:, None] >= lags, np.arange(len(rates))[:, None] - lags, -1)
        return cls(settings, spread, scaled, lagged, wanted.astype(np.float32), features)

    def best_dropout(self, frames: Ints, held: Ints, steps: int) -> float:
        if self.settings.dropout is not None:
            return self.settings.dropout
        if self.scaled.shape[1] < _FEWEST_DROPPED:
            return 0.0
        if len(held) < 50:  # too few to choose by, and so few that the strongest is needed
            return _DROPOUTS[-1]

        def held_out_error(dropout: float) -> float:
            network = self.teach(np.setdiff1d(frames, held), dropout, steps)
            batches = np.array_split(held, len(held) // _BATCH + 1)
            outputs = [network.forward(self.scaled[self.lagged[batch]])[-1] for batch in batches]
            return float(np.mean(self._error(np.vstack(outputs), held) ** 2))

        return min(_DROPOUTS, key=held_out_error)

    def teach(self, frames: Ints, dropout: float, steps: int) -> Network:
        settings, channels = self.settings, self.scaled.shape[1]
        generator = np.random.default_rng(settings.seed)
        sizes = [*settings.hidden, self.wanted.shape[1]]
        shape = self.lagged.shape[1], channels
        network = Network.random(shape, self.features, sizes, settings.activation, generator)

        def gradients() -> list[Array]:
            batch = frames[generator.integers(len(frames), size=_BATCH)]
            inputs = self.scaled[self.lagged[batch]]
            inputs *= (generator.random((_BATCH, 1, channels)) >= dropout) / np.float32(1 - dropout)
            layers = network.forward(inputs)
            return network.gradients(inputs, layers, self._error(layers[-1], batch) / _BATCH)

        descend(network.parameters, gradients, steps, _RATE, _DECAY)
        return network

    def operations(self, network: Network) -> list[Operation]:
        history = self.lagged.shape[1]
        first, *rest = (
            Affine(weights.T.astype(float), bias.astype(float))
            for weights, bias in zip(network.weights, network.biases, strict=True)
        )
        operations: list[Operation] = []
        if network.projection is not None:
            zeros = np.zeros(network.projection.shape[1])
            operations += [self.spread.unscaled(network.projection.T, zeros), History(history, zeros), first]
        else:
            operations += [History(history, self.spread.mean)] if history > 1 else []
            operations.append(self.spread.repeated(history).unscaled(first.weights, first.bias))
        for layer in rest:
            operations += [Function(network.activation), layer]
        return operations

    def _error(self, outputs: Array, frames: Ints) -> Array:
        """The gradient at the outputs of the cross-entropy, or of half the squared error."""
        answers = softmax(outputs, axis=1) if isinstance(self.settings, MLPClassifier) else outputs
        error: Array = answers - self.wanted[frames]
        return error
