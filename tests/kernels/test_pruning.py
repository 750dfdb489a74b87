"""Kernels leave out the hidden units that make no difference."""

import numpy as np
import pytest

from kernel_checks import Trial, chain, narrow, run_fenced
from programs import random_frames
from spikelet.compiler.operations import Matrix, Taps
from spikelet.kernels.pruning import without_idle_units
from spikelet.kernels.targets import CPUS

CHANNELS, UNITS = 8, 10
DEAD, UNREAD, UNREAD_BUT_SATURATING, FEEDS_ONLY_DEAD = 1, 3, 4, 7


def network(lags):
    """Two hidden layers. In the second, only the unit `DEAD` is idle."""
    rng = np.random.default_rng(0)
    first, second, last = (
        rng.integers(1, 10, shape) for shape in [(lags, UNITS, CHANNELS), (UNITS, UNITS), (2, UNITS)]
    )
    first_bias, second_bias = np.zeros((lags, UNITS), int), np.zeros(UNITS, int)
    first[:, DEAD], second[DEAD] = -first[:, DEAD], -second[DEAD]
    first[:, UNREAD_BUT_SATURATING] = 127
    second[:, [UNREAD, UNREAD_BUT_SATURATING]] = 0
    second[np.arange(UNITS) != DEAD, FEEDS_ONLY_DEAD] = 0
    return chain(
        *(CHANNELS, 0, 255),
        Matrix(first.reshape(-1, CHANNELS), first_bias.ravel()),
        *[Taps(first.sum(axis=2))] * (lags > 1),
        narrow(UNITS, 1, low=0),
        Matrix(second, second_bias),
        narrow(UNITS, 7, low=0),
        Matrix(last, np.zeros(2, int)),
        narrow(2, 7),
    )


@pytest.mark.parametrize("lags", [1, 3])
def test_idle_units_go_and_one_that_can_saturate_stays(lags):
    whole = network(lags)
    pruned = without_idle_units(whole)
    shapes = [layer.weights.shape for layer in pruned.layers if isinstance(layer, Matrix)]
    assert shapes == [(7 * lags, CHANNELS), (9, 7), (2, 9)]
    frames, restarts = random_frames(whole, 0)
    for found, expected in zip(pruned.run(frames, restarts), whole.run(frames, restarts), strict=True):
        assert expected.any()
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("cpu", CPUS)
def test_a_pruned_kernel_equals_the_whole_program(cpu):
    trial = Trial(0, CPUS[cpu].backend, network(lags=3))
    assert run_fenced(trial, cpu) == trial.expected
