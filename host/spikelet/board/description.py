"""What a board stores about its decoder, as plain JSON that its own programs can read too."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spikelet.compiler import Model
from spikelet.compiler.bounds import require
from spikelet.compiler.interface import Interface, Scaling
from spikelet.compiler.storage import from_json
from spikelet.recordings import FrameFormat, Label
from spikelet.recordings.recording import MAX_CHANNELS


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
    classes: tuple[Label, ...] | None
    speed_unit: float
    can_slide: bool

    def __post_init__(self) -> None:
        require(0 < self.format.channels <= MAX_CHANNELS, f"there are 1 to {MAX_CHANNELS} channels")
        require(self.interface.cell.size <= 2, "inputs fit 16 bits")
        require(len(self.output_names) == 2 or self.classes is None, "a class comes with a confidence")

    @classmethod
    def of(cls, model: Model) -> "Description":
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
            own.classes,
            own.speed_unit,
            model.can_slide,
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
        outputs = Scaling(np.array(self.output_scale, float), np.array(self.output_offset, float))
        return Interface(
            self.format,
            inputs,
            self.low,
            self.high,
            outputs,
            self.output_names,
            self.classes,
            self.speed_unit,
        )


def _as_tuples(scaling: Scaling) -> tuple[tuple[float, ...], tuple[float, ...]]:
    return tuple(scaling.scale.tolist()), tuple(scaling.offset.tolist())
