"""Least-squares decoders."""

from spikelet.arrays import Array, Floats, Ints
from spikelet.compiler.graph import Operation
from spikelet.decoders.base import Regressor
from spikelet.decoders.ridge import fit_ridge


class Wiener(Regressor):
    """Ridge regression on the last `history` bins of every channel, the current one included.

    Left as None, the penalty is chosen by validation; 0 gives ordinary least squares.
    """

    def __init__(self, history: int = 10, penalty: float | None = None) -> None:
        self.history = history
        self.penalty = penalty

    def _learn(self, rates: Array, targets: Floats, age: Ints) -> list[Operation]:
        ridge = fit_ridge(rates, targets, age, self.history, self.penalty)
        affine = ridge.design.affine(ridge.weights)
        self.coef_, self.intercept_, self.penalty_ = affine.weights, affine.bias, ridge.penalty
        return ridge.operations


class OLE(Wiener):
    """The optimal linear estimator: a Wiener filter on the current bin alone."""

    history = 1

    def __init__(self, penalty: float | None = None) -> None:
        self.penalty = penalty
