"""The Kalman filter, in its steady state."""

from typing import Any, Self

import numpy as np
from scipy.linalg import solve_discrete_are
from sklearn.covariance import ledoit_wolf

from spikelet.arrays import Array, Bools, Floats, Ints
from spikelet.compiler import series
from spikelet.compiler.graph import Affine, Feedback, Graph
from spikelet.decoders.base import Regressor
from spikelet.decoders.scaling import Spread
from spikelet.errors import DataError
from spikelet.recordings.recording import known

_JITTER = 1e-6  # on unit variances: keeps duplicate channels and noise-free states solvable


class Kalman(Regressor):
    """The state is the targets, then the position if `fit` is given one. The outputs are the targets.

    The fitted matrices (`transition_`, `drift_`, `observation_`, `noise_`, `gain_`) are for states of zero
    mean and unit variance, and softly scaled channels. A restart returns the state to its mean.
    """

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
        spread, channels = Spread.of(states[usable]), Spread.of(rates[usable])
        states = (states - spread.mean) / spread.deviation
        self._identify(states, channels.scaled(rates[usable]), usable, follows)
        size, outputs = states.shape[1], targets.shape[1]
        carried = (np.eye(size) - self.gain_ @ self.observation_) @ self.transition_
        self.graph_ = Graph(
            channels.unscaled(self.gain_, np.zeros(size)),
            Feedback(carried, np.zeros(size)),
            Affine(np.diag(spread.deviation)[:outputs], spread.mean[:outputs]),
        )
        return self

    def _identify(self, states: Floats, rates: Floats, usable: Bools, follows: Ints) -> None:
        self.transition_, steps = _regress(states[follows - 1], states[follows])
        self.observation_, residuals = _regress(states[usable], rates)
        self.drift_ = steps.T @ steps / len(steps) + _JITTER * np.eye(states.shape[1])
        self.noise_ = ledoit_wolf(residuals, assume_centered=True)[0] + _JITTER * np.eye(rates.shape[1])
        self.gain_ = _steady_gain(self.transition_, self.drift_, self.observation_, self.noise_)


def _regress(causes: Floats, effects: Floats) -> tuple[Floats, Floats]:
    matrix: Array = np.linalg.lstsq(causes, effects, rcond=1e-6)[0].T
    return matrix, effects - causes @ matrix.T


def _steady_gain(transition: Floats, drift: Floats, observation: Floats, noise: Floats) -> Floats:
    """Solved in information form, whose size is the state's and not the array's."""
    weighted = np.linalg.solve(noise, observation).T
    information, identity = weighted @ observation, np.eye(len(drift))
    values, vectors = np.linalg.eigh(information)
    try:
        prior = solve_discrete_are(transition.T, vectors * np.sqrt(np.maximum(values, 0)), drift, identity)
    except np.linalg.LinAlgError as error:
        raise DataError(
            "The Kalman filter never settles: the targets or the position grow in a way that the rates "
            "do not show. Use wiener."
        ) from error
    gain: Floats = np.linalg.solve(identity + prior @ information, prior @ weighted)
    return gain
