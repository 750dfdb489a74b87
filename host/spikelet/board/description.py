"""What a board stores about its decoder, as plain JSON that its own programs can read too."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from spikelet.board.pointer import Mouse
from spikelet.compiler.bounds import require
from spikelet.compiler.heads import ClassHead, ContinuousHead, Head
from spikelet.compiler.interface import Interface
from spikelet.compiler.scaling import Scaling
from spikelet.compiler.storage import from_json
from spikelet.recordings import FrameFormat, Label
from spikelet.recordings.recording import MAX_CHANNELS
from spikelet_wire import tuning

if TYPE_CHECKING:
    from spikelet.compiler import Model


@dataclass(frozen=True)
class HeadDescription:
    kind: int  # as `spikelet_wire.tuning` numbers them
    outputs: int
    classes: tuple[Label, ...] | None
    speed_unit: float


@dataclass(frozen=True)
class Description:
    decoder: str
    format: FrameFormat
    input_scale: tuple[float, ...]  # this and the offsets are empty where counts pass as they are
    input_offset: tuple[float, ...]
    low: int
    high: int
    output_names: tuple[str, ...]
    output_scale: tuple[float, ...]
    output_offset: tuple[float, ...]
    classes: tuple[Label, ...] | None  # this and the next are the first head's
    speed_unit: float
    can_slide: bool
    heads: tuple[HeadDescription, ...] = ()  # the first release wrote none, and had one
    output_units: tuple[str, ...] = ()  # nor these
    mouse: Mouse | None = None

    def __post_init__(self) -> None:
        require(0 < self.format.channels <= MAX_CHANNELS, f"there are 1 to {MAX_CHANNELS} channels")
        require(self.interface.cell.size <= 2, "inputs fit 16 bits")
        require(len(self.interface.output_names) == len(self.output_names), "every output has one head")

    @classmethod
    def of(cls, model: "Model", mouse: Mouse | None = None) -> "Description":
        own = model.interface
        inputs = ((), ()) if own.inputs.is_identity else _as_tuples(own.inputs)
        return cls(
            model.decoder,
            own.format,
            *inputs,
            own.low,
            own.high,
            own.output_names,
            *_as_tuples(own.outputs),
            own.heads[0].classes,
            own.heads[0].speed_unit,
            model.can_slide,
            tuple(
                HeadDescription(head.kind, len(head.names), head.classes, head.speed_unit)
                for head in own.heads
            ),
            own.output_units,
            mouse,
        )

    @classmethod
    def read(cls, text: bytes) -> "Description":
        """A board is no more trusted than a file."""
        return from_json(text, cls)

    @cached_property
    def interface(self) -> Interface:
        inputs = Scaling.identity(self.format.channels)
        if self.input_scale:
            inputs = Scaling(np.array(self.input_scale, float), np.array(self.input_offset, float))
        only = HeadDescription(tuning.CONTINUOUS, len(self.output_names), self.classes, self.speed_unit)
        heads, first = [], 0
        for head in self.heads or [only]:
            heads.append(self._head(head, slice(first, first + head.outputs)))
            first += head.outputs
        return Interface(self.format, inputs, self.low, self.high, tuple(heads))

    def _head(self, head: HeadDescription, columns: slice) -> Head:
        if head.classes is not None:
            return ClassHead(head.classes, probabilities=head.outputs > len(ClassHead(()).names))
        scale, offset = (np.array(row[columns], float) for row in (self.output_scale, self.output_offset))
        debiases = head.kind == tuning.VELOCITY
        units = self.output_units[columns] if any(self.output_units[columns]) else None
        return ContinuousHead(
            self.output_names[columns], Scaling(scale, offset), head.speed_unit, debiases, units
        )


def _as_tuples(scaling: Scaling) -> tuple[tuple[float, ...], tuple[float, ...]]:
    return tuple(scaling.scale.tolist()), tuple(scaling.offset.tolist())
