"""From a recording to a model: fitting, validating, choosing among decoders, and recalibrating."""

from spikelet.training.comparison import compare
from spikelet.training.compiling import compile
from spikelet.training.fitting import train
from spikelet.training.recalibration import recalibrate

__all__ = ["compare", "compile", "recalibrate", "train"]
