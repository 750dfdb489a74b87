"""The CPU time of each feature, from Python and as a command, on a small and a large recording."""

import importlib
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import spikelet
from benchmarks import page
from benchmarks.study import SESSIONS, Study
from spikelet.closed_loop import Population, SimulatedSubject, Task, run_task

_SMALL, _LARGE = (96, 3000), (192, 50_000)  # channels and bins
_FRAMES = 3000  # a minute, which is what is streamed and recalibrated on
_TASK_S = 60
# Python's times leave out the loading of libraries, and the commands' include it.
_SLOW_TO_LOAD = "spikelet.reporting", "spikelet.training.refitting"


@dataclass(frozen=True)
class Feature:
    name: str
    call: Callable[[Study], object] | None
    command: str | None
    small_only: bool = False  # where the large recording would take most of the benchmark's time


def _reading(ending: str) -> Feature:
    return Feature(f"Read `.{ending}`", lambda _: spikelet.read(f"day.{ending}"), None)


def _training(decoder: str) -> Feature:
    return Feature(
        f"`train` {decoder}",
        lambda study: spikelet.train(study.recording, decoder),
        f"train day.npz --decoder {decoder} -o new.spk",
    )


def _training_a_network(decoder: str) -> Feature:
    """Timed just once, as it is slow at any size."""
    return replace(_training(decoder), call=None, small_only=True)


def _predicting(decoder: str, fixed: bool = True, **tuning: float) -> Feature:
    options = ["--fixed"] * fixed + [f"--{name} {value}" for name, value in tuning.items()]
    return Feature(
        f"`{' '.join(['predict', *options])}` {decoder}",
        lambda study: spikelet.Model.load(f"{decoder}.spk").predict(study.recording, fixed, tuning or None),
        f"predict {decoder}.spk day.npz -o out.csv {' '.join(options)}",
    )


def _task(study: Study) -> None:
    population = Population.fit(study.recording)
    with spikelet.connect("sim", "wiener.spk") as board:
        run_task(board, SimulatedSubject(population), Task.for_speed(population.top_speed), _TASK_S)


def _stream(_: Study) -> None:
    with (
        spikelet.connect("sim", "wiener.spk") as board,
        spikelet.open_source("day.npz", board.format, fast=True, frames=f":{_FRAMES}") as source,
    ):
        deque(spikelet.stream(board, source), 0)


def _switch(_: Study) -> None:
    with spikelet.connect("sim", "wiener.spk") as board:
        board.stage("kalman.spk")
        board.switch()


FEATURES = [
    *map(_reading, ("npz", "mat", "h5", "csv")),
    Feature("`inspect`", lambda _: spikelet.inspect("day.mat"), "inspect day.mat"),
    *map(_training, ("wiener", "kalman")),
    Feature(
        "`train` lda",
        lambda study: spikelet.train(study.labelled, "lda"),
        "train labelled.npz --decoder lda -o new.spk",
    ),
    Feature(
        f"`train` ole on {len(SESSIONS)} sessions",
        lambda _: spikelet.train(spikelet.read(SESSIONS), "ole"),
        f"train {' '.join(SESSIONS)} --decoder ole -o new.spk",
    ),
    *map(_training_a_network, ("mlp", "gru")),
    Feature(
        "`compare` ole and kalman",
        lambda study: spikelet.compare(study.recording, "ole,kalman"),
        "compare day.npz --decoders ole,kalman --jobs 1",
        small_only=True,
    ),
    Feature(
        "`compile` an ONNX GRU",
        lambda study: spikelet.compile("gru.onnx", study.recording),
        "compile gru.onnx day.npz -o new.spk",
    ),
    Feature("`compile` 50 trees", lambda study: spikelet.compile(study.forest, study.recording), None),
    Feature(
        "`combine`",
        lambda _: spikelet.combine("wiener.spk", "lda.spk"),
        "combine wiener.spk lda.spk -o new.spk",
    ),
    Feature(
        "`recalibrate` on a minute",
        lambda study: spikelet.recalibrate("wiener.spk", study.recording[-_FRAMES:]),
        f"recalibrate wiener.spk day.npz --frames=-{_FRAMES}: -o new.spk",
    ),
    _predicting("wiener", fixed=False),
    *map(_predicting, ("wiener", "kalman", "gru", "forest")),
    _predicting("wiener", debias=20),
    Feature(
        "`verify`", lambda study: spikelet.verify("wiener.spk", study.recording), "verify wiener.spk day.npz"
    ),
    Feature(
        "`report`",
        lambda study: spikelet.report("wiener.spk", study.recording, "page.html"),
        "report wiener.spk day.npz -o page.html",
    ),
    Feature(
        "`profile`",
        lambda study: spikelet.profile("wiener.spk", study.recording),
        "profile wiener.spk day.npz",
    ),
    Feature("`export`", lambda _: spikelet.export("wiener.spk", "files"), "export wiener.spk -o files-2"),
    Feature(
        "`export --cpu c`",
        lambda _: spikelet.export("wiener.spk", "c", "c"),
        "export wiener.spk --cpu c -o c-2",
    ),
    Feature(
        "`flash` the simulator",
        lambda _: spikelet.connect("sim", "wiener.spk").close(),
        "flash wiener.spk --port sim",
    ),
    Feature("The same, then `stage` and `switch`", _switch, None),
    Feature(
        "`stream` a minute through it",
        _stream,
        f"stream day.npz --frames :{_FRAMES} --fast --port sim --model wiener.spk -o out.csv",
    ),
    Feature("`task` for a minute", _task, f"task wiener.spk day.npz --seconds {_TASK_S}"),
]


def section() -> str:
    for module in _SLOW_TO_LOAD:
        importlib.import_module(module)
    header = ["CPU seconds, one run"]
    for channels, frames in _SMALL, _LARGE:
        header += [f"{channels} channels, {frames:,} bins: Python", "Command"]
    cells = zip(FEATURES, _measure(_SMALL), _measure(_LARGE), strict=True)
    return page.table(header, [[feature.name, *small, *large] for feature, small, large in cells])


def _measure(size: tuple[int, int]) -> list[list[str]]:
    """For each feature, its time from Python and as a command."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        study = Study.write(Path(folder), *size)
        return [
            ["", ""]
            if feature.small_only and size != _SMALL
            else [
                _cpu_seconds(partial(feature.call, study)) if feature.call else "",
                _cpu_seconds(partial(_run, feature.command)) if feature.command else "",
            ]
            for feature in FEATURES
        ]


def _run(command: str) -> None:
    # pip leaves bytecode with what it installs, whatever the environment says.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    arguments = [sys.executable, "-m", "spikelet", *command.split()]
    done = subprocess.run(arguments, capture_output=True, text=True, env=env)
    if done.returncode:
        raise RuntimeError(f"spikelet {command}\n{done.stdout}{done.stderr}")


def _cpu_seconds(job: Callable[[], object]) -> str:
    def so_far() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start = so_far()
    job()
    seconds = so_far() - start
    return f"{seconds:.{1 if seconds >= 1 else 2 if seconds >= 0.1 else 3}f}"
