"""How a model's integers relate to the user's units. A board stores this, so a stream needs no model."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from spikelet.arrays import Array, Floats, Ints
from spikelet.compiler import series
from spikelet.compiler.bounds import Cell, input_range, require
from spikelet.compiler.heads import Head
from spikelet.compiler.scaling import Scaling
from spikelet.input_check.frame_format import FrameFormat
from spikelet.recordings.recording import Label
from spikelet.user_text import with_unit
from spikelet_wire import tuning


@dataclass(frozen=True, eq=False)
class Interface:
    format: FrameFormat
    inputs: Scaling
    low: int
    high: int
    heads: tuple[Head, ...]

    def __post_init__(self) -> None:
        names, bin_s = self.format.names, self.format.bin_s
        require(len(self.inputs.scale) == self.format.channels, "every channel has a scale")
        require(names is None or len(names) == self.format.channels, "every channel has one name")
        require(bin_s is None or 0 < bin_s < np.inf, "units are positive")
        require(self.heads, "there are outputs")

    @cached_property
    def cell(self) -> Cell:
        return input_range(self.format.channels, self.low, self.high).cell

    @cached_property
    def outputs(self) -> Scaling:
        return Scaling.joined(*(head.scaling for head in self.heads))

    @cached_property
    def output_names(self) -> tuple[str, ...]:
        """Every head's columns, in order. A name that an earlier head has is numbered, as in `label_2`."""
        uses: Counter[str] = Counter()
        names: list[str] = []
        for head in self.heads:
            uses.update(set(head.names))
            names += [name if uses[name] == 1 else f"{name}_{uses[name]}" for name in head.names]
        return tuple(names)

    @cached_property
    def output_units(self) -> tuple[str, ...]:
        """Empty for an output that has none."""
        return tuple(unit for head in self.heads for unit in head.units or ("",) * len(head.names))

    @cached_property
    def headings(self) -> tuple[str, ...]:
        """The outputs as a table or a figure shows them, such as "vx (cm/s)"."""
        return tuple(map(with_unit, self.output_names, self.output_units))

    @property
    def classes(self) -> tuple[Label, ...] | None:
        """A classifier's classes. With several heads, ask each head."""
        return self.heads[0].classes if len(self.heads) == 1 else None

    @cached_property
    def class_columns(self) -> dict[int, tuple[Label, ...]]:
        """For each output that is the index of a class, the classes."""
        heads = zip(self.heads, self.columns, strict=True)
        return {columns.start: head.classes for head, columns in heads if head.classes is not None}

    @cached_property
    def columns(self) -> list[slice]:
        """Where each head's values are among the outputs."""
        ends = list(accumulate(len(head.names) for head in self.heads))
        return list(map(slice, [0, *ends], ends))

    @property
    def wire_heads(self) -> list[tuple[int, float, int]]:
        """All that a board needs to know of each head to take settings for it."""
        return [(head.kind, head.speed_unit, len(head.names)) for head in self.heads]

    @property
    def neutral_settings(self) -> tuple[int, ...]:
        return tuning.neutral(self.wire_heads)

    def split(self, values: Array) -> list[Array]:
        """One frame's outputs, or many frames', cut into each head's."""
        return [values[..., columns] for columns in self.columns]

    def predictions(self, values: Floats) -> list[Array]:
        """Each head's targets or labels, for frames by outputs."""
        return [head.predictions(own) for head, own in zip(self.heads, self.split(values), strict=True)]

    def quantize(self, rates: Array) -> tuple[Array, Ints]:
        """Frames as the program takes them, and how many values of each were out of its range."""
        clamped = np.zeros(len(rates), np.int64)
        exact = self.inputs.is_identity and rates.dtype.kind in "iu"
        if exact and rates.dtype == np.uint8 and (self.low, self.high) == Cell.U8.limits:
            return rates, clamped
        integers = np.empty(rates.shape, self.cell.value)
        for block in series.blocks(rates):
            nearest = rates[block] if exact else self.inputs.to_nearest(rates[block])
            if nearest.min() < self.low or nearest.max() > self.high:
                clamped[block] = ((nearest < self.low) | (nearest > self.high)).sum(axis=1)
                nearest = np.clip(nearest.astype(float), self.low, self.high)
            integers[block] = nearest
        return integers, clamped
