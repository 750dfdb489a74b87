"""The Kalman filter, in its steady state."""

from contextlib import suppress
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from spikelet.arrays import Array, Bools, Floats
from spikelet.compiler import series
from spikelet.compiler.operations import Feedback, Operation
from spikelet.decoders.base import Regressor, affine
from spikelet.decoders.covariance import noise_covariance
from spikelet.decoders.spread import Spread, blocks
from spikelet.errors import DataError, ModelError
from spikelet.recordings.recording import known

_MOST_DOUBLINGS = 30
_LEAST_NOISE = 1e-9  # of a channel's own variance
_LEAST_SINGULAR = 1e-6  # of the largest singular value of the states; less is a duplicate column
_SETTLED = 1e-9  # the gain's relative change
_JITTER = 1e-6  # on unit variances: keeps duplicate channels and noise-free states solvable


class Kalman(Regressor):
    """The state is the targets, then the position if `fit` is given one. The outputs are the targets.

    With x the state less `state_mean_`, and z the rates less `mean_`, all in the user's units:

        x = transition_ @ previous x + noise of transition_covariance_
        z = observation_ @ x + noise of observation_covariance_

    A restart returns the state to `initial_state_`.
    """

    @classmethod
    def from_matrices(
        cls,
        A: ArrayLike,
        W: ArrayLike,
        C: ArrayLike,
        Q: ArrayLike,
        *,
        mean: ArrayLike = 0.0,
        state_mean: ArrayLike = 0.0,
        initial_state: ArrayLike | None = None,
        outputs: ArrayLike | None = None,
    ) -> Self:
        """A filter from your own transition A with noise W, and observation C with noise Q, in your units.

        `mean` and `state_mean` are what you subtracted from the rates and the state before fitting those.
        `outputs` lists the places in the state to answer with; by default, all.
        """
        kalman, observation = cls(), np.array(C, dtype=float, ndmin=2)
        channels, states = observation.shape[:2]
        kalman.n_features_in_, kalman._one_dimensional = channels, False
        kalman.observation_ = _shaped("C", observation, channels, states)
        kalman.transition_ = _shaped("A", A, states, states)
        kalman.transition_covariance_ = _shaped("W", W, states, states)
        kalman.observation_covariance_ = _shaped("Q", Q, channels, channels)
        kalman.mean_, kalman.state_mean_ = (
            _shaped("mean", mean, channels),
            _shaped("state_mean", state_mean, states),
        )
        kalman.outputs_ = np.arange(states) if outputs is None else np.ravel(outputs)
        if kalman.outputs_.dtype.kind not in "iu" or not np.isin(kalman.outputs_, range(states)).all():
            raise ModelError(f"outputs must list places in the state, from 0 to {states - 1}.")
        step_variance = np.diag(kalman.transition_covariance_)
        constant = (kalman.transition_ == np.eye(states)).all(axis=1) & (step_variance == 0)
        if constant.any() and initial_state is None:
            raise ModelError(
                f"Place {constant.argmax()} of the state never changes. Give its value in initial_state."
            )
        first = kalman.state_mean_ if initial_state is None else initial_state
        kalman.initial_state_ = _shaped("initial_state", first, states).copy()
        kalman._state_scale = np.sqrt(np.where(step_variance > 0, step_variance, 1.0))
        kalman.gain_ = kalman._steady_gain()
        return kalman

    def fit(self, X: Any, y: Any, restarts: Bools | None = None, position: Any = None) -> Self:
        rates = self._rates(X, fitting=True)
        targets = self._targets(y, len(rates))
        states = targets if position is None else np.column_stack([targets, position])
        usable = known(states)
        follows = np.flatnonzero(usable & np.roll(usable, 1) & (series.ages(len(rates), restarts) > 0))
        if len(follows) <= 2 * states.shape[1]:
            raise DataError(
                f"A Kalman filter learns from consecutive frames with known targets and position, and only "
                f"{len(follows)} frames follow another. Use ole for separate cases."
            )
        # Shrinkage and jitter treat all values alike, so the regressions are on scaled ones.
        rates = rates if usable.all() else rates[usable]
        spread, channels = Spread.of(states[usable]), Spread.of(rates)
        states = (states - spread.mean) / spread.deviation
        transition = (np.linalg.pinv(states[follows - 1], _LEAST_SINGULAR) @ states[follows]).T
        steps = states[follows] - states[follows - 1] @ transition.T
        step_covariance = steps.T @ steps / len(steps) + _JITTER * np.eye(states.shape[1])
        observation, noise = _observation(states[usable], rates, channels)

        state_scale, channel_scale = spread.deviation, channels.soft_scale
        self.state_mean_, self.initial_state_ = spread.mean, spread.mean.copy()
        self.mean_, self.outputs_ = channels.mean, np.arange(targets.shape[1])
        self.transition_ = transition * np.outer(state_scale, 1 / state_scale)
        self.transition_covariance_ = step_covariance * np.outer(state_scale, state_scale)
        self.observation_ = observation * np.outer(channel_scale, 1 / state_scale)
        self.observation_covariance_ = noise * np.outer(channel_scale, channel_scale)
        self._state_scale = state_scale
        self.gain_ = self._steady_gain()
        return self

    @property
    def gain_(self) -> Floats:
        """States by channels. It can be edited, and is solved again after an edit to the four matrices."""
        if not all(map(np.array_equal, self._solved_for, self._matrices())):
            self.gain_ = self._steady_gain()
        return self._gain

    @gain_.setter
    def gain_(self, gain: Floats) -> None:
        self._gain, self._solved_for = np.asarray(gain, dtype=float), self._matrices()

    def _matrices(self) -> list[Floats]:
        """Copies of A, W, C and Q for a state of unit size, which keeps the arithmetic well conditioned."""
        scale = self._state_scale
        return [
            self.transition_ * np.outer(1 / scale, scale),
            self.transition_covariance_ / np.outer(scale, scale),
            self.observation_ * scale,
            np.array(self.observation_covariance_, dtype=float),
        ]

    def _operations(self) -> list[Operation]:
        transition, _, observation, _ = self._matrices()
        scale, outputs = self._state_scale, self.outputs_
        gain = self.gain_ / scale[:, None]
        carried = (np.eye(len(scale)) - gain @ observation) @ transition
        # A position that feeds no output is left out, as it would grow past any fixed-point range.
        kept = np.isin(np.arange(len(scale)), outputs)
        for _ in scale:
            kept |= carried[kept].any(axis=0)
        initial = (self.initial_state_ - self.state_mean_) / scale
        return [
            affine(gain[kept], -gain[kept] @ self.mean_),
            Feedback(carried[np.ix_(kept, kept)], initial[kept]),
            affine(np.diag(scale)[np.ix_(outputs, kept)], self.state_mean_[outputs]),
        ]

    def _steady_gain(self) -> Floats:
        """Solved in information form, whose size is the state's and not the array's."""
        transition, step_covariance, observation, noise = self._matrices()
        _require_covariance("transition", step_covariance)
        _require_covariance("observation", noise)
        # Silent and duplicate channels make a lab's own Q singular.
        floor = np.where(np.diag(noise) > 0, _LEAST_NOISE * np.diag(noise), 1)
        weighted = np.linalg.solve(noise + np.diag(floor), observation).T
        gain = _settled_gain(transition, step_covariance, observation, weighted)
        return gain * self._state_scale[:, None]


