"""Long streams, whose every answer is held against the interpreter."""

import resource
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from reliability import decoders
from spikelet.board import Board, Statistics, connect, stream
from spikelet.compiler import Model
from spikelet.live import Sample, Source, replay
from spikelet.recordings import Recording
from spikelet_wire import frames

_BLOCK_FRAMES = 20_000


@dataclass
class Outcome:
    frames: int = 0
    lost: int = 0
    wrong: int = 0
    reboots: int = 0


def live(recording: Recording, model: Model) -> Source:
    """The recording as a source whose frames cannot be sent again."""
    return replace(replay(recording, model.format, fast=True), recording=None)


def check(board: Board, model: Model, source: Source, recording: Recording, outcome: Outcome) -> None:
    """A lost frame must leave no trace, so the interpreter is given only the frames that were answered."""
    statistics, reboots, restart = Statistics(), 0, False
    accepted, restarts, answers = [], [], []
    for sample, answer in stream(board, source, statistics):
        restart |= sample.restart or (source.recording is None and statistics.reboots > reboots)
        reboots = statistics.reboots
        if answer is not None:
            accepted.append(sample.frame)
            restarts.append(restart)
            answers.append(answer.values)
            restart = False
    expected = model.run(replace(recording[np.array(accepted)], restart=np.array(restarts)), fixed=True)
    outcome.frames += statistics.sent
    outcome.lost += statistics.lost
    outcome.reboots += reboots
    outcome.wrong += int((expected.values != answers).any(axis=1).sum())


def through_noise(board: Board, model: Model, count: int, block: int) -> tuple[Outcome, Outcome]:
    """Blocks of frames in turn as a live source, and as a file. Returns the outcome of each."""
    outcomes = Outcome(), Outcome()
    for number in range(count // block):
        recording = decoders.counts(block, number)
        source = replay(recording, model.format, fast=True) if number % 2 else live(recording, model)
        check(board, model, source, recording, outcomes[number % 2])
    return outcomes


def soak(count: int, block: int = _BLOCK_FRAMES) -> dict[str, int]:
    """One session and one stream on the simulator, with no restart. Memory is the process's peak."""
    model, statistics = decoders.wiener(), Statistics()
    rates = decoders.counts(block).rates
    # The block goes round and round, so after its first pass the history is always its own end.
    expected = model.predict(np.vstack([rates, rates]), fixed=True).tolist()

    def samples() -> Iterator[Sample]:
        for frame in range(count):
            yield Sample(frame, rates[frame % block], 0.0)

    wrong = wraps = ticket = early_kb = 0
    with connect("sim", model) as board:
        words = board.console.serial.device.runtime.load().words
        for sample, answer in stream(board, Source(samples(), model.format), statistics):
            row = sample.frame if sample.frame < block else block + sample.frame % block
            wrong += answer is None or answer.values.tolist() != expected[row]
            wraps += words[0] < min(ticket, frames.TICKET_STEP)
            ticket = words[0]
            if sample.frame == count // 10:
                early_kb = _peak_kb()
    return {
        "frames": statistics.sent,
        "wrong": wrong,
        "ticket_wraps": wraps,
        "growth_kb": _peak_kb() - early_kb,
    }


def _peak_kb() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
