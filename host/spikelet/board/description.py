"""What a board stores about its decoder, as plain JSON that its own programs can read too."""

from dataclasses import dataclass

import numpy as np

from spikelet.compiler import Model
from spikelet.compiler.interface import Interface, Label, Scaling
from spikelet.compiler.storage import from_json
from spikelet.recordings import FrameFormat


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
        return from_json(text, cls)

    @property
    def interface(self) -> Interface:
        inputs = Scaling.identity(self.format.channels)
        if self.input_scale:
            inputs = Scaling(np.array(self.input_scale), np.array(self.input_offset))
        outputs = Scaling(np.array(self.output_scale), np.array(self.output_offset))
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
