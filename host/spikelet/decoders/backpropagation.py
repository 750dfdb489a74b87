"""Training for a network whose first layer is one projection, shared by every lag of its history.

scikit-learn's networks have neither shared weights nor dropout, and noisy spike counts need both.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from spikelet.arrays import Array


@dataclass(frozen=True)
class Network:
    """Weights are inputs by outputs. Inputs are frames by lags by channels."""

    projection: Array | None
    weights: list[Array]
    biases: list[Array]
    relu: bool  # or else tanh

    @classmethod
    def random(
        cls,
        shape: tuple[int, int],
        features: int | None,
        sizes: list[int],
        relu: bool,
        generator: np.random.Generator,
    ) -> "Network":
        def matrix(inputs: int, outputs: int) -> Array:
            return generator.normal(0, (inputs + outputs) ** -0.5, (inputs, outputs)).astype(np.float32)

        lags, channels = shape
        weights = [matrix(*pair) for pair in pairwise([lags * (features or channels), *sizes])]
        biases = [np.zeros(size, np.float32) for size in sizes]
        return cls(matrix(channels, features) if features else None, weights, biases, relu)

    @property
    def parameters(self) -> list[Array]:
        return [*self.weights, *self.biases, *([] if self.projection is None else [self.projection])]

    def forward(self, inputs: Array) -> list[Array]:
        """The input of each layer, and last the outputs."""
        flat = inputs.reshape(-1, inputs.shape[2])
        layers = [(flat if self.projection is None else flat @ self.projection).reshape(len(inputs), -1)]
        for weights, bias in zip(self.weights, self.biases, strict=True):
            sums = layers[-1] @ weights + bias
            if weights is not self.weights[-1]:
                sums = np.maximum(sums, 0) if self.relu else np.tanh(sums)
            layers.append(sums)
        return layers

    def gradients(self, inputs: Array, layers: list[Array], error: Array) -> list[Array]:
        """The loss's gradient for each of `parameters`, from its gradient at the outputs."""
        weights: list[Array] = []
        biases: list[Array] = []
        for index in reversed(range(len(self.weights))):
            weights.insert(0, layers[index].T @ error)
            biases.insert(0, error.sum(axis=0))
            if index or self.projection is not None:
                error = error @ self.weights[index].T
            if index:
                error *= layers[index] > 0 if self.relu else 1 - layers[index] ** 2
        if self.projection is None:
            return weights + biases
        channels, features = self.projection.shape
        return [*weights, *biases, inputs.reshape(-1, channels).T @ error.reshape(-1, features)]


def descend(
    parameters: list[Array], gradients: Callable[[], list[Array]], steps: int, rate: float, decay: float
) -> None:
    """AdamW in place, with a rate that falls to nothing: the last weights are the ones to keep."""
    means = [np.zeros_like(parameter) for parameter in parameters]
    squares = [np.zeros_like(parameter) for parameter in parameters]
    for step in range(1, steps + 1):
        pace = rate * min(step / 50, 1 - step / (steps + 1))
        unbiased = pace * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for parameter, gradient, mean, square in zip(parameters, gradients(), means, squares, strict=True):
            gradient += 1e-12  # keeps a dead unit's moments clear of slow subnormal numbers
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            if parameter.ndim > 1:
                parameter *= 1 - pace * decay
            parameter -= unbiased * mean / (np.sqrt(square) + 1e-8)
