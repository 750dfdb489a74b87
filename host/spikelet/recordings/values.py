"""What the values of rates say about themselves."""

from collections.abc import Iterator

import numpy as np

from spikelet.arrays import Array
from spikelet.errors import DataError
from spikelet.recordings.recording import Unit, spread_sample

ROUNDING = 0.02  # of a spike: what printing Hz to one or two decimals can lose


def blocks(rates: Array) -> Iterator[Array]:
    """Views that fit the CPU's cache, so that a check makes no copy of a large recording."""
    ordered = rates.T if rates.flags.f_contiguous else rates
    step = max(1, 2**16 // max(1, ordered.shape[1]))
    return (ordered[start : start + step] for start in range(0, len(ordered), step))


def are_counts(rates: Array, tolerance: float = 0.0) -> bool:
    if rates.dtype.kind in "bu":
        return True
    if rates.dtype.kind == "i":
        return bool(rates.min(initial=0) >= 0)
    if tolerance:
        return all(b.min() >= -tolerance and np.abs(b - np.rint(b)).max() <= tolerance for b in blocks(rates))
    return all(block.min() >= 0 and (block == np.rint(block)).all() for block in blocks(rates))


def common_factor(counts: Array) -> int:
    """What all these whole numbers are multiples of, if there are too many for that to be chance."""
    sample = spread_sample(counts)
    active = np.minimum(sample[sample > 0], 2**53).astype(np.int64)
    return int(np.gcd.reduce(active)) if len(active) >= 20 and np.ptp(active) else 1


def infer_unit(rates: Array, bin_s: float | None) -> Unit | None:
    if are_counts(rates) and common_factor(rates) == 1:
        return "counts"
    if bin_s is not None:
        spikes = spread_sample(rates) * bin_s
        if spikes.max() > 0.5 and are_counts(spikes, ROUNDING):
            return "hz"
    return None


def refuse_missing(rates: Array, source: str, names: tuple[str, ...] | None = None, first: int = 0) -> None:
    if rates.dtype.kind != "f" or all(np.isfinite(block).all() for block in blocks(rates)):
        return
    missing = ~np.isfinite(rates)
    frame, channel = np.unravel_index(missing.argmax(), rates.shape)
    raise DataError(
        f"{source} lacks {missing.sum():,} of its rates (empty, NaN or infinite), first in frame "
        f"{first + frame}, channel {names[channel] if names else channel}. A missing rate is not a zero: "
        "fill it in, or leave it out with --frames or --rates."
    )
