"""How a model's integers relate to the user's units. A board stores this, so a stream needs no model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spikelet.arrays import Array, Floats, Ints
from spikelet.compiler.bounds import Cell, input_range, require
from spikelet.compiler.graph import NO_CLASS
from spikelet.compiler.layers import CERTAIN
from spikelet.recordings.recording import FrameFormat, Label

_BLOCK_FRAMES = 4096


@dataclass(frozen=True, eq=False)
class Scaling:
    """A real value is `integer * scale + offset`, element by element."""

    scale: Floats
    offset: Floats

    def __post_init__(self) -> None:
        require(self.scale.ndim == 1 and self.scale.shape == self.offset.shape, "scales match offsets")
        require(
            np.isfinite([self.scale, self.offset]).all() and (self.scale > 0).all(), "scales are positive"
        )

    @classmethod
    def identity(cls, width: int) -> "Scaling":
        return cls(np.ones(width), np.zeros(width))

    @cached_property
    def is_identity(self) -> bool:
        return bool((self.scale == 1).all() and not self.offset.any())

    def to_real(self, integers: Array) -> Floats:
        real: Floats = integers * self.scale + self.offset
        return real

    def to_nearest(self, real: Array) -> Floats:
        nearest: Floats = np.floor((real - self.offset) / self.scale + 0.5)
        return nearest


@dataclass(frozen=True, eq=False)
class Interface:
    format: FrameFormat
    inputs: Scaling
    low: int
    high: int
    outputs: Scaling
    output_names: tuple[str, ...]
    classes: tuple[Label, ...] | None
    speed_unit: float

    def __post_init__(self) -> None:
        names, bin_s = self.format.names, self.format.bin_s
        require(len(self.inputs.scale) == self.format.channels, "every channel has a scale")
        require(names is None or len(names) == self.format.channels, "every channel has one name")
        require(len(self.outputs.scale) == len(self.output_names), "every output has one name")
        require((bin_s is None or 0 < bin_s < np.inf) and 0 < self.speed_unit < np.inf, "units are positive")

    @cached_property
    def cell(self) -> Cell:
        return input_range(self.format.channels, self.low, self.high).cell

    def quantize(self, rates: Array) -> tuple[Array, Ints]:
        """Frames as the program takes them, and how many values of each were out of its range."""
        integers = np.empty(rates.shape, self.cell.value)
        clamped = np.zeros(len(rates), np.int64)
        exact = self.inputs.is_identity and rates.dtype.kind in "iu"
        for start in range(0, len(rates), _BLOCK_FRAMES):
            block = slice(start, start + _BLOCK_FRAMES)
            nearest = rates[block] if exact else self.inputs.to_nearest(rates[block])
            if nearest.min() < self.low or nearest.max() > self.high:
                clamped[block] = ((nearest < self.low) | (nearest > self.high)).sum(axis=1)
                nearest = np.clip(nearest.astype(float), self.low, self.high)
            integers[block] = nearest
        return integers, clamped

    def labels(self, indices: Array) -> Array:
        """The user's own classes for class indices. Where any answer is "none", an object array with None."""
        assert self.classes is not None
        picked = indices.astype(np.int64)
        if (picked == NO_CLASS).any():
            return np.array([*self.classes, None], dtype=object)[picked]
        return np.array(self.classes)[picked]


CHOICE = Scaling(np.array([1.0, 1 / CERTAIN]), np.zeros(2))
CHOICE_NAMES = ("label", "confidence")
