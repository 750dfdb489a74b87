"""From a float graph to a model, at the cheapest precision that keeps the budget."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Literal

import numpy as np

from spikelet.arrays import Bools
from spikelet.compiler import graph as real
from spikelet.compiler import precision, series, shaping
from spikelet.compiler.bounds import input_range
from spikelet.compiler.chain import Chain
from spikelet.compiler.folding import fold
from spikelet.compiler.interface import CHOICE_NAMES, Interface
from spikelet.compiler.model import Model
from spikelet.compiler.probes import weakest_layer
from spikelet.compiler.program import Program
from spikelet.compiler.quantizing import quantize
from spikelet.compiler.scales import calibrate, input_scaling
from spikelet.errors import ModelError
from spikelet.recordings import Label
from spikelet.recordings.recording import MAX_CHANNELS, Recording

Bits = Literal["auto", 8, 16]


def compile_graph(
    graph: real.Graph,
    calibration: Recording,
    *,
    decoder: str,
    bits: Bits = "auto",
    classes: Sequence[Label] | None = None,
    unseen: Bools | None = None,
    at_least: tuple[int, ...] | None = None,
) -> Model:
    """Fold, quantize and prove `graph`, with ranges from `calibration`.

    The budget is judged on the frames marked `unseen`, or on all. `at_least` is the `bits` of a model of
    the same shape that was judged on unseen frames, and is a floor for "auto".
    """
    if bits not in ("auto", 8, 16):
        raise ModelError(f"Bits must be auto, 8 or 16, not {bits!r}.")
    compiler = _Compiler(graph, calibration, decoder, classes, unseen)
    widest = [16] * len(compiler.weight_counts)
    model, kept = compiler.build([8] * len(widest) if bits == 8 else widest)
    if kept.shortfall and bits != 8:
        raise ModelError(
            f"Even 16 bits do not keep this decoder's precision: {kept.shortfall}. It is lost in "
            f"{weakest_layer(model.layer_errors(calibration))}. "
            "Regularize it more, or take out channels with extreme artefacts."
        )
    if bits == "auto" and compiler.can_judge_8_bits:
        floor = at_least if at_least and len(at_least) == len(widest) else [8] * len(widest)
        for index in np.argsort(compiler.weight_counts)[::-1]:
            if floor[index] == 8:
                narrower, precise = compiler.build([*model.bits[:index], 8, *model.bits[index + 1 :]])
                if precise.has_margin:
                    model, kept = narrower, precise
    return replace(model, facts={"precision": asdict(kept)})


class _Compiler:
    """One folded graph and its calibration, to be quantized at several precisions."""

    def __init__(
        self,
        graph: real.Graph,
        calibration: Recording,
        decoder: str,
        classes: Sequence[Label] | None,
        unseen: Bools | None,
    ) -> None:
        rates = calibration.rates
        if not rates.size or rates.shape[1] > MAX_CHANNELS:
            raise ModelError(f"Calibration rates must be frames by 1 to {MAX_CHANNELS} channels.")
        if not np.isfinite(rates).all():
            raise ModelError("Calibration rates hold NaN or infinity. Leave those frames out.")
        graph.width(rates.shape[1])
        graph = fold(graph)
        if not graph.operations:
            raise ModelError("The decoder's graph has no operations.")
        self.graph, self.calibration, self.decoder = graph, calibration, decoder
        self.stages = graph.stages()
        self.judged = unseen if unseen is not None and unseen.sum() > 1 else slice(None)
        self.classes: tuple[Label, ...] | None = None
        if isinstance(last := self.stages[-1], real.Choose):
            self.classes = tuple(
                np.asarray(range(last.classes.max() + 1) if classes is None else classes).tolist()
            )
        self.classifies = self.classes is not None
        maps = [operation for operation in graph.operations if isinstance(operation, real.Affine)]
        self.weight_counts = [np.count_nonzero(affine.weights) for affine in maps]

        age = series.ages(len(rates), calibration.restarts)
        self.between, self.reference = calibrate(self.stages, rates, age)
        self.inputs = input_scaling(rates, calibration.unit, self.between[0], self.stages)

    @property
    def can_judge_8_bits(self) -> bool:
        needed = precision.FRAMES_TO_JUDGE_CLASSES if self.classifies else precision.FRAMES_TO_JUDGE_ERROR
        return len(self.reference[self.judged]) >= needed

    def build(self, bits: Sequence[int]) -> tuple[Model, precision.Precision]:
        calibration, (inputs, low, high) = self.calibration, self.inputs
        chain = Chain(inputs, input_range(len(inputs.scale), low, high))
        probes = quantize(chain, self.stages, self.between, bits)
        weights, speed_unit = np.zeros(0, np.int64), 1.0
        if not self.classifies:
            weights, speed_unit = shaping.speed_weights(chain.scaling.scale)
        program = Program(len(inputs.scale), low, high, tuple(chain.layers), weights)
        names = self._output_names(program.outputs)
        interface = Interface(
            calibration.format, inputs, low, high, chain.scaling, names, self.classes, speed_unit
        )
        model = Model(self.decoder, self.graph, program, interface, tuple(bits), probes)
        fixed = model.run(calibration, fixed=True).values[self.judged]
        targets = None if calibration.targets is None else calibration.targets[self.judged]
        return model, precision.measure(self.reference[self.judged], fixed, self.classifies, targets)

    def _output_names(self, outputs: int) -> tuple[str, ...]:
        names = self.calibration.target_names
        if self.classifies:
            return CHOICE_NAMES
        return names if names and len(names) == outputs else tuple(f"output_{n}" for n in range(outputs))
