"""What values were like on calibration data, and what their readers need: together these set every scale."""

from dataclasses import dataclass, replace

import numpy as np

from spikelet.arrays import Array, Floats, by_column
from spikelet.compiler.bounds import Cell
from spikelet.errors import ModelError

HEADROOM = 3  # times the largest calibration value
FULL_SCALE = Cell.I16.limits[1]
UNIT_BITS = 14
UNIT = 1 << UNIT_BITS  # the integer for 1 in gates, and in the states that they blend

_FRAMES_TO_SHOW_A_RANGE = 100
_MAX_WIDENING = 20
_FAR_FROM_ZERO = 1.25  # half-ranges; from here, an offset gains about a bit


@dataclass(frozen=True, eq=False)
class Calibration:
    """What one node's values were like."""

    extremes: Floats  # the least and the greatest to expect of each element
    mean: Floats
    zeros: float

    @classmethod
    def of(cls, values: Array) -> "Calibration":
        tally = Tally()
        tally.add(values)
        return tally.calibration()

    def including(self, *rows: Floats) -> "Calibration":
        both = np.vstack([self.extremes, *rows])
        return replace(self, extremes=np.array([both.min(axis=0), both.max(axis=0)]))


class Tally:
    """Gathers a `Calibration` a block of frames at a time."""

    def __init__(self) -> None:
        self._least: list[Array] = []
        self._greatest: list[Array] = []
        self._totals: list[Array] = []
        self._frames = self._nonzero = 0

    def add(self, values: Array) -> None:
        values = by_column(values)
        self._least.append(values.min(axis=0))
        self._greatest.append(values.max(axis=0))
        self._totals.append(values.sum(axis=0, dtype=float))
        self._frames += len(values)
        self._nonzero += int(np.count_nonzero(values))

    def calibration(self) -> Calibration:
        least, greatest = np.min(self._least, axis=0).astype(float), np.max(self._greatest, axis=0)
        if not np.isfinite([least, greatest]).all():
            raise ModelError("The decoder gives values that are not finite on its calibration data.")
        unseen = (greatest - least) / 2 * (widening(self._frames) - 1)
        return Calibration(
            np.array([least - unseen, greatest + unseen]),
            np.sum(self._totals, axis=0) / self._frames,
            zeros=1 - self._nonzero / (self._frames * len(least)),
        )


@dataclass(frozen=True, eq=False)
class Demand:
    """What a value's readers need of its integers."""

    limit: int = FULL_SCALE  # the largest to give them
    takes_offsets: bool = True  # they are linear, so an offset can go into a bias
    wants_unit_scale: bool = False  # 1 should be `UNIT`
    origin: Floats | None = None  # the real values that 0 should stand for

    @classmethod
    def for_sums_of(cls, terms: int) -> "Demand":
        # Values and weights share a sum's 31 bits. Values get the larger half, as they need headroom.
        bits = int(np.clip((35 - np.log2(max(1, terms))) / 2, 8, 15))
        return cls(limit=(1 << bits) - 1)

    def __and__(self, other: "Demand") -> "Demand":
        return Demand(
            min(self.limit, other.limit),
            self.takes_offsets and other.takes_offsets,
            self.wants_unit_scale or other.wants_unit_scale,
            other.origin if self.origin is None else self.origin,
        )

    def centre_and_reach(self, extremes: Array) -> tuple[Floats, Floats]:
        """Each column's offset, and how far its values go from it.

        The offset is zero unless that wastes bits: kernels skip zeros.
        """
        least, greatest = extremes
        middle, half = (greatest + least) / 2, (greatest - least) / 2
        centre = np.where((np.abs(middle) > _FAR_FROM_ZERO * half) & (half > 0), middle, 0.0)
        if self.origin is not None:
            centre = self.origin
        if not self.takes_offsets:
            centre = np.zeros_like(middle)
        return centre, reach_from(centre, extremes)


def widening(frames: int) -> float:
    """A few frames span only a part of the range that later ones will."""
    return float(np.clip(_FRAMES_TO_SHOW_A_RANGE / frames, 1, _MAX_WIDENING))


def reach_from(centre: Floats | float, extremes: Array) -> Floats:
    """How far each column goes from `centre`. One that never leaves it gets the widest reach."""
    least, greatest = extremes
    reach = np.maximum(greatest - centre, centre - least)
    return np.where(reach > 0, reach, reach.max() or 1.0)
