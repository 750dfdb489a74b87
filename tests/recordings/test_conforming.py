from dataclasses import replace

import numpy as np
import pytest

from saved_forms import COUNTS, NAMES, VELOCITY
from spikelet.errors import DataError
from spikelet.recordings import Recording, conform, read

TRAINED = Recording(COUNTS, bin_s=0.05, unit="counts", channel_names=tuple(NAMES))
OF_COUNTS = TRAINED.format
OF_HZ = replace(TRAINED, rates=COUNTS * 20.0, unit="hz").format
OF_WINDOWS = Recording(COUNTS.reshape(-1, 8, 9).sum(axis=1), bin_s=0.4, unit="counts").format


@pytest.mark.parametrize(
    ("given", "format", "expected"),
    [
        (Recording(COUNTS[:, ::-1], channel_names=tuple(n.upper() for n in NAMES[::-1])), OF_COUNTS, COUNTS),
        (Recording(COUNTS * 20.0, unit="hz"), OF_COUNTS, COUNTS),
        (Recording(COUNTS.astype(np.uint8), unit="counts"), OF_HZ, COUNTS * 20),
        (Recording(COUNTS * 20, unit="counts", unit_inferred=True), OF_HZ, COUNTS * 20),
        (Recording(COUNTS, bin_s=0.05), OF_WINDOWS, COUNTS.reshape(-1, 8, 9).sum(axis=1)),
        (Recording(COUNTS * 20.0, bin_s=0.05, unit="hz"), OF_WINDOWS, COUNTS.reshape(-1, 8, 9).sum(axis=1)),
        (Recording(COUNTS * 40.0, bin_s=0.025, unit="hz"), OF_HZ, 20 * (COUNTS[::2] + COUNTS[1::2])),
        (Recording(COUNTS * 0), OF_COUNTS, COUNTS * 0),
        (Recording(COUNTS * 20, unit="counts", bin_s=0.05), OF_COUNTS, COUNTS * 20),
    ],
)
def test_input_is_converted_once(given, format, expected):
    once = conform(given, format)
    np.testing.assert_allclose(once.rates, expected)
    np.testing.assert_array_equal(conform(once, format).rates, once.rates)
    assert (once.unit, once.bin_s) == (format.unit, format.bin_s)


@pytest.mark.parametrize(
    ("given", "format", "message"),
    [
        (Recording(COUNTS[:, :8]), OF_COUNTS, "8 channels, but the decoder takes 9"),
        (Recording(COUNTS, channel_names=("ch0", *NAMES[:8])), OF_COUNTS, "lacks ch9"),
        (Recording(COUNTS * 20), OF_COUNTS, "multiples of 20.*--unit hz"),
        (Recording(COUNTS * 2), OF_COUNTS, "multiples of 2"),
        (Recording(COUNTS * 20 + 1), OF_COUNTS, "times the level"),
        (Recording(COUNTS), OF_HZ, "looks like spike counts.*--unit counts"),
        (Recording(COUNTS + 0.5), OF_HZ, "times the level"),
        (Recording(COUNTS / 0.7), OF_COUNTS, "fractional"),
        (Recording(COUNTS - 1), OF_COUNTS, "negative"),
        (Recording(COUNTS + 5.5, unit="hz"), OF_COUNTS, "fractional"),
        (Recording(COUNTS, unit="counts"), OF_WINDOWS, "bin width must differ"),
        (Recording(COUNTS, bin_s=0.1), OF_COUNTS, "100 ms bins"),
        (Recording(COUNTS, bin_s=0.02), OF_COUNTS, "20 ms bins, which do not add up to 50"),
        (Recording(COUNTS, bin_s=0.2, windowed=True), OF_WINDOWS, "200 ms windows"),
        (Recording(np.where(COUNTS == 9, np.nan, COUNTS)), OF_COUNTS, "not a zero"),
        (Recording(COUNTS * 20.0, unit="hz"), replace(OF_COUNTS, bin_s=None), "--bin-ms"),
    ],
)
def test_what_cannot_be_converted_is_refused_with_the_cause(given, format, message):
    with pytest.raises(DataError, match=message):
        conform(given, format)


def test_a_brief_artefact_is_not_taken_for_another_unit():
    rates = COUNTS.copy()
    rates[100:120] = 5000
    assert conform(Recording(rates), OF_COUNTS).rates.max() == 5000


def test_finer_bins_are_kept_for_a_sliding_window_and_judged_at_their_own_level():
    kept = conform(Recording(COUNTS, bin_s=0.05), OF_WINDOWS, keep_finer=True)
    assert (kept.bin_s, len(kept)) == (0.05, len(COUNTS))
    with pytest.raises(DataError, match="times the level"):
        conform(Recording(COUNTS * 8 + 1, bin_s=0.05), OF_WINDOWS, keep_finer=True)


def test_wider_bins_never_span_a_restart():
    given = Recording(np.full((7, 9), 1), VELOCITY[:7], trial=np.array([1, 1, 1, 2, 2, 2, 2]), bin_s=0.025)
    joined = conform(given, OF_COUNTS)
    np.testing.assert_allclose(joined.targets, [VELOCITY[a : a + 2].mean(axis=0) for a in (0, 3, 5)])
    assert joined.restarts.tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("rates", "unit"), [(COUNTS * 1.0, "counts"), (COUNTS * 20, "hz"), (COUNTS - 1, None), (COUNTS / 7, None)]
)
def test_an_undeclared_unit_is_told_from_the_values(rates, unit, tmp_path):
    np.savez(tmp_path / "day.npz", rates=rates, bin_s=0.05)
    assert read(tmp_path / "day.npz").unit == unit
