"""A stream's outputs, rate, latency and losses on the terminal.

The stream only leaves its latest answer here. Another thread draws it, a few times a second.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from spikelet.board import Statistics
from spikelet.cli.output import printable, table
from spikelet.compiler.interface import Interface
from spikelet.live import Answer, Sample, Source

_DRAWS_PER_SECOND = 8
_HALF_BAR = 20
_MOST_ROWS = 12


class View:
    def __init__(self, interface: Interface, source: Source, statistics: Statistics) -> None:
        self._interface, self._source, self._statistics = interface, source, statistics
        self._latest: Answer | None = None
        self._peak = np.zeros(len(interface.output_names))
        self._began = time.monotonic()

    def write(self, sample: Sample, answer: Answer | None) -> None:
        self._latest = answer or self._latest

    def draw(self) -> str:
        counts, recording = self._statistics, self._source.recording
        total = "" if recording is None else f" of {len(recording):,}"
        rate = counts.sent / max(time.monotonic() - self._began, 1e-3)
        typical, slow = (counts.round_trip_ms(percentile) or 0.0 for percentile in (50, 99))
        status = (
            f"frame {counts.sent:,}{total}, {rate:,.0f} a second; "
            f"round trip {typical:.2f} ms, p99 {slow:.2f}; "
            f"{counts.lost + self._source.tally.dropped:,} lost, {counts.late:,} late"
        )
        return printable("\n".join([*table(["", "", ""], self._rows())[1:], status]))

    def _rows(self) -> list[tuple[str, str, str]]:
        if (answer := self._latest) is None:
            return []
        if self._interface.classes is not None:
            label = "none" if answer.label is None else str(answer.label)
            return [(label, f"{answer.confidence:4.0%}", "#" * round(2 * _HALF_BAR * answer.confidence))]
        moved = answer.values - self._interface.outputs.offset
        self._peak = np.maximum(self._peak, np.abs(moved))
        lengths = np.rint(_HALF_BAR * moved / np.where(self._peak > 0, self._peak, 1)).astype(int)
        bars = [f"{'#' * -length:>{_HALF_BAR}}|{'#' * length}" for length in lengths]
        values = [f"{value:10.4g}" for value in answer.values]
        return list(zip(self._interface.output_names, values, bars, strict=True))[:_MOST_ROWS]


@contextmanager
def live_view(interface: Interface, source: Source, statistics: Statistics) -> Iterator[View]:
    view = View(interface, source, statistics)
    if not sys.stderr.isatty():
        yield view
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    with Live(
        console=Console(stderr=True),
        get_renderable=lambda: Text(view.draw(), no_wrap=True, overflow="crop"),
        refresh_per_second=_DRAWS_PER_SECOND,
        transient=True,
    ):
        yield view
