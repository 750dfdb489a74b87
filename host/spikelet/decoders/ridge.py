"""Ridge regression on a history of frames, with the penalty chosen on contiguous held-out blocks.

The matrix of frames by lagged channels is never held whole, so memory does not grow with the history.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.linalg import LinearOperator, cg

from spikelet.arrays import Array, Floats, Ints
from spikelet.compiler.operations import Affine, History
from spikelet.compiler.operations.history import Convolution
from spikelet.compiler.timeline import Timeline
from spikelet.decoders.base import INNER_FOLDS, MAX_HISTORY, whole_number
from spikelet.decoders.spread import Spread, blocks
from spikelet.errors import ModelError
from spikelet.recordings.recording import known

Penalty = Annotated[float | None, "The ridge penalty, in place of a validated one."]

_STEP = 10**0.5  # between the penalties tried, which are per frame and on scaled channels
_MOST_PENALTY = 1e4
_WORTHWHILE = 0.9995  # of the error, for a weaker penalty to be taken
_FEWEST_SHRUNK = 3  # weights; with fewer, shrinking cannot improve on least squares
_POPULATION_CHANNELS = 8
_USUAL_HISTORY = 10
_LEAST_PENALTY = 1e-10  # keeps duplicate channels solvable
_MOST_FACTORED = 2500  # inputs; past this a Gram matrix costs more than iterating


class Design:
    """Scaled, centred channels at each lag, then a 1. Before a restart a channel reads as its mean."""

    def __init__(self, rates: Array, age: Ints, history: int) -> None:
        self.rates, self.age = rates, age
        self.history = whole_number("history", history, 1, MAX_HISTORY)
        self.spread = Spread.of(rates)
        self.width = history * rates.shape[1] + 1

    def moments(self, targets: Floats, frames: Ints) -> Floats:
        """The sums of products, over `frames`, of the design's columns and then the targets'.

        Two lags have the same sums as the two before them, but for frames at the edges of stretches. So only
        products with the newest bin are worked out in full.
        """
        channels, lagged = self.rates.shape[1], self.width - 1
        moments = np.zeros((self.width + targets.shape[1],) * 2)
        unlagged = np.r_[:channels, lagged : len(moments)]
        moments[unlagged] = self._unlagged_moments(targets, frames)
        moments[:, unlagged] = moments[unlagged].T
        edges = self._edge_moments(frames)
        for older in range(channels, lagged, channels):
            newer = slice(older - channels, older)
            moments[older : older + channels, channels:lagged] = moments[newer, : len(edges)] + edges[newer]
        return moments

    def _unlagged_moments(self, targets: Floats, frames: Ints) -> Floats:
        """The rows of `moments` for the newest bin, the 1 and the targets."""
        channels, lead = self.rates.shape[1], self.history - 1
        wanted = np.zeros(len(self.rates), bool)
        wanted[frames] = True
        own = np.zeros((channels + 1 + targets.shape[1],) * 2)
        earlier = np.zeros((lead, len(own), channels))
        for block in blocks(frames[-1] + 1 - frames[0], channels):
            start, stop = frames[0] + block.start, frames[0] + block.stop
            scaled = self.spread.scaled(self.rates[np.arange(start - lead, stop).clip(min=0)])
            now = np.column_stack([scaled[lead:], np.ones(stop - start), targets[start:stop]])
            now[~wanted[start:stop]] = 0
            own += now.T @ now
            for lag in range(1, self.history):
                now[self.age[start:stop] == lag - 1] = 0
                earlier[lag - 1] += now.T @ scaled[lead - lag : -lag]
        return np.hstack([own[:, :channels], *earlier, own[:, channels:]])

    def _edge_moments(self, frames: Ints) -> Floats:
        """What the sums of products of lags gain when both lags are one longer."""
        lags = np.arange(self.history - 1)
        change = np.zeros((len(lags) * self.rates.shape[1],) * 2)
        signs = np.zeros(len(self.rates), np.int8)
        signs[frames[self.age[frames] > 0] - 1] += 1
        signs[frames] -= 1
        for sign in (1, -1) if len(lags) else ():
            edges = np.flatnonzero(signs == sign)[:, None]
            for block in blocks(len(edges), len(change)):
                rows = self.spread.scaled(self.rates[np.maximum(edges[block] - lags, 0)])
                rows[self.age[edges[block]] < lags] = 0
                rows = rows.reshape(len(rows), -1)
                change += sign * (rows.T @ rows)
        return change

    def times(self, weights: Floats) -> Floats:
        """The whole design times `weights`, which are inputs by outputs."""
        history, affine = History(self.history, self.spread.mean), Affine(*self.in_raw_units(weights))
        return Convolution(history, affine).run(Timeline(self.age), self.rates)

    def transposed_times(self, values: Floats) -> Floats:
        ahead = np.hstack([advanced(values, lag, self.age, 0.0) for lag in range(self.history)])
        raw = sum(ahead[part].T @ self.rates[part].astype(float) for part in blocks(*self.rates.shape))
        scaled = (raw - np.outer(ahead.sum(axis=0), self.spread.mean)) * self.spread.soft_gain
        by_lag = scaled.reshape(self.history, values.shape[1], -1).swapaxes(1, 2)
        return np.vstack([by_lag.reshape(-1, values.shape[1]), values.sum(axis=0)])

    def in_raw_units(self, weights: Floats) -> tuple[Floats, Floats]:
        """The coefficients, outputs by inputs, and the intercept that do the same to raw rates."""
        return self.spread.repeated(self.history).in_raw_units(weights[:-1].T, weights[-1])

    @cached_property
    def penalty_weights(self) -> Floats:
        """Each weight's share of the penalty. The intercept is free.

        It falls halfway between evenly on scaled channels and evenly on raw ones. Validation can seldom
        tell those two apart, and either alone does worse on some recordings.
        """
        scale = self.spread.soft_scale
        return np.append(np.tile(np.sqrt(np.mean(scale**2)) / scale, self.history), 0.0)


@dataclass(frozen=True)
class Ridge:
    design: Design
    weights: Floats
    penalty: float
    error: float  # held-out, as a share of the targets' variance; NaN if the penalty was not searched

    @property
    def in_raw_units(self) -> tuple[Floats, Floats]:
        return self.design.in_raw_units(self.weights)


def fit_ridge(
    rates: Array,
    targets: Floats,
    age: Ints,
    history: int = 1,
    penalty: float | None = None,
    least: float = 1e-7,
) -> Ridge:
    """Minimise the mean squared error plus `penalty` times the squared weights of scaled channels.

    With no penalty given, validation chooses one above `least`.
    """
    if penalty is not None and not 0 <= penalty < np.inf:
        raise ModelError(f"The ridge penalty must be 0 or more, not {penalty}.")
    design = Design(rates, age, history)
    frames = np.flatnonzero(known(targets))
    spread = Spread.of(targets[frames])
    standard = np.nan_to_num((targets - spread.mean) / spread.deviation)
    parts = np.array_split(frames, min(INNER_FOLDS, len(frames)))
    equations = (_Factored if design.width <= _MOST_FACTORED else _Iterated)(design, standard, parts)
    error = np.nan
    if penalty is None and design.width - 1 < _FEWEST_SHRUNK:
        penalty = 0.0
    if penalty is None:
        error, penalty = _search_penalty(equations.held_out_error, least)
    weights = equations.solve(max(penalty, _LEAST_PENALTY)) * spread.deviation
    weights[-1] += spread.mean
    return Ridge(design, weights, penalty, error)


def usual_history(rates: Array, targets: Floats) -> int:
    """Ten bins for a population that drives a smooth movement, and one for a table of separate cases."""
    values = targets[known(targets)]
    smooth = np.mean(np.diff(values, axis=0) ** 2) < values.var(axis=0).mean()  # correlation over 1/2
    return _USUAL_HISTORY if smooth and rates.shape[1] >= _POPULATION_CHANNELS else 1


def advanced(values: Floats, lag: int, age: Ints, fill: float) -> Floats:
    """Each frame's values from `lag` frames later, or `fill` where a restart or the end comes first."""
    return np.roll(np.where((age >= lag)[:, None], values, fill), -lag, axis=0)


