"""Multi-layer perceptrons, for targets and for classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self, get_args

import numpy as np
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from spikelet.arrays import Array, Floats, Ints
from spikelet.compiler.graph import Affine, Function, History, Operation
from spikelet.decoders.backpropagation import Network, descend
from spikelet.decoders.base import Classifier, Regressor, inner_folds, whole_number
from spikelet.decoders.ridge import MAX_HISTORY, usual_history
from spikelet.decoders.scaling import Spread, blocks
from spikelet.errors import ModelError
from spikelet.recordings.recording import known

Activation = Literal["relu", "tanh", "sigmoid"]

MAX_UNITS = 1024
_BATCH = 128
_FEWEST_STEPS = 2000
_RATE = 0.005
_RESTRAINTS = ((0.3, 0.3), (0.02, 0.3), (0.1, 1.0), (0.2, 3.0))  # dropout and decay; the safest first
_FEWEST_HELD = 50  # frames to choose among those by
_FEWEST_DROPPED = 8  # channels; with fewer, each may be the only one to carry what it does


class MLP(Regressor):
    """Channels projected to `projection` features, `history` bins of those, then `hidden` layers.

    The projection is learned with the rest, and keeps many channels and a long history small enough for a
    board. Left as None, `history` suits the data, and validation chooses the weights' `decay` and `dropout`,
    the share of channels hidden from each training example.
    """

    def __init__(
        self,
        hidden: Sequence[int] = (32, 16),
        history: int | None = None,
        projection: int = 12,
        activation: Activation = "relu",
        dropout: float | None = None,
        decay: float | None = None,
        seed: int = 0,
    ) -> None:
        self.hidden = hidden
        self.history = history
        self.projection = projection
        self.activation = activation
        self.dropout = dropout
        self.decay = decay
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
        self.dropout_, self.decay_ = lesson.best_restraint(
            frames, frames[len(frames) * 4 // 5 :], _FEWEST_STEPS
        )
        *front, last = lesson.operations(lesson.teach(frames, self.dropout_, self.decay_, steps))
        assert isinstance(last, Affine)
        deviation = np.sqrt(spread.variance)
        return [*front, Affine(last.weights * deviation[:, None], last.bias * deviation + spread.mean)]


class MLPClassifier(Classifier):
    """`hidden` layers on one frame, trained on the cross-entropy. `dropout` and `decay` are as in `MLP`."""

    def __init__(
        self,
        hidden: Sequence[int] = (32,),
        activation: Activation = "relu",
        dropout: float | None = None,
        decay: float | None = None,
        reject: float = 0.0,
        seed: int = 0,
    ) -> None:
        self.hidden = hidden
        self.activation = activation
        self.dropout = dropout
        self.decay = decay
        self.reject = reject
        self.seed = seed

    def _learn(self, rates: Array, codes: Ints) -> list[Operation]:
        frames = np.arange(len(rates))
        lesson = _Lesson.of(self, rates, np.eye(len(self.classes_))[codes], frames, 1, None)
        steps = int(np.clip(len(frames) // 3, 400, 4000))
        folds = inner_folds(codes)
        held = frames[folds[0]] if folds else frames[:0]
        self.dropout_, self.decay_ = lesson.best_restraint(frames, held, steps // 2)
        return lesson.operations(lesson.teach(frames, self.dropout_, self.decay_, steps))

    def _settled(self) -> Self:
        copy: Self = super()._settled().set_params(dropout=self.dropout_, decay=self.decay_)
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
        if settings.activation not in get_args(Activation):
            raise ModelError(f"activation must be relu, tanh or sigmoid, not {settings.activation}.")
        if not (0 <= (settings.dropout or 0) < 1 and 0 <= (settings.decay or 0) <= 100):
            raise ModelError("dropout must be from 0 to below 1, and decay from 0 to 100.")
        spread = Spread.of(rates)
        scaled = np.zeros((len(rates) + 1, rates.shape[1]), np.float32)
        for part in blocks(*rates.shape):
            scaled[part] = spread.scaled(rates[part])
        lags = np.arange(history)
        lagged = np.where(age[:, None] >= lags, np.arange(len(rates))[:, None] - lags, -1)
        return cls(settings, spread, scaled, lagged, wanted.astype(np.float32), features)

    def best_restraint(self, frames: Ints, held: Ints, steps: int) -> tuple[float, float]:
        dropout, decay = self.settings.dropout, self.settings.decay
        if dropout is None and self.scaled.shape[1] < _FEWEST_DROPPED:
            dropout = 0.0
        pairs = [(a if dropout is None else dropout, b if decay is None else decay) for a, b in _RESTRAINTS]
        if len(held) < _FEWEST_HELD or len(set(pairs)) == 1:
            return pairs[0]

        def held_out_error(restraint: tuple[float, float]) -> float:
            network = self.teach(np.setdiff1d(frames, held), *restraint, steps)
            batches = np.array_split(held, len(held) // _BATCH + 1)
            outputs = [network.forward(self.scaled[self.lagged[batch]])[-1] for batch in batches]
            return float(np.mean(self._error(np.vstack(outputs), held) ** 2))

        return min(dict.fromkeys(pairs), key=held_out_error)

    def teach(self, frames: Ints, dropout: float, decay: float, steps: int) -> Network:
        settings, channels = self.settings, self.scaled.shape[1]
        generator = np.random.default_rng(settings.seed)
        sizes = [*settings.hidden, self.wanted.shape[1]]
        shape = self.lagged.shape[1], channels
        network = Network.random(shape, self.features, sizes, settings.activation == "relu", generator)

        def gradients() -> list[Array]:
            batch = frames[generator.integers(len(frames), size=_BATCH)]
            inputs = self.scaled[self.lagged[batch]]
            inputs *= (generator.random((_BATCH, 1, channels)) >= dropout) / np.float32(1 - dropout)
            layers = network.forward(inputs)
            return network.gradients(inputs, layers, self._error(layers[-1], batch) / _BATCH)

        # Threads would round these small products differently, and a seed would give another model.
        with threadpool_limits(1):
            descend(network.parameters, gradients, steps, _RATE, decay)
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
            operations += [*_unit(self.settings.activation, layer.weights.shape[1]), layer]
        return operations

    def _error(self, outputs: Array, frames: Ints) -> Array:
        """The gradient at the outputs of the cross-entropy, or of half the squared error."""
        answers = softmax(outputs, axis=1) if isinstance(self.settings, MLPClassifier) else outputs
        error: Array = answers - self.wanted[frames]
        return error


def _unit(activation: Activation, width: int) -> list[Operation]:
    """Sigmoid units learn slowly, so they are trained as tanh, which is `2 * sigmoid(2 * x) - 1`."""
    if activation != "sigmoid":
        return [Function(activation)]
    double = 2 * np.eye(width)
    return [Affine(double, np.zeros(width)), Function("sigmoid"), Affine(double, -np.ones(width))]
