"""What the desktop side costs. Unlike cycles, these figures depend on the machine, and on how busy it is."""

import os
import platform
import subprocess
import tempfile
import time
import timeit
import tracemalloc
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import features, page, workloads
from benchmarks.workloads import Workload
from spikelet.board import connect, stream
from spikelet.live import replay
from spikelet.recordings import Recording

_REPEATS = 5
_STREAMED_FRAMES = 20_000


def section() -> str:
    wiener = workloads.wiener()
    long = _repeated(wiener.recording, 200_000)
    predicting = len(long) / _best(lambda: wiener.model.predict(long, fixed=True))
    rows = [
        *(
            [f"`spikelet {command}` starts in", f"{seconds:.2f} s"]
            for command, seconds in _starts(wiener).items()
        ),
        ["Fixed-point `predict`", f"{round(predicting, -3):,.0f} frames a second"],
        ["Streaming through the simulator", f"{round(_simulating(wiener), -2):,.0f} frames a second"],
        ["`board.decode` adds to a round trip", f"{_decode_overhead_us(wiener):.0f} µs"],
        [
            f"Memory gained over {_STREAMED_FRAMES:,} streamed frames",
            f"{_growth_bytes(wiener) / 1024:.0f} KB",
        ],
    ]
    machine = f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}"
    starts_and_streams = page.table([f"Wiener workload; {machine}", f"Best of {_REPEATS}"], rows)
    return f"{starts_and_streams}\n\n{features.section()}"


def _best(job: Callable[[], object]) -> float:
    return min(timeit.repeat(job, number=1, repeat=_REPEATS))


def _repeated(recording: Recording, frames: int) -> Recording:
    return replace(
        recording, rates=np.resize(recording.rates, (frames, recording.rates.shape[1])), targets=None
    )


def _starts(workload: Workload) -> dict[str, float]:
    """`flash` and `stream` are timed until they open the port, by naming one that does not exist."""
    with tempfile.TemporaryDirectory() as folder:
        model, data, port = (Path(folder, name) for name in ("model.spk", "rates.npz", "absent"))
        workload.model.save(model)
        np.savez(data, rates=workload.recording.rates)
        # pip leaves bytecode with what it installs. Here the first run does, whatever the environment says.
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}

        def seconds(*arguments: str | Path) -> float:
            def run() -> None:
                done = subprocess.run(["spikelet", *arguments], capture_output=True, text=True, env=env)
                if done.returncode and not (
                    port in arguments and "does not exist" in " ".join(done.stderr.split())
                ):
                    raise RuntimeError(done.stderr)

            return _best(run)

        return {
            "--help": seconds("--help"),
            "boards": seconds("boards"),
            "flash": seconds("flash", model, "--port", port),
            "stream": seconds("stream", data, "--port", port),
        }


def _simulating(workload: Workload) -> float:
    recording = workload.recording
    with connect("sim", workload.model) as board:
        return len(recording) / _best(
            lambda: deque(stream(board, replay(recording, board.format, fast=True)), 0)
        )


def _decode_overhead_us(workload: Workload) -> float:
    """A simulated board does all its work inside `write`, so the rest of the time is the host's."""
    with connect("sim", workload.model) as board:
        serial, on_board = board.console.serial, [0.0]
        write = serial.write

        def timed_write(data: bytes) -> Any:
            on_board[0] -= time.perf_counter()
            written = write(data)
            on_board[0] += time.perf_counter()
            return written

        def on_host() -> float:
            on_board[0], start = 0.0, time.perf_counter()
            for rates in workload.recording.rates:
                board.decode(rates)
            return time.perf_counter() - start - on_board[0]

        serial.write = timed_write
        return 1e6 * min(on_host() for _ in range(_REPEATS)) / len(workload.recording)


def _growth_bytes(workload: Workload) -> int:
    recording = _repeated(workload.recording, 2 * _STREAMED_FRAMES)
    with connect("sim", workload.model) as board:
        answers = stream(board, replay(recording, board.format, fast=True))
        deque(islice(answers, _STREAMED_FRAMES // 4), 0)
        tracemalloc.start()
        deque(islice(answers, _STREAMED_FRAMES), 0)
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    return held
