"""Which registers hold variables, and which are free for a statement's intermediate values."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from spikelet.kernels.encoding import Register
from spikelet.kernels.expressions import Variable


class Allocator:
    """Any register that is not claimed may be taken as scratch, so claim each that holds a value.

    Registers are handed out in the order given. Variables that are seldom used come from the `cold` ones,
    on a CPU where some registers can do less than others.
    """

    def __init__(self, general: Sequence[Register], cold: Sequence[Register] = ()) -> None:
        self._general, self._cold = list(general), list(cold)
        self._free = {*general, *cold}
        self._scratch: set[Register] = set()
        self.used: set[Register] = set()  # so far

    @property
    def available(self) -> int:
        return len(self._free)

    def has(self, count: int, cold: int) -> bool:
        general, seldom_used = (len(self._free.intersection(pool)) for pool in (self._general, self._cold))
        return general >= count and seldom_used >= cold if self._cold else general >= count + cold

    @contextmanager
    def claiming(self, *registers: Register) -> Iterator[list[Variable]]:
        taken = self._free.intersection(registers)
        self._free -= taken
        self.used |= taken
        yield [Variable(register.number) for register in registers]
        self._free |= taken

    @contextmanager
    def borrowing(self, register: Register) -> Iterator[None]:
        """Hand out a reserved register too, whose value the caller has saved."""
        self._general.insert(0, register)
        self._free.add(register)
        yield
        self._free.remove(register)
        self._general.remove(register)

    def unclaimed(self, count: int, cold: bool = False) -> list[Register]:
        order = self._cold if cold and self._cold else self._general
        pool = [register for register in order if register in self._free]
        if len(pool) < count:
            raise ValueError("The code needs more registers than the CPU has.")
        return pool[:count]

    def take_scratch(self) -> Register:
        (register,) = self.unclaimed(1)
        self._free.remove(register)
        self._scratch.add(register)
        self.used.add(register)
        return register

    def is_scratch(self, register: Register) -> bool:
        return register in self._scratch

    def release(self, *registers: Register) -> None:
        self._free |= self._scratch.intersection(registers)
        self._scratch.difference_update(registers)

    def end_statement(self) -> None:
        self.release(*self._scratch)

    def destination(self, into: Register | None, *operands: Register) -> Register:
        """Where an operation puts its result: `into`, or else an operand that is only scratch."""
        spent = (operand for operand in operands if operand in self._scratch)
        result = into or next(spent, None) or self.take_scratch()
        self.release(*(operand for operand in operands if operand != result))
        return result
