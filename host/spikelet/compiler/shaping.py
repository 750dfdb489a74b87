"""The last stage of a continuous head: smoothing, gain, dead zone and speed limit, set at run time.

For outputs within 16 bits and any settings that `spikelet_wire.tuning.check` admits, nothing wraps:
- the smoothed state stays within 2^21, so a step towards it is at most 2^22 * 2^8;
- the speed weights have a norm of at most 2^14, so speed squared is below 2^29 and speed * gain below 2^31;
- a factor is at most the gain, which is below 2^16, so output * factor is below 2^31.
"""

import math
from collections.abc import Sequence

import numpy as np

from spikelet.arrays import Array, Floats, Ints
from spikelet.compiler.rescale import round_shift
from spikelet.compiler.timeline import Timeline
from spikelet_wire import tuning as wire

STATE_BITS = 6  # fraction bits of the smoothed outputs
WEIGHT_BITS = 15  # fraction bits of the speed weights
WEIGHT_NORM = 1 << 14


def speed_weights(output_scale: Floats) -> tuple[Ints, float]:
    """Weights that put outputs of different scales into one unit of speed, and that unit."""
    unit = float(np.linalg.norm(output_scale)) * (1 << WEIGHT_BITS) / WEIGHT_NORM
    return (output_scale / unit * (1 << WEIGHT_BITS)).astype(np.int64), unit


def speeds(outputs: Ints, weights: Ints, half: int = 0) -> Ints:
    """The length of each frame's output vector, rounded down. `half` rounds each of its terms."""
    terms = (outputs * weights + half) >> WEIGHT_BITS
    lengths: Ints = np.sqrt(np.einsum("fo,fo->f", terms, terms)).astype(np.int64)
    return lengths


def speed_margins(outputs: int, rounds_up: bool) -> tuple[int, int]:
    """What to add to each term of a speed, and then to its root, so that it is never underestimated."""
    return (1 << WEIGHT_BITS - 1, 1 + math.ceil(math.sqrt(outputs) / 2)) if rounds_up else (0, 0)


def shape(outputs: Ints, age: Ints, weights: Ints, settings: Ints, rounds_up: bool) -> Ints:
    """Apply `settings`, a row for each frame. If the speed `rounds_up`, its limit is never passed."""
    follow, gain, dead_zone, limit = settings.T
    state = outputs << STATE_BITS
    if (follow != wire.FOLLOW_AT_ONCE).any():
        rows = [state, follow[:, None]]
        (state,) = _followed(Timeline(age).recur(_followed, [np.zeros_like(weights)], rows), rows)
    smooth = round_shift(state, STATE_BITS)
    half, slack = speed_margins(len(weights), rounds_up)
    speed = speeds(smooth, weights, half)
    at_most = speed + slack
    factor = np.where(at_most * gain > limit, limit // np.maximum(at_most, 1), gain)
    factor[speed * gain < dead_zone] = 0
    return round_shift(smooth * factor[:, None], wire.GAIN_BITS)


def _followed(states: Sequence[Array], rows: Sequence[Array]) -> list[Array]:
    """The smoothed outputs, one step nearer to the new ones."""
    (before,), (outputs, follow) = states, rows
    return [before + round_shift((outputs - before) * follow, wire.FOLLOW_BITS)]
