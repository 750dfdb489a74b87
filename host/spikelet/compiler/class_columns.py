"""What a classifier's outputs mean: the index of a class, the confidence in it, and any probabilities."""

import numpy as np

from spikelet.compiler.scaling import Scaling

NO_CLASS = -1
CERTAIN = 255  # a confidence of 1


def choice_scaling(width: int) -> Scaling:
    """A class's index is as it is. The confidence, and any probabilities, count in 255ths."""
    return Scaling.from_zero(np.append(1.0, np.full(width - 1, 1 / CERTAIN)))
