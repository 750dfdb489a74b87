"""A program as a kernel for one CPU: its code, and the arena that the code works in."""

from contextlib import suppress
from dataclasses import dataclass

from spikelet.compiler.bounds import Cell
from spikelet.compiler.program import Program
from spikelet.errors import ModelError
from spikelet.kernels.arena import offset_of
from spikelet.kernels.assembler import Assembly, OutOfReach
from spikelet.kernels.backends import BACKENDS, Backend
from spikelet.kernels.code import Code
from spikelet.kernels.control_words import lay_out
from spikelet.kernels.expressions import ARENA, CONTROL, Memory, Vector
from spikelet.kernels.feeder_code import feeder_module
from spikelet.kernels.framing import Framing
from spikelet.kernels.history_code import lower_restart
from spikelet.kernels.lowering import lower_step
from spikelet.kernels.machine import MachineCode
from spikelet_wire import tables

MAX_WEIGHTS = 4_000_000


@dataclass(frozen=True)
class Layout:
    """Where the runtime finds things in the arena, in bytes."""

    packets: int
    inbox: int
    answer: int
    inputs: int
    is_counting: int
    answer_bytes: int


@dataclass(frozen=True, eq=False)
class Kernel:
    module: bytes  # the `.mpy` file that defines `kernel(arena, request, source)`
    assembly: Assembly  # the code in it
    arena: bytes
    writable: tuple[range, ...]  # all that the code may write to
    layout: Layout

    @property
    def ram_bytes(self) -> int:
        return len(self.module) + len(self.arena)


def generate(program: Program, backend: Backend, compact: bool = False) -> Kernel:
    """A `compact` kernel gives up some speed for RAM: an 8-bit weight then takes one byte."""
    if program.weights > MAX_WEIGHTS:
        raise ModelError(
            f"The model has {program.weights:,} weights, and no board holds more than {MAX_WEIGHTS:,}. "
            "Train with less history, fewer units or --features pca."
        )
    if not compact:
        with suppress(OutOfReach):
            kernel = _assemble(program, code := BACKENDS[backend](compact=False))
            if len(kernel.module) < code.module_limit:
                return kernel
    try:
        return _assemble(program, BACKENDS[backend](compact=True))
    except OutOfReach:
        raise ModelError(
            "The model has more code than this CPU can branch across. Use fewer layers."
        ) from None


def _assemble(program: Program, code: MachineCode) -> Kernel:
    layout = _lower(code, program)
    assembly, arena = code.finish(), code.arena
    return Kernel(code.module(assembly.code), assembly, bytes(arena.image), tuple(arena.writable), layout)


def generate_feeder(program: Program, layout: Layout, backend: Backend, scaled: bool) -> bytes:
    """The module behind `decoder.step` and `decoder.count`. A board loads it only for a user's program."""
    inputs = Vector(program.inputs.cell, ARENA + layout.inputs)
    is_counting = Memory(Cell.I32, ARENA + layout.is_counting)
    return feeder_module(BACKENDS[backend](compact=False), inputs, program.channels, is_counting, scaled)


def _lower(code: Code, program: Program) -> Layout:
    heads = lay_out(code.arena, program)
    code.arena.reserve_near()
    inputs = code.arena.buffer(program.channels, program.inputs.cell)
    framing = Framing(code, inputs, program.channels, program.outputs)
    states, is_counting = code.arena.blank(4).as_words(), code.arena.blank(4)
    with code.arguments() as (request, source):
        code.set(CONTROL[tables.REQUEST], request)
        with code.when((request - tables.STEP).differs(0)), code.at_most(0):
            with code.when(request >= 0):
                framing.receive(request, source)
            with code.when(request.differs(0)):
                lower_restart(code, states[0])
                with code.when(CONTROL[tables.REQUEST] < 0):
                    code.leave(0)
    lower_step(code, program, inputs, heads)
    with code.when(CONTROL[tables.REQUEST] >= 0), code.at_most(0):
        framing.reply()
    code.arena.list_states(states)
    packets, inbox, answer = map(offset_of, (framing.packets, framing.inbox, framing.answer))
    return Layout(packets, inbox, answer, offset_of(inputs), offset_of(is_counting), framing.answer_bytes)