def _search_penalty(held_out_error: Callable[[float], float], least: float) -> tuple[float, float]:
    """The error and the penalty where the slope levels out, starting from a penalty of 1."""
    error, penalty = held_out_error(1.0), 1.0
    # A weaker penalty must earn its place, since large weights that cancel cost fixed-point precision.
    for step, enough in ((1 / _STEP, _WORTHWHILE), (_STEP, 1.0)):
        while least < penalty * step < _MOST_PENALTY:
            lower = held_out_error(penalty * step)
            if not lower < enough * error:
                break
            error, penalty = lower, penalty * step
        if penalty != 1.0:
            break
    return error, penalty


class _Factored:
    """The normal equations of each block, so that leaving one out is a subtraction."""

    def __init__(self, design: Design, targets: Floats, parts: Sequence[Ints]) -> None:
        self.design = design
        self.moments = [design.moments(targets, frames) for frames in parts]
        self.total = sum(self.moments[1:], self.moments[0])

    def solve(self, penalty: float, without: Floats | float = 0.0) -> Floats:
        width = self.design.width
        moments = self.total - without
        gram = moments[:width, :width]
        gram[np.diag_indices(width)] += penalty * gram[-1, -1] * self.design.penalty_weights
        weights: Floats = cho_solve(cho_factor(gram.T, check_finite=False), moments[:width, width:])
        return weights

    def held_out_error(self, penalty: float) -> float:
        error = 0.0
        for moments in self.moments:
            weights = self.solve(penalty, moments)
            residual = np.vstack([weights, -np.eye(weights.shape[1])])
            error += (residual * (moments @ residual)).sum(axis=0).mean()
        return float(error / self.total[self.design.width - 1, self.design.width - 1])


class _Iterated:
    """Conjugate gradients, each solution starting from the last. Only the last block is held out."""

    def __init__(self, design: Design, targets: Floats, parts: Sequence[Ints]) -> None:
        self.design, self.targets, self.parts = design, targets, parts
        self.weights = np.zeros((design.width, targets.shape[1]))

    def solve(self, penalty: float, parts: slice = slice(None), tolerance: float = 1e-6) -> Floats:
        design, shape = self.design, self.weights.shape
        frames = np.concatenate(self.parts[parts])
        share = np.bincount(frames, minlength=len(self.targets))[:, None] / len(frames)

        def normal(flat: Floats) -> Floats:
            weights = flat.reshape(shape)
            fitted = design.transposed_times(share * design.times(weights))
            return (fitted + penalty * design.penalty_weights[:, None] * weights).ravel()

        operator = LinearOperator((self.weights.size,) * 2, normal, dtype=float)
        wanted = design.transposed_times(share * self.targets).ravel()
        self.weights = cg(operator, wanted, self.weights.ravel(), rtol=tolerance, maxiter=500)[0].reshape(
            shape
        )
        return self.weights

    def held_out_error(self, penalty: float) -> float:
        fitted = self.design.times(self.solve(penalty, slice(-1), tolerance=1e-3))
        return float(np.mean((fitted - self.targets)[self.parts[-1]] ** 2))
