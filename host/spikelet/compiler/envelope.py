"""The limits after the last layer: continuous outputs stay near the movements that training saw.

Outputs are measured from their origin, which is the integer 0 and the point that run-time settings act about.
"""

from dataclasses import dataclass

import numpy as np

from spikelet.arrays import Array, Bools, Floats, Ints, by_column
from spikelet.compiler.bounds import Cell, require, require_table
from spikelet.compiler.calibration import widening
from spikelet.compiler.heads import ContinuousHead
from spikelet.compiler.scaling import Scaling
from spikelet.compiler.shaping import speeds

KEEP_BITS = 2
FACTOR_BITS = 14

_HOLD = 1 << KEEP_BITS
_FADE = _HOLD - 1
_PEAK_HEADROOM = 1.49  # under 1.5 even after rounding
_DECODED_HEADROOM = 1.1  # for a decoder that overshoots its targets
_LARGEST = Cell.I16.limits[1]


def origin_of(targets: Array) -> Floats:
    """Zero for a target that swings about it or rests near it, as velocity and force do. Else its middle."""
    least, median, greatest = np.quantile(targets, [0.001, 0.5, 0.999], axis=0)
    middle, half = (greatest + least) / 2, (greatest - least) / 2
    swings_about_zero = np.abs(middle) <= half / 2
    rests_near_zero = np.abs(median) <= np.abs(median - middle)
    origin: Floats = np.where(swings_about_zero | rests_near_zero, 0.0, middle)
    return origin


@dataclass(frozen=True, eq=False)
class Limits:
    """How far from `origin` each output, and the vector of them all, may go, in the user's units."""

    origin: Floats
    each: Floats
    speed: float

    @classmethod
    def of(cls, decoded: Floats, targets: Array | None, origin: Floats) -> "Limits":
        """From calibration's targets or, without them, from what the decoder made of its frames."""

        def peaks(values: Array) -> Floats:
            moved = by_column(values) - origin
            return np.append(np.abs(moved).max(axis=0), np.linalg.norm(moved, axis=1).max())

        trained = decoded if targets is None else targets
        limits = np.maximum(
            _PEAK_HEADROOM * widening(len(trained)) * peaks(trained), _DECODED_HEADROOM * peaks(decoded)
        )
        return cls(origin, limits[:-1], float(limits[-1]))


@dataclass(frozen=True, eq=False)
class Envelope:
    """Clamps each output, then shortens their vector to `speed_limit`.

    An artefact's outputs are not used. It gets a share of the frame before's, so that a velocity comes to
    rest and a position stays where it is.
    """

    limits: Ints
    speed_limit: int
    keep: Ints  # that share, with `KEEP_BITS` fraction bits

    @classmethod
    def of(cls, limits: Limits, outputs: Scaling, speed_unit: float) -> "Envelope":
        each = np.clip(np.rint(limits.each / outputs.scale), 1, _LARGEST).astype(np.int64)
        speed = int(np.clip(round(limits.speed / speed_unit), 1, _LARGEST))
        return cls(each, speed, np.where(limits.origin == 0, _FADE, _HOLD))

    def in_units_of(self, head: ContinuousHead) -> Limits:
        outputs = head.scaling
        return Limits(outputs.offset, self.limits * outputs.scale, self.speed_limit * head.speed_unit)

    def check(self, outputs: int) -> None:
        """No step enlarges a value, and a factor is at most 2^14, so every product fits 30 bits."""
        require_table(self.limits, (outputs,), 1, _LARGEST, "output limits")
        require_table(self.keep, (outputs,), 0, _HOLD, "shares kept")
        require(1 <= self.speed_limit <= _LARGEST, "the speed limit is sane")

    def run(self, outputs: Ints, artefact: Bools, age: Ints, speed_weights: Ints) -> tuple[Ints, Ints]:
        """The outputs, and how many limits each frame's reached."""
        outputs = by_column(outputs)
        limited = np.clip(outputs, -self.limits, self.limits)
        speed = speeds(limited, speed_weights)
        too_fast = speed > self.speed_limit
        reached = np.bincount(np.nonzero(limited != outputs)[0], minlength=len(outputs)) + too_fast
        factor = (self.speed_limit << FACTOR_BITS) // speed[too_fast]
        limited[too_fast] = limited[too_fast] * factor[:, None] >> FACTOR_BITS
        for frame in np.flatnonzero(artefact):
            kept = limited[frame - 1] * self.keep if age[frame] else 0
            limited[frame] = np.sign(kept) * (np.abs(kept) >> KEEP_BITS)
        return limited, np.where(artefact, 0, reached)

    def run_in_float(self, outputs: Floats, artefact: Bools, age: Ints, head: ContinuousHead) -> Floats:
        limits = self.in_units_of(head)
        outputs = by_column(outputs)
        moved = outputs - limits.origin
        limited = np.clip(moved, -limits.each, limits.each)
        speed = np.sqrt(np.einsum("fo,fo->f", limited, limited))
        too_fast = np.flatnonzero(speed > limits.speed)
        limited[too_fast] *= limits.speed / speed[too_fast, None]
        for frame in np.flatnonzero(artefact):
            limited[frame] = limited[frame - 1] * self.keep / _HOLD if age[frame] else 0
        unchanged = limited == moved
        limited += limits.origin
        np.copyto(limited, outputs, where=unchanged)
        return np.asarray(limited)
