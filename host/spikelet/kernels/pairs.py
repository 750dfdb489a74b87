"""When two 8-bit weights can share a word, so that one multiply serves two outputs."""

from math import ceil

from spikelet.compiler.bounds import Cell
from spikelet.compiler.layers import Matrix
from spikelet.kernels.arena import PADDING

_MAX_SEGMENT = 256  # inputs; so many counts of one cannot overflow a half
_SEGMENT_COUNTS = 150  # on average, which leaves room for bursts below the 257 that a half holds


def even_share(count: int, most: int) -> int:
    """The size of the largest part, when `count` is split evenly into the fewest parts of at most `most`."""
    return ceil(count / ceil(count / most))


def segment_length(matrix: Matrix, cell: Cell) -> int:
    """How many inputs to sum before the halves are taken apart; 0 where packing cannot serve."""
    longest = min(_MAX_SEGMENT, int(_SEGMENT_COUNTS / max(matrix.mean, 0.1)) // PADDING * PADDING)
    if matrix.bits != 8 or cell is not Cell.U8 or not longest:
        return 0
    inputs: int = matrix.weights.shape[1]
    even = even_share(inputs, longest)
    return even + -even % PADDING
