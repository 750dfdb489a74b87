"""A kernel's memory as it is at power-up, laid out as the code asks for it."""

import numpy as np

from spikelet.arrays import Array
from spikelet.compiler.bounds import Cell
from spikelet.kernels.expressions import ARENA, Vector, split_offset

PADDING = 16  # counts end in zeros up to a multiple of this many, for unrolled loops to run over
_NEAR_BYTES = 256  # what Thumb-1 reaches with one constant, and Xtensa with any load
_SMALL_BYTES = 32


def offset_of(vector: Vector) -> int:
    return split_offset(vector.address)[1]


def _in_words(values: Array, cell: Cell) -> bytes:
    data = np.asarray(values).astype(cell.value).tobytes()
    return data + bytes(-len(data) % 4)


class Arena:
    def __init__(self) -> None:
        self.image = bytearray()
        self.writable: list[range] = []
        self._states: list[range] = []
        self._near = range(0)  # what is left of the room for small things
        self._constants: dict[bytes, int] = {}  # the offset of each
        self._released: list[range] = []

    def reserve_near(self) -> None:
        """Keep what is left of the first bytes for small things, as every CPU reaches those soonest."""
        self._near = range(len(self.image), _NEAR_BYTES)
        self.image += bytes(len(self._near))

    def constant(self, values: Array, cell: Cell) -> Vector:
        """Equal tables are stored once."""
        data = _in_words(values, cell)
        if data not in self._constants:
            self._constants[data] = self._place(data)
        return Vector(cell, ARENA + self._constants[data])

    def blank(self, size: int) -> Vector:
        """Bytes that the kernel only reads, and that something else fills in."""
        return Vector(Cell.U8, ARENA + self._place(_in_words(np.zeros(size), Cell.U8)))

    def variable(self, values: Array, cell: Cell) -> Vector:
        data = _in_words(values, cell)
        start = self._place(data + bytes(-len(data) % PADDING if cell is Cell.U8 else 0))
        self.writable.append(range(start, start + len(data)))
        return Vector(cell, ARENA + start)

    def buffer(self, count: int, cell: Cell) -> Vector:
        return self.variable(np.zeros(count), cell)

    def sums(self, count: int) -> Vector:
        """A buffer of words that is always written before it is read, so it may be one that was released."""
        for span in self._released:
            if len(span) >= 4 * count:
                self._released.remove(span)
                return Vector(Cell.I32, ARENA + span.start)
        return self.buffer(count, Cell.I32)

    def release(self, sums: Vector) -> None:
        """For the rest of the step, nothing reads these."""
        self._released += [span for span in self.writable if span.start == offset_of(sums)]

    def state(self, initial: Array, cell: Cell) -> Vector:
        """A variable that a restart sets back to `initial`."""
        vector = self.variable(initial, cell)
        self._states.append(self.writable[-1])
        return vector

    def list_states(self, pointer: Vector) -> None:
        """Add what a restart reads, and put its offset at `pointer`.

        For each state, four words: its start, its end, its first values, and the step through those, which
        is 0 where all are zero. A start of 0 ends the list.
        """
        rows = []
        for span in self._states:
            words = np.frombuffer(self.image[span.start : span.stop], Cell.I32.value)
            first = self.constant(words if words.any() else words[:1], Cell.I32)
            rows += [span.start, span.stop, offset_of(first), 4 if words.any() else 0]
        # This also ends the arena in enough bytes for an unrolled loop to read past any buffer's last.
        listed = len(self.image)
        self.image += _in_words(np.array([*rows, 0]), Cell.I32).ljust(4 * PADDING, b"\0")
        self.image[offset_of(pointer) : offset_of(pointer) + 4] = listed.to_bytes(4, "little")

    def _place(self, data: bytes) -> int:
        start = len(self.image)
        if len(data) <= min(len(self._near), _SMALL_BYTES):
            start, self._near = self._near.start, self._near[len(data) :]
        self.image[start : start + len(data)] = data
        return start
