"""A program's step as code, node by node. Each layer's `run` is the definition that its code must equal."""

from collections.abc import Callable
from functools import partial
from typing import assert_never

from spikelet.compiler import operations as layers
from spikelet.compiler import steps
from spikelet.compiler.bounds import Cell
from spikelet.compiler.program import FixedNode, Program
from spikelet.compiler.steps import RATES
from spikelet.kernels import element_code, history_code, matrix_code, softmax_code
from spikelet.kernels.artefact_guard import lower_guard
from spikelet.kernels.choice_code import lower_choice
from spikelet.kernels.clamp_code import SATURATED, cap, clamp_inputs
from spikelet.kernels.code import Code, Inputs
from spikelet.kernels.control_words import HeadWords
from spikelet.kernels.element_chains import Chain, Link
from spikelet.kernels.expressions import Memory, Vector
from spikelet.kernels.forest_code import lower_forest
from spikelet.kernels.guarded_ranges import ends_reached, greatest_total, guarded_ranges
from spikelet.kernels.output_code import lower_stage
from spikelet.kernels.pruning import without_idle_units


def lower_step(code: Code, program: Program, inputs: Vector, heads: list[HeadWords]) -> None:
    _Step(code, without_idle_units(program), inputs, heads).lower()


class _Step:
    def __init__(self, code: Code, program: Program, inputs: Vector, heads: list[HeadWords]) -> None:
        self.code, self.program, self.heads = code, program, heads
        self.ranges = guarded_ranges(program)
        self.stored = {RATES: inputs}  # where each node's values are
        self.waiting: dict[str, Chain] = {}  # for their one reader, which may add a link
        self.reader_of = steps.sole_readers(program.nodes, program.sources)
        self.relu_shifts: dict[str, int] = {}  # of the ReLUs that are left to the matrix that reads them
        self.spent_by_one_read: set[Vector] = set()
        self.verdict: Memory | None = None

    def lower(self) -> None:
        code, program = self.code, self.program
        code.set(SATURATED, 0)
        if program.inputs.cell is Cell.I16 and not (program.guard and program.guarded == RATES):
            clamp_inputs(code, program, self._vector(RATES))
        self._guard(RATES)
        for node in program.nodes:
            values = self._node(node)
            if isinstance(values, Vector):
                self.stored[node.name] = values
            else:
                self.waiting[node.name] = values
                if not self._may_wait(node.name):
                    self._vector(node.name)
            self._guard(node.name)
        for stage, words in zip(program.stages, self.heads, strict=True):
            source = stage.source
            layer, values = program.layer_at(source), self._vector(source)
            lower_stage(code, stage, layer, values, words, self.verdict, self._is_shared(source))
        # In this order, a state that reads a later state gets its old value.
        for node in program.nodes:
            if isinstance(node.operation, layers.FixedState):
                update, state = self._vector(node.inputs[0]), self._vector(node.name)
                code.copy_words(self._width(node.name), update, state)

    def _node(self, node: FixedNode) -> Vector | Chain:
        code, layer, width = self.code, node.operation, self._width(node.name)
        match layer:
            case layers.FixedState():
                return code.arena.state(layer.initial, Cell.I16)
            case layers.Constant():
                return code.arena.constant(layer.values, Cell.I32)
            case layers.Matrix():
                return self._matrix(node, layer)
            case layers.Taps():
                return self._vector(node.inputs[0])  # the matrix before has added into the partial sums
            case layers.Rescale():
                return self._rescale(node, layer)
            case layers.Accumulate():
                return self._linked(node, partial(element_code.accumulate_link, code, layer))
            case layers.Lookup():
                return self._linked(node, partial(element_code.lookup_link, code, layer, width=width))
            case layers.FixedBlend():
                return self._linked(node, partial(element_code.blend_link, code))
            case layers.FixedProduct():
                return Chain(width, (element_code.product_link(code, layer, *self._sources(node)),))
            case layers.Gaps():
                return softmax_code.lower_gaps(code, layer, self._source(node), width)
            case layers.Shares():
                return softmax_code.lower_shares(code, self._source(node), width)
            case layers.FixedForest():
                return lower_forest(code, layer, self._source(node))
            case layers.FixedSelect():
                return element_code.lower_select(code, layer, self._source(node))
            case layers.FixedJoin():
                return element_code.lower_join(code, self._sources(node), list(map(self._width, node.inputs)))
            case layers.Delay():
                return history_code.lower_delay(code, layer, self._source(node))
            case layers.FixedLag():
                return history_code.lower_lag(code, layer, self._source(node))
            case layers.FixedWindow():
                return history_code.lower_window(code, layer, self._source(node), width)
            case layers.FixedFeedback():
                (source,) = node.inputs
                code.comment(f"Feedback, to {width} values")
                given = self.waiting.pop(source, None) or self.stored[source]
                return history_code.lower_feedback(code, layer, given, self.ranges[source])
            case layers.FixedChoose():
                outputs = self.heads[self.program.sources.index(node.name)].outputs
                return lower_choice(code, layer, self._source(node), outputs, self.verdict)
            case _:
                assert_never(layer)

    def _matrix(self, node: FixedNode, matrix: layers.Matrix) -> Vector | Chain:
        (source,), code = node.inputs, self.code
        if code.compact:  # the sums that waiting chains hold can then be used again
            for name in list(self.waiting):
                self._vector(name)
        signed, total = bool(self.ranges[source].low.min() < 0), greatest_total(self.program, source)
        is_shared = source not in self.reader_of
        inputs = Inputs(self._source(node), signed, self.relu_shifts.get(source), total, is_shared)
        if isinstance(delay := self.program.layer_at(source), layers.Delay):
            matrix = history_code.oldest_first(matrix, delay)
        if isinstance(taps := self._sole_reader(node.name), layers.Taps):
            return matrix_code.lower_taps(code, matrix, taps, inputs)
        if matrix_code.is_tiny(matrix):
            return Chain(len(matrix.bias), (matrix_code.tiny_link(code, matrix, inputs.vector),))
        sums = matrix_code.lower_matrix(code, matrix, inputs)
        if node.name in self.reader_of:
            self.spent_by_one_read.add(sums)
        return sums

    def _rescale(self, node: FixedNode, rescale: layers.Rescale) -> Vector | Chain:
        (source,), code = node.inputs, self.code
        sums, reader = self.ranges[source], self._sole_reader(node.name)
        if self._may_overwrite(source) and matrix_code.can_finish(code, reader, rescale):
            self.relu_shifts[node.name] = int(rescale.shift[0])
            if ends_reached(rescale, sums)[1]:
                cap(code, rescale, self._source(node))
            return self._vector(source)
        return self._linked(node, partial(element_code.rescale_link, code, rescale, sums=sums))

    def _linked(self, node: FixedNode, link: Callable[[element_code.Sources], Link]) -> Chain:
        """Add to the last chain among the node's inputs, or start a new one if the registers are too few."""
        if last := next((name for name in reversed(node.inputs) if name in self.waiting), None):
            sources = [None if name == last else self._vector(name) for name in node.inputs]
            if (longer := self.waiting[last].then(link(sources))).fits(self.code):
                del self.waiting[last]
                return longer
        return Chain(self._width(node.name), (link(list(map(self._vector, node.inputs))),))

    def _vector(self, name: str) -> Vector:
        """The node's values in memory."""
        if name in self.stored:
            return self.stored[name]
        chain, arena = self.waiting.pop(name), self.code.arena
        self.code.comment(f"Element by element, up to {type(self.program.layer_at(name)).__name__}")
        cell = self.ranges[name].cell
        target = arena.sums(chain.count) if cell is Cell.I32 else arena.buffer(chain.count, cell)
        self.stored[name] = chain.store(self.code, target)
        for column in chain.columns:
            if isinstance(column, Vector) and column in self.spent_by_one_read:
                self.spent_by_one_read.remove(column)
                arena.release(column)
        return target

    def _sources(self, node: FixedNode) -> list[Vector]:
        """For a node whose own code comes next."""
        vectors = list(map(self._vector, node.inputs))
        self.code.comment(f"{type(node.operation).__name__}, to {self._width(node.name)} values")
        return vectors

    def _source(self, node: FixedNode) -> Vector:
        return self._sources(node)[0]

    def _guard(self, name: str) -> None:
        program = self.program
        if program.guard and name == program.guarded:
            values, limits = self._vector(name), program.ranges[name]
            clamps = name == RATES and values.cell is Cell.I16
            self.verdict = lower_guard(self.code, program.guard, values, limits, clamps)

    def _may_wait(self, name: str) -> bool:
        """Whether one node reads these values, and does so before any state moves on."""
        return name in self.reader_of and not isinstance(self._sole_reader(name), layers.FixedState)

    def _may_overwrite(self, name: str) -> bool:
        """Whether these are sums that only one node reads, and that the next frame computes afresh."""
        is_sum = isinstance(self.program.layer_at(name), layers.Matrix | layers.Taps | layers.Accumulate)
        return is_sum and name in self.reader_of

    def _is_shared(self, output: str) -> bool:
        """Whether anything but one head needs these values, in this frame or the next."""
        is_read = any(output in node.inputs for node in self.program.nodes)
        is_kept = output == RATES or isinstance(self.program.layer_at(output), layers.FixedState)
        return is_read or is_kept or self.program.sources.count(output) > 1

    def _sole_reader(self, name: str) -> layers.Layer | None:
        return self.reader_of[name].operation if name in self.reader_of else None

    def _width(self, name: str) -> int:
        return len(self.ranges[name])
