"""A kernel leaves out what the guard makes impossible. Frames here lie just either side of that."""

from dataclasses import replace

import numpy as np
import pytest

from kernel_checks import Trial, chain, guarded, narrow, run_fenced
from spikelet.compiler.operations import FixedProduct, Matrix, Taps
from spikelet.kernels.targets import CPUS

CHANNELS = 24

pytestmark = [pytest.mark.parametrize("cpu", CPUS), pytest.mark.parametrize("compact", [False, True])]


def level(weight, outputs, bias=0):
    return Matrix(np.full((outputs, CHANNELS), weight), np.full(outputs, bias), zeros=0.5, mean=0.7)


def with_totals(totals):
    """Counts that are spread evenly."""
    return np.array([np.bincount(np.arange(total) % CHANNELS) for total in totals], np.uint8)


def checked(cpu, program, compact, frames):
    trial = Trial(0, CPUS[cpu].backend, program, compact, frames)
    assert run_fenced(trial, cpu) == trial.expected
    return trial.kernel.assembly.listing


@pytest.mark.parametrize("weight", [127, -127])
def test_packed_sums_need_a_second_scan_only_if_the_guard_admits_too_much(cpu, compact, weight):
    program = chain(CHANNELS, 0, 255, level(weight, 12), narrow(12, 1))
    # 258 counts at a weight of 127 are the most that 16 bits hold.
    for total, stand_in, rescans in (258, 0, False), (259, 0, True), (100, 11, True):
        listing = checked(cpu, guarded(program, 50, total, stand_in), compact, with_totals(range(255, 262)))
        assert "// PACKED" in listing
        assert ("too large for 16 bits" in listing) == rescans


@pytest.mark.parametrize("weight", [100, -100])
@pytest.mark.parametrize("lags", [1, 2])
def test_a_clamp_stays_wherever_one_frame_can_reach_it(cpu, compact, weight, lags):
    history = [Taps(np.zeros((lags, 3), int))] * (lags > 1)
    frames, reach = with_totals([47, 48, 48, 49, 48]), 48 * 100 * lags
    for limit in reach, reach - 1:
        rescale = replace(narrow(3, 0), low=-limit, high=limit)
        program = chain(CHANNELS, 0, 255, level(weight, 3 * lags), *history, rescale)
        for ceiling, total in (2, 1000), (9, 48):
            assert guarded(program, ceiling, total).run(frames)[1][2] == 3 * (limit < reach)
            checked(cpu, guarded(program, ceiling, total), compact, frames)


@pytest.mark.parametrize("usual_bits", [9, 13])
@pytest.mark.parametrize("ceiling", [1023, 1024, 2754, 4095, 5000])
def test_signed_values_on_both_sides_of_their_ceiling(cpu, compact, ceiling, usual_bits):
    values = [sign * (ceiling + step) for sign in (1, -1) for step in (-1, 0, 1, 2)] + [-32768, 32767]
    frames = np.zeros((3, len(values), CHANNELS), np.int16)
    frames[0, :, 0] = frames[1, :, -1] = values
    frames[2] = np.array(values)[:, None]
    squares = FixedProduct(np.arange(CHANNELS), np.arange(CHANNELS))
    rescale = replace(narrow(CHANNELS, 10), high=ceiling**2 >> 10)
    program = guarded(
        chain(CHANNELS, -4096, 4095, squares, rescale), ceiling, CHANNELS * ceiling, 7, usual_bits
    )
    checked(cpu, program, compact, frames.reshape(-1, CHANNELS))
