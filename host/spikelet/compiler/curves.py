"""The tables that stand for curves: the graph's functions, and a classifier's odds."""

import numpy as np

from spikelet.arrays import Ints
from spikelet.compiler import graph as real
from spikelet.compiler import layers
from spikelet.compiler.bounds import Range

TABLE_STEPS = 256

# Outside these, a function is constant to within a table's precision.
FLAT_BEYOND: dict[real.FunctionName, tuple[float, float]] = {
    "tanh": (-6.0, 6.0),
    "sigmoid": (-12.0, 12.0),
    "decay": (0.0, 12.0),
    "sqrt": (0.0, np.inf),
}

_ODDS_STEP = 1 / 16  # in log-odds, at most
_ODDS_REACH = 8.0


def lookup(
    name: real.FunctionName, inputs: Range, scale: float, limit: int, steps: int = TABLE_STEPS
) -> tuple[layers.Lookup, float]:
    """A table of the function for `inputs` at `scale`, with entries up to `limit`, and the entries' scale."""
    start, span = int(inputs.low.min()), int(inputs.high.max() - inputs.low.min())
    step_bits = (span // steps).bit_length()
    points = start + (np.arange((span >> step_bits) + 2) << step_bits)
    heights = real.FUNCTIONS[name](points * scale)
    unit = float(np.abs(heights).max()) / limit
    return layers.Lookup(np.rint(heights / unit).astype(np.int64), start, step_bits), unit


def odds(scale: float) -> tuple[Ints, int]:
    """For scores at `scale`: the odds by the gap to the best score, and the shift from a gap to its entry."""
    shift = int(np.clip(np.floor(np.log2(_ODDS_STEP / scale)), 0, 31))
    steps = np.arange(min(_ODDS_REACH / (scale * 2**shift), TABLE_STEPS - 1))
    gaps = np.where(steps > 0, (steps + 0.5) * 2**shift - 0.5, 0)  # the middle of what each entry serves
    return np.rint(layers.EVEN_ODDS * np.exp(-gaps * scale)).astype(np.int64), shift
