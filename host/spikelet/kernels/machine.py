"""What the back ends for machine code share: variables are registers, and blocks are labels and branches."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from spikelet.compiler.bounds import Cell
from spikelet.kernels.allocator import Allocator
from spikelet.kernels.assembler import OR, Assembler, Assembly, Item, Label, Passes
from spikelet.kernels.code import Block, Code, Inputs, Writer
from spikelet.kernels.encoding import Register
from spikelet.kernels.expressions import Condition, Expression, Memory, Rectified, Value, Variable
from spikelet.kernels.native_module import Architecture
from spikelet.kernels.tiles import BIAS_BITS

STACK_SLOTS = 14  # words at the bottom of a function's frame; the saved registers come next


class MachineCode(Code):
    """The kernel is a function in the CPU's own calling convention for C."""

    architecture: Architecture
    module_limit = math.inf  # in bytes; from there on, the compact kernel is used
    result: Register  # that a function returns its value in
    outgoing: Sequence[Register]  # that it passes arguments on in; the first gets the callee's result
    stack_pointer: Register

    def __init__(self, asm: Assembler, registers: Allocator, compact: bool) -> None:
        super().__init__(compact)
        self.asm, self.registers = asm, registers
        self._exit = Label()
        self._slots_in_use = 0
        self._loops: list[int] = []  # the turns of each loop that is open
        self._rare_blocks: list[Item] = []  # which go after the outermost loop
        self._excesses: dict[Inputs, Memory] = {}

    @abstractmethod
    def branch(self, condition: Condition, label: Label) -> None: ...

    @abstractmethod
    def jump(self, label: Label) -> None: ...

    @abstractmethod
    def module(self, kernel: bytes) -> bytes:
        """The `.mpy` file from which MicroPython imports the finished code as `kernel`."""

    @abstractmethod
    def kernel_address(self, function: Expression) -> Expression:
        """What to call, given the object that MicroPython imports from such a module."""

    @abstractmethod
    def function(self) -> AbstractContextManager[list[Variable]]:
        """In place of `arguments`, start a function that may call others. Gives its four arguments."""

    @abstractmethod
    def _call(self, address: Register) -> None: ...

    @abstractmethod
    def _close_function(self) -> None:
        """Return to the caller, with its registers as they were."""

    def finish(self, result: Value = 0) -> Assembly:
        """End the function. Where no `leave` came first, it returns `result`."""
        self.set(Variable(self.result.number), result)
        self.asm.place(self._exit)
        self._close_function()
        return self.asm.finish()

    @contextmanager
    def stack_slots(self, count: int) -> Iterator[list[Memory]]:
        first, stack = self._slots_in_use, Variable(self.stack_pointer.number)
        self._slots_in_use += count
        if self._slots_in_use > STACK_SLOTS:
            raise ValueError("The code needs more of the stack than its frame has.")
        yield [Memory(Cell.I32, stack + 4 * slot) for slot in range(first, first + count)]
        self._slots_in_use = first

    def call(self, result: Memory, address: Value, *arguments: Value) -> None:
        """Call a C function. Only stack slots keep their values, and all of these must come from those."""
        with self.claiming(*self.outgoing) as outgoing, self.holding(address) as (callee,):
            for register, argument in zip(outgoing, arguments, strict=False):
                self.set(register, argument)
            self._call(Register(callee.number))
            self.set(result, outgoing[0])

    def claiming(self, *registers: Register) -> AbstractContextManager[list[Variable]]:
        """These very registers as variables, which no statement then uses as scratch."""
        return self.registers.claiming(*registers)

    def has_registers(self, count: int, cold: int) -> bool:
        return self.registers.has(count, cold)

    def variables(self, count: int, cold: bool = False) -> AbstractContextManager[list[Variable]]:
        return self.claiming(*self.registers.unclaimed(count, cold))

    @contextmanager
    def when(self, condition: Condition) -> Iterator[None]:
        self.branch(~condition, after := Label())
        yield
        self.asm.place(after)

    def either(self, conditions: Sequence[Condition], then: Writer | None, otherwise: Writer) -> None:
        *earlier, last = conditions
        usual, unusual, after = Label(), Label(), Label()
        for condition in earlier:
            self.branch(~condition, unusual)
        self.branch(last, usual)
        with self.asm.counted(Passes(1)):
            self.asm.place(unusual)
            otherwise()
            if then:
                self.jump(after)
            self.asm.items += [OR, usual]
            if then:
                then()
        self.asm.place(after)

    @contextmanager
    def rarely(self, condition: Condition) -> Iterator[None]:
        if not self._loops:
            with self.when(condition):
                yield
            return
        self.branch(condition, aside := Label())
        back = self.asm.place()
        with self.asm.diverted(self._rare_blocks), self.at_most(math.prod(self._loops)):
            self.asm.place(aside)
            yield
            self.jump(back)

    @contextmanager
    def repeat(self, condition: Condition, turns: int = 0) -> Iterator[None]:
        top = self.asm.place()
        with self.hot(turns), self.at_most(turns):
            yield
            self.branch(condition, top)

    @contextmanager
    def hot(self, turns: int = 1) -> Iterator[None]:
        self._loops.append(turns)
        yield
        self._loops.pop()
        if self._rare_blocks and not self._loops:
            self.jump(after := Label())
            self.asm.items += [*self._rare_blocks, after]
            self._rare_blocks.clear()

    def at_most(self, times: int) -> Block:
        return self.asm.counted(Passes(times))

    def leave(self, status: Value) -> None:
        self.set(Variable(self.result.number), status)
        self.jump(self._exit)

    def comment(self, text: str) -> None:
        self.asm.comment(text)

    def excess(self, inputs: Inputs, length: int) -> Memory:
        """What the bias of unsigned weights adds to each output.

        One pass serves all the matrices that read these inputs, such as the gates of a recurrent cell.
        """
        if inputs not in self._excesses:
            word = self._excesses[inputs] = self.arena.buffer(1, Cell.I32)[0]
            with self.holding(self.totals.get(inputs.vector, 0)) as (total,):
                if inputs.vector not in self.totals:
                    for (cell,) in self.sweep(length, inputs.vector):
                        value = cell if inputs.shift is None else Rectified(cell >> inputs.shift)
                        self.set(total, total + value)
                self.set(word, total << BIAS_BITS)
        return self._excesses[inputs]
