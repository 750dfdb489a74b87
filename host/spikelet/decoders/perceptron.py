"""One layer of sigmoid units, for targets and for classes."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from spikelet.arrays import Array, Floats, Ints
from spikelet.compiler.graph import Affine, Function, Operation
from spikelet.decoders.base import Classifier, Regressor
from spikelet.decoders.discriminants import class_scores
from spikelet.decoders.ridge import fit_ridge, usual_history
from spikelet.decoders.scaling import Spread
from spikelet.errors import ModelError
from spikelet.recordings.recording import known


class Perceptron(Regressor):
    """`sigmoid(gain * (weights @ rates + bias))` for each target, stretched over that target's range.

    The weights are penalised as ridge regression's are, so a higher gain allows a steeper unit.
    """

    def __init__(self, gain: float = 1.0, history: int | None = None) -> None:
        self.gain = gain
        self.history = history

    def _learn(self, rates: Array, targets: Floats, age: Ints) -> list[Operation]:
        gain = _checked(self.gain)
        history = usual_history(rates, targets) if self.history is None else self.history
        usable = known(targets)
        low, span = targets[usable].min(axis=0), np.ptp(targets[usable], axis=0)
        wanted = (targets - low) / np.where(span > 0, span, 1)
        # Near its middle the sigmoid is the line 1/2 + x/4, so a ridge fit is a close start.
        ridge = fit_ridge(rates, 4 * wanted - 2, age, history)
        design, wanted = ridge.design, np.nan_to_num(wanted)
        penalty = ridge.penalty / gain**2 * design.shares[:, None]

        def loss(flat: Floats) -> tuple[float, Floats]:
            weights = flat.reshape(ridge.weights.shape)
            outputs = expit(design.times(weights))
            error = 4 * (outputs - wanted) * usable[:, None]
            slope = design.transposed_times(4 * error * outputs * (1 - outputs)) / usable.sum()
            value = (error**2).sum() / usable.sum() + (penalty * weights**2).sum()
            return value / 2, (slope + penalty * weights).ravel()

        found = minimize(loss, ridge.weights.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 50})
        drive = design.operations(found.x.reshape(ridge.weights.shape))
        return [*drive, Function("sigmoid"), Affine(np.diag(span), low)]


class PerceptronClassifier(Classifier):
    """A unit for each class, trained on the cross-entropy. A higher gain allows a steeper boundary."""

    def __init__(self, gain: float = 1.0, reject: float = 0.0) -> None:
        self.gain = gain
        self.reject = reject

    def _learn(self, rates: Array, codes: Ints) -> list[Operation]:
        spread = Spread.of(rates)
        units = LogisticRegression(C=_checked(self.gain) ** 2, max_iter=1000).fit(spread.scaled(rates), codes)
        return [spread.unscaled(*class_scores(units))]


def _checked(gain: float) -> float:
    if not 1e-3 <= gain <= 1e3:
        raise ModelError(f"gain must be from 0.001 to 1000, not {gain}.")
    return gain
