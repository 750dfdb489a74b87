"""Choosing, from calibration data, the scale and offset at which values become integers."""

import numpy as np

from spikelet.arrays import Array, Floats
from spikelet.compiler.interface import Scaling
from spikelet.recordings.recording import Unit

INPUT_HEADROOM = 2  # times the largest calibration value
HEADROOM = 3


def integer_limit(fan_in: int) -> int:
    """The largest value to feed a sum of `fan_in` terms.

    Values and weights share a sum's 31 bits. Values get the larger half, as they need headroom.
    """
    return (1 << min(15, int((35 - np.log2(fan_in)) / 2))) - 1


def centre_and_reach(values: Array, may_centre: bool) -> tuple[Floats, Floats]:
    """Each column's offset, and how far its values go from it.

    The offset is zero unless that wastes bits: kernels skip zeros, and a velocity of zero means rest.
    """
    least, greatest = values.min(axis=0).astype(float), values.max(axis=0).astype(float)
    middle, half = (greatest + least) / 2, (greatest - least) / 2
    centre = np.where(may_centre & (np.abs(middle) > 1.25 * half) & (half > 0), middle, 0.0)
    reach = np.maximum(greatest - centre, centre - least)
    return centre, np.where(reach > 0, reach, reach.max() or 1.0)


def input_scaling(rates: Array, unit: Unit | None, limit: int, linear: bool) -> tuple[Scaling, int, int]:
    """The scaling of a model's input, with the least and the greatest integer that it takes.

    `linear` tells whether the first stage is.
    """
    if unit == "counts":
        bits = int(INPUT_HEADROOM * float(rates.max())).bit_length()
        if bits <= 15:
            # A sum loses nothing by a wide range, but a function's table would be spread thin over it.
            high = 255 if bits <= 8 else max(limit * linear, (1 << bits) - 1)
            return Scaling.identity(rates.shape[1]), 0, high
    centre, reach = centre_and_reach(rates, linear and unit is None)
    if unit == "hz":
        # A channel that was nearly silent in calibration can still fire as the others do.
        reach = np.maximum(reach, np.median(reach))
    scale = INPUT_HEADROOM * reach / limit
    # Rates in Hz are multiples of one spike a bin, and pass exactly if the scale divides that step.
    step = rates.astype(float).min(axis=0, where=rates > 0, initial=np.finfo(float).max)
    divisible = (centre == 0) & (step > scale) & (step <= reach)
    scale[divisible] = step[divisible] / np.floor(step[divisible] / scale[divisible])
    return Scaling(scale, centre), 0 if unit and rates.min() >= 0 else -limit - 1, limit
