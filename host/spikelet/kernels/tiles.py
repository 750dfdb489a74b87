"""Tiles of a matrix: as many outputs as the registers can sum at once, with a row for each input."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from spikelet.arrays import Array, Ints
from spikelet.compiler.bounds import Cell

BIAS_BITS = 7  # an unsigned weight is stored plus `1 << BIAS_BITS`, which the inputs' sum takes out again
EVEN_BYTES = 0x00FF_00FF
PACKED_BIAS = 0x0001_0001 << BIAS_BITS  # of both halves of a word
UPPER_BYTE = 24  # bits below it in a word
LIFT = (1 << 15) + 1  # makes any 16-bit input positive


class Style(Enum):
    """How a tile's weights are stored, and so how they are multiplied."""

    # A word holds two outputs' 8-bit weights, 16 bits apart, so that one multiply serves both. While the
    # counts are small, neither half can overflow. Where the artefact guard does not see to that, the scan has
    # a guard of its own. If that trips, a second scan sums the upper halves alone, and the lower ones follow
    # exactly from the difference.
    PACKED = auto()
    # Two packed words in one, as four unsigned bytes. A shift and a mask give the odd bytes. The word is
    # multiplied whole, and their sums are taken out afterwards, which leaves the even bytes'.
    PACKED_BYTES = auto()
    HALVES = auto()  # 16 bits each
    WORDS = auto()  # 32 bits each, which need no unpacking; a row is two inputs' weights, one after the other
    BYTES = auto()  # unsigned
    DUAL = auto()  # a word holds two inputs' 16-bit weights, for `smlad`
    # As DUAL, but each half holds two outputs' weights: an unsigned byte, below a signed one.
    DUAL_BYTES = auto()
    # A word holds an unsigned weight in its lowest byte and a signed one in its highest. The low word of a
    # product gives the one, and the high word the other, so that two weights take one load.
    # No input may be negative.
    WIDE = auto()
    # As WIDE, for signed inputs. Each is first lifted above zero, and both weights are signed. A negative low
    # weight then always leaves the high word one short, so the bias can make up for that and for the lift.
    WIDE_LIFTED = auto()
    IMMEDIATES = auto()  # in the code

    @property
    def weight_bytes(self) -> int:
        return 1 if self.name.endswith("BYTES") else {Style.WORDS: 4, Style.IMMEDIATES: 6}.get(self, 2)

    @property
    def inputs_per_row(self) -> int:
        return 2 if self in (Style.WORDS, Style.DUAL, Style.DUAL_BYTES) else 1

    @property
    def is_packed(self) -> bool:
        return self in (Style.PACKED, Style.PACKED_BYTES)

    @property
    def is_wide(self) -> bool:
        return self in (Style.WIDE, Style.WIDE_LIFTED)

    @property
    def needs_excess(self) -> bool:
        """Whether the scan must be told what the weights' bias adds. A packed one has its guard for that."""
        return self in (Style.BYTES, Style.DUAL_BYTES, Style.WIDE)

    @property
    def holds_16_bits(self) -> bool:
        return self in (Style.HALVES, Style.WORDS, Style.DUAL, Style.IMMEDIATES)


@dataclass(frozen=True)
class Shape:
    """All that the code for a tile depends on, so tiles of one shape can share it."""

    style: Style
    cell: Cell
    signed: bool
    outputs: int
    columns: int  # the outputs, and any padding that the CPU's loads need
    rows: int  # padded to whole turns
    unroll: int  # rows to a turn
    skip_zeros: bool
    skip_words: bool  # test four counts at once
    allowance: int | None = None  # the guarded sum of counts up to which packed halves hold; None for any
    given_total: bool = False  # whether the scan is told the inputs' sum, for its guard or its bias
    mixed_base: bool = False  # whether each low word's base already holds its high word's, as the sums will

    @property
    def row_bytes(self) -> int:
        return self.columns * self.style.inputs_per_row * self.style.weight_bytes

    @property
    def words(self) -> int:
        return self.row_bytes // 4

    @property
    def sums(self) -> int:
        if self.style.is_packed:
            return self.columns // 2
        return self.columns if self.style.needs_excess else self.outputs

    @property
    def needs_total(self) -> bool:
        """Whether a packed scan has a use for the sum of its counts."""
        return self.allowance is not None or self.style is Style.PACKED_BYTES

    @property
    def step(self) -> int:
        """Bytes of input to a row."""
        return self.cell.size * self.style.inputs_per_row

    def table(self, weights: Ints) -> Array:
        """The bytes for a tile's `weights`, which are outputs by inputs."""
        inputs = weights.shape[1]
        grid = np.zeros((self.rows * self.style.inputs_per_row, self.columns), np.int64)
        grid[:inputs, : self.outputs] = weights.T
        if self.style.needs_excess:  # but not the rows of padding, whose inputs are in no sum
            grid[:inputs, :: 1 if self.style is Style.BYTES else 2] += 1 << BIAS_BITS
        match self.style:
            case Style.PACKED | Style.WIDE | Style.WIDE_LIFTED:
                shift = 16 if self.style is Style.PACKED else UPPER_BYTE
                stored = ((grid[:, 1::2] << shift) + grid[:, 0::2]).astype("<i4")
            case Style.PACKED_BYTES:
                stored = (grid + (1 << BIAS_BITS)).reshape(self.rows, -1, 2, 2).swapaxes(2, 3).astype("<u1")
            case Style.DUAL:
                stored = grid.reshape(self.rows, 2, -1).swapaxes(1, 2).astype("<i2")
            case Style.DUAL_BYTES:
                stored = grid.reshape(self.rows, 2, -1, 2).swapaxes(1, 2).astype("<u1")
            case _:
                stored = grid.astype(f"<u{self.style.weight_bytes}")
        return np.frombuffer(stored.tobytes(), np.uint8)
