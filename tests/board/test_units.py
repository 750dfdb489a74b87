"""Counts given for Hz, and the reverse, by every way into a decoder."""

import numpy as np
import pytest

import spikelet
from spikelet.errors import DataError
from spikelet.live.gate import Gate

WEIGHTS = np.random.default_rng(0).normal(size=(2, 96))
OTHER = {"counts": "hz", "hz": "counts"}

pytestmark = [
    pytest.mark.parametrize("unit", ["counts", "hz"]),
    pytest.mark.parametrize("bin_s", [0.02, 0.05, 0.2, 0.5, 0.7, 2.0]),
]


@pytest.fixture
def rates(bin_s):
    counts = np.random.default_rng(1).poisson(10 * bin_s, (300, 96))
    return {"counts": counts, "hz": counts / bin_s}


@pytest.fixture
def model(rates, unit, bin_s):
    return spikelet.compile(WEIGHTS, rates[unit], unit=unit, bin_s=bin_s)


def test_a_recording_in_the_other_unit_is_refused(model, rates, unit):
    with pytest.raises(DataError, match=f"--unit {OTHER[unit]}"):
        model.predict(rates[OTHER[unit]])


def test_a_live_source_in_the_other_unit_gets_no_answer(model, rates, unit):
    for row in rates[OTHER[unit]][:20]:
        with pytest.raises(DataError, match=f"--unit {OTHER[unit]}"):
            Gate(model.format, "rig", 96, None, None, None).admit(row, 0.0)


def test_a_board_refuses_the_other_unit_until_it_is_declared(model, rates, unit):
    expected = model.predict(rates[unit], fixed=True)
    with spikelet.connect("sim", model) as board:
        for frame in rates[OTHER[unit]][:3]:
            with pytest.raises(DataError, match=r'unit="hz"|takes counts'):
                board.decode(frame)
        np.testing.assert_array_equal(board.decode(rates[OTHER[unit]][0], OTHER[unit]), expected[0])
        np.testing.assert_array_equal([board.decode(frame) for frame in rates[unit]], expected)


def test_the_right_unit_is_taken_when_quiet_busy_or_rounded(model, rates, unit, bin_s):
    rng = np.random.default_rng(2)
    for drift in (0.01, 0.3, 0.5, 2, 3):
        for counts in rng.poisson(10 * bin_s * drift, (20, 96)):
            row = counts if unit == "counts" else counts / bin_s
            for given in (row, np.rint(row)) if bin_s < 1 else (row,):
                sample = Gate(model.format, "rig", 96, None, None, None).admit(given, 0.0)
                np.testing.assert_array_equal(sample.rates, given)
