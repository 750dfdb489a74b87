"""The whole frame on the emulated Pico: every cycle spent awake to take, check, decode and answer it."""

from collections.abc import Callable

import numpy as np

from benchmarks import page, viper_peers, workloads
from benchmarks.network import Network, WrongAnswer
from benchmarks.workloads import Workload
from reliability.picos import plugged_in
from rigs.pico import Pico
from rigs.repl import raw_repl
from spikelet.arrays import Array
from spikelet.board import connect
from spikelet.board.bundle import LinkName

_FRAMES = 300
_CLOCK_HZ = 1e6 * viper_peers.CYCLES_PER_US
_LINKS: dict[LinkName, str] = {"console": "console link", "usb": "USB link"}
_ANSWER_BYTES = 8
_RAW_LINK = """
import sys
def serve(frame, answer, read, write):
    while True:
        read(frame)
        write(answer)
serve(bytearray({channels}), bytes({answer_bytes}), sys.stdin.buffer.readinto, sys.stdout.buffer.write)
"""


def section() -> str:
    wiener, wide = workloads.wiener(), workloads.wide_wiener()
    usual = raw_link(wiener) + viper_peers.loop(Network.of(wiener), unroll=16)
    rows: list[list[str | float]] = [
        ["Raw bytes on the console, unrolled viper, no check", usual, _CLOCK_HZ / usual, ""]
    ]
    for load, label in ((wiener, "Spikelet"), (wide, "Spikelet, 1,024 channels")):
        for link, name in _LINKS.items():
            cycles = whole_frame(load, link)
            gain = page.times(usual / cycles) if load is wiener else ""
            rows.append([f"{label}, {name}", cycles, _CLOCK_HZ / cycles, gain])
    return page.table(
        ["Wiener workload", "Cycles a frame", "Frames a second that the CPU allows", "Speed-up"], rows
    )


def whole_frame(workload: Workload, link: LinkName) -> float:
    model, recording = workload.model, workload.recording[:_FRAMES]
    with Pico() as pico, plugged_in(pico), connect(pico.port) as board:
        board.flash(model, link)
        answers: list[Array] = []
        cycles = _awake(pico, lambda rates: answers.append(board.decode(rates)), recording.rates)
        recoveries = board.session.recoveries
    if recoveries:
        raise RuntimeError("The host timed out, which spoils the count. Run this on a quieter machine.")
    if not np.array_equal(answers, model.predict(recording, fixed=True)):
        raise WrongAnswer(f"The answers over the {link} link differ from the interpreter's.")
    return cycles


def raw_link(workload: Workload) -> float:
    # Counts are offset, since a raw 3 would be Ctrl-C.
    frames = workload.recording.rates[:_FRAMES] + ord("0")
    with Pico() as pico, raw_repl(pico.port) as repl:
        repl.start(_RAW_LINK.format(channels=frames.shape[1], answer_bytes=_ANSWER_BYTES))

        def exchange(rates: Array) -> None:
            repl.port.write(rates.tobytes())
            repl.port.read(_ANSWER_BYTES)

        return _awake(pico, exchange, frames)


def _awake(pico: Pico, exchange: Callable[[Array], None], frames: Array) -> float:
    """The board is let fall asleep after each frame, as it would between bins. The first only warms up."""
    totals = []
    for rates in frames:
        exchange(rates)
        pico.wait_until_asleep()
        totals.append(pico.cycles())
    return float(np.diff(totals).mean())
