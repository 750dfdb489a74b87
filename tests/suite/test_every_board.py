"""The board suite: what a user does with a board, on every rig and, through `tools/test --port`, on hardware.

The tests of one board share it, and change no file of its owner's.
"""

import json
import time
from contextlib import suppress
from dataclasses import replace
from itertools import count, islice

import numpy as np
import pytest

import spikelet
from kernel_checks import SCRIPT, Trial, parse
from reliability import decoders
from reliability.picos import raw_repl
from spikelet.kernels.targets import target_reported
from spikelet.live import replay

CHANNELS = 256
MODEL = decoders.wiener(channels=CHANNELS)
RECORDING = decoders.counts(24, channels=CHANNELS)
RECORDING.rates[9] = np.arange(CHANNELS)  # a frame that is longer than an ESP32's receive ring
PROGRAMS = 3
SMALL_ENOUGH_BYTES = 20_000  # of a random program's files, for a filesystem of 64 KB

OWN_FILES = """
import binascii, json, os
names = [entry[0] for entry in os.ilistdir() if entry[1] != 0x4000]
def checksum(name):
    total = 0
    with open(name, "rb") as file:
        while block := file.read(512):
            total = binascii.crc32(block, total)
    return total
print(json.dumps({name: checksum(name) if name in names else None for name in os.listdir()}))
"""
WITH_CALLBACKS = """
import spikelet_device
events = []
def on_output(outputs):
    events.append(list(outputs))
    1 // (len(events) - 2)
spikelet_device.run(on_output=on_output, on_silence=lambda: events.append(None), silence_ms=100)
"""
ON_ITS_OWN = """
import spikelet_device
from array import array
decoder, frames = spikelet_device.load(), {frames}
def counted(frame):
    for channel, count in enumerate(frame):
        decoder.count(array("H", [channel] * count))
    return decoder.step()
decoder.restart()
ways = list, bytearray, lambda frame: memoryview(bytes(3) + frame)[3:], lambda frame: array("h", list(frame))
print([list(decoder.step(way(frame))) for way, frame in zip(ways, frames)] + [list(counted(frames[-1]))])
"""


def run(port, source):
    with raw_repl(port) as repl:
        return repl.run(source).strip()


def remove(port):
    with spikelet.connect(port) as board:
        board.remove()


@pytest.fixture(scope="module", autouse=True)
def files_at_first(port):
    if "spikelet_device" in run(port, OWN_FILES):
        remove(port)
    return json.loads(run(port, OWN_FILES))


@pytest.fixture
def board(port):
    """Running `MODEL`, untuned."""
    with spikelet.connect(port) as board:
        digest = None
        with suppress(spikelet.SpikeletError):
            digest = board.session.digest
        if digest != MODEL.digest:
            board.flash(MODEL)
        board.tune(gain=1, smoothing=0, dead_zone=0, speed_limit=float("inf"))
        yield board


def test_flash(port, files_at_first):
    with spikelet.connect(port) as board:
        autostarts = board.flash(MODEL).autostarts
        assert decoders.decodes_as(board, MODEL)
    if not autostarts:
        main = run(port, "print(open('main.py').read())")
        assert any(line.partition("#")[0].strip() for line in main.splitlines()), "main.py holds no program"
        return
    with raw_repl(port) as repl:
        repl.port.write(b"\x02\x04")  # a soft reset from the usual prompt, which runs main.py
        repl.read_until(b"soft reboot")
    # Listing boards starts nothing, so only main.py can have.
    assert any(spikelet.boards(port)[0].get("digest") == MODEL.digest for _ in range(20))


def test_stream(board):
    recording = replace(RECORDING, restart=np.arange(len(RECORDING)) == 15)
    answers = [
        answer.values for _, answer in spikelet.stream(board, replay(recording, MODEL.format, fast=True))
    ]
    assert np.array_equal(answers, MODEL.predict(recording, fixed=True))


def test_verify(board):
    assert spikelet.verify(MODEL, decoders.counts(12, 1, CHANNELS), board).board_frames_differing == 0


def test_tuning(board):
    changes = {3: {"gain": 2.5}, 6: {"smoothing": 0.7}, 12: {"dead_zone": 3.0, "speed_limit": 6.0}}
    answers = []
    for frame, rates in enumerate(RECORDING.rates):
        board.tune(**changes.get(frame, {}))
        answers.append(board.decode(rates))
    tuning = {frame: spikelet.Tuning(**change) for frame, change in changes.items()}
    assert np.array_equal(answers, MODEL.predict(RECORDING, fixed=True, tuning=tuning))


def test_callbacks(board, port):
    board.close()
    with raw_repl(port) as repl:
        repl.start(WITH_CALLBACKS)
    with spikelet.connect(port) as board:
        board.tune(gain=1, smoothing=0, dead_zone=0, speed_limit=float("inf"))
        answers = decoders.answers(board, RECORDING[:4])
        assert "ZeroDivisionError" in board.messages()[-1]
        time.sleep(1)
    events = json.loads(run(port, "import json; print(json.dumps(events))"))
    assert np.array_equal(answers, MODEL.predict(RECORDING[:4], fixed=True))
    seen = np.array([event for event in events if event])
    assert np.array_equal(MODEL.interface.outputs.to_real(seen), answers)
    assert events[-2:] == [None, None]  # one for the silence, and one for Ctrl-C


def test_step_and_count(board, port):
    board.tune(gain=1, smoothing=0, dead_zone=0, speed_limit=float("inf"))
    board.close()
    rates = RECORDING.rates[:5]
    printed = run(port, ON_ITS_OWN.format(frames=[frame.tobytes() for frame in rates]))
    assert json.loads(printed) == MODEL.program.run(rates)[0].tolist()


def test_ctrl_c(board):
    answers = [board.decode(rates) for rates in RECORDING.rates[:5]]
    board.console.write(b"\x03")
    printed, deadline = b"", time.monotonic() + 10
    while b"KeyboardInterrupt" not in printed:
        assert time.monotonic() < deadline, printed
        printed += board.console.read(1)
    answers += [board.decode(rates) for rates in RECORDING.rates[5:9]]
    assert np.array_equal(answers, MODEL.predict(RECORDING[:9], fixed=True))


def test_reflash(board):
    other = decoders.wiener(1, channels=CHANNELS)
    board.flash(other)
    assert decoders.decodes_as(board, other)
    board.flash(decoders.classifier())
    assert decoders.decodes_as(board, decoders.classifier())


def test_remove(port, files_at_first):
    if "spikelet_device" not in run(port, OWN_FILES):
        with spikelet.connect(port) as board:
            board.flash(decoders.wiener())
    remove(port)
    assert json.loads(run(port, OWN_FILES)) == files_at_first


def test_random_programs(port):
    remove(port)
    with raw_repl(port) as repl:
        mpy = int(repl.run("import sys; print(sys.implementation._mpy)"))
        repl.run("import os; os.mkdir('spikelet_trial'); os.chdir('spikelet_trial')")
        try:
            for trial, files in islice(small_trials(mpy), PROGRAMS):
                for name, content in files.items():
                    repl.write_file(name, content)
                assert parse(repl.run(SCRIPT)) == trial.expected
        finally:
            repl.run("for name in os.listdir(): os.remove(name)\nos.chdir('..'); os.rmdir('spikelet_trial')")


def small_trials(mpy):
    """Each architecture has seeds of its own, so that more programs are tried in all."""
    target = target_reported(mpy)
    for seed in count(mpy):
        trial = Trial(seed, target.backend)
        files = trial.files
        if sum(map(len, files.values())) < SMALL_ENOUGH_BYTES:
            yield trial, files