def _settled_gain(transition: Floats, prior: Floats, observation: Floats, weighted: Floats) -> Floats:
    """The Riccati recursion by the doubling algorithm: each pass doubles the frames that have gone by.

    SciPy's solver needs the covariance to settle. With a constant in the state, or a position that the
    rates do not show, only the gain does.
    """
    information, identity = weighted @ observation, np.eye(len(transition))
    gathered, gain = information, np.full(weighted.shape, np.inf)
    with np.errstate(over="raise", invalid="raise"), suppress(FloatingPointError, np.linalg.LinAlgError):
        for _ in range(_MOST_DOUBLINGS):
            damping = np.linalg.inv(identity + prior @ gathered)
            prior, gathered, transition = (
                prior + transition @ damping @ prior @ transition.T,
                gathered + transition.T @ gathered @ damping @ transition,
                transition @ damping @ transition,
            )
            before, gain = gain, np.linalg.solve(identity + prior @ information, prior @ weighted)
            if np.abs(gain - before).max() <= _SETTLED * np.abs(gain).max():
                return np.asarray(gain, dtype=float)
    raise DataError(
        "The Kalman filter never settles: its state grows in a way that the rates do not show. Use wiener."
    )


def _shaped(name: str, values: ArrayLike, *shape: int) -> Floats:
    """A number stands for a vector of it. MATLAB's rows and columns are both vectors."""
    array = np.array(values, dtype=float)
    array = np.full(shape, array) if array.ndim == 0 and len(shape) == 1 else array
    if np.squeeze(array).shape != tuple(size for size in shape if size > 1):
        raise ModelError(f"C is channels by states, so {name} must have shape {shape}, not {array.shape}.")
    if not np.isfinite(array).all():
        raise ModelError(f"{name} holds NaN or infinity.")
    return array.reshape(shape)


def _require_covariance(name: str, matrix: Floats) -> None:
    tolerance = _JITTER * np.abs(matrix).max()
    if np.abs(matrix - matrix.T).max() > tolerance or np.linalg.eigvalsh(matrix).min() < -tolerance:
        raise ModelError(f"The {name} covariance must be symmetric, with no negative variance.")


def _observation(states: Floats, rates: Array, channels: Spread) -> tuple[Floats, Floats]:
    """The least-squares matrix from the states to the scaled rates, and the covariance of what it leaves."""
    inverse, parts = np.linalg.pinv(states, _LEAST_SINGULAR), blocks(*rates.shape)
    matrix = np.sum([inverse[:, part] @ channels.scaled(rates[part]) for part in parts], axis=0)
    noise = noise_covariance(channels.scaled(rates[part]) - states[part] @ matrix for part in parts)
    return matrix.T, noise + _JITTER * np.eye(len(noise))
