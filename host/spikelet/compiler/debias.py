"""Tracking and removing a velocity bias during use, with no labels.

A subject pushes against a bias, so it does not show in the mean of all outputs. It does in the fast ones,
which come mostly in the direction that the bias helps (Jarosiewicz et al. 2015).

Nothing wraps: an output and the estimate's whole part are within 2^15, the rate is at most 2^15, and the
estimate is clamped to 2^29.
"""

from dataclasses import dataclass

import numpy as np

from spikelet.arrays import Bools, Floats, Ints
from spikelet.compiler.bounds import require, require_at_most
from spikelet.compiler.calibration import FULL_SCALE
from spikelet.compiler.shaping import WEIGHT_BITS, WEIGHT_NORM
from spikelet_wire.tables import BIAS_BITS
from spikelet_wire.tuning import DEBIAS_BITS, DEBIAS_FROZEN, DEBIAS_OFF

MAX_OUTPUTS = 16
STEP_SHIFT = DEBIAS_BITS - BIAS_BITS
LARGEST_ESTIMATE = FULL_SCALE << BIAS_BITS

_FAST_QUANTILE = 0.66
_LISTED_FRAMES = 4096  # at a time, as Python's integers take several times the memory


@dataclass(frozen=True, eq=False)
class Debias:
    fast_speed: int  # only outputs faster than this move the estimate

    @classmethod
    def of(cls, fast_speed: float, speed_unit: float) -> "Debias":
        return cls(int(min(round(fast_speed / speed_unit), WEIGHT_NORM)))

    def check(self, outputs: int) -> None:
        require_at_most(MAX_OUTPUTS, outputs, "outputs to keep free of bias")
        require(0 <= self.fast_speed <= WEIGHT_NORM, "the speed of a fast movement is sane")

    def run(self, outputs: Ints, artefact: Bools, speed_weights: Ints, setting: Ints) -> Ints:
        """The outputs less the estimate, which starts at zero, and which a restart leaves as it is."""
        corrected, weights = outputs.copy(), speed_weights.tolist()
        half, step_half, fast_squared = 1 << BIAS_BITS - 1, 1 << STEP_SHIFT - 1, self.fast_speed**2
        estimate, previous, axes = [0] * len(weights), -1, range(len(weights))
        frames = np.flatnonzero(setting != DEBIAS_OFF)
        # Each frame depends on the last, and plain integers are quicker than NumPy at so few values.
        for block in np.array_split(frames, len(frames) // _LISTED_FRAMES + 1):
            velocities, rates = outputs[block].tolist(), (setting[block] - DEBIAS_FROZEN) * ~artefact[block]
            for frame, velocity, rate in zip(block.tolist(), velocities, rates.tolist(), strict=True):
                if frame != previous + 1:
                    estimate = [0] * len(weights)
                previous, squares = frame, 0
                for axis in axes:
                    velocity[axis] = _clamp(velocity[axis] - (estimate[axis] + half >> BIAS_BITS), FULL_SCALE)
                    squares += (velocity[axis] * weights[axis] >> WEIGHT_BITS) ** 2
                if squares > fast_squared:
                    for axis in axes:
                        step = velocity[axis] * rate + step_half >> STEP_SHIFT
                        estimate[axis] = _clamp(estimate[axis] + step, LARGEST_ESTIMATE)
            corrected[block] = np.reshape(velocities, (-1, len(weights)))
        return corrected


def fast_speed(decoded: Floats) -> float:
    """From calibration's outputs, the speed above which a movement counts as fast."""
    return float(np.quantile(np.linalg.norm(decoded, axis=1), _FAST_QUANTILE))


def _clamp(value: int, limit: int) -> int:
    return limit if value > limit else -limit if value < -limit else value
