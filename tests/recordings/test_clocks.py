"""Timestamps that were saved as text."""

import numpy as np
import pytest

from spikelet.errors import DataError
from spikelet.recordings import read


def read_with(folder, name, times):
    rates = np.random.default_rng(0).poisson(2, (len(times), 8))
    np.savez(folder / "timed.npz", rates=rates, **{name: times})
    return read(folder / "timed.npz")


@pytest.mark.parametrize(
    ("name", "form", "first"),
    [
        ("time_ms", "{}", 0),
        ("time_ms", "{}", 1000),
        ("time", "0.{:03}", 0),
        ("time", "00:00:00.{:03}", 0),
        ("time", "2024-03-01T09:30:00.{:03}Z", 0),
        ("time", "0001-01-01T00:00:00.{:03}", 0),
    ],
)
def test_timestamps_as_text_give_the_bin_width(tmp_path, name, form, first):
    times = [form.format(first + 50 * frame) for frame in range(15)]
    assert read_with(tmp_path, name, times).bin_s == pytest.approx(0.05)


@pytest.mark.parametrize(("form", "stray"), [("{}", "soon"), ("2024-03-01T09:30:{:02}", "7")])
def test_a_stray_timestamp_is_named(tmp_path, form, stray):
    times = [*map(form.format, range(15)), stray]
    with pytest.raises(DataError, match=f"time has '{stray}'"):
        read_with(tmp_path, "time", times)
