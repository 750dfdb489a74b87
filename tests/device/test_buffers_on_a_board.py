"""A board's own program gives the decoder buffers of counts or of spike events, under real MicroPython."""

import ast
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from reliability import decoders, picos
from rigs.repl import open_port
from spikelet.compiler import compile_graph
from spikelet.compiler.graph import Graph
from spikelet.compiler.operations import Affine
from spikelet.kernels.targets import CPUS
from spikelet.recordings import Recording

MODEL = decoders.wiener()
RATES = decoders.counts(6).rates
EXPECTED = MODEL.program.run(RATES)[0].tolist()
EXAMPLE = Path(__file__).parents[2] / "examples" / "spike_events.py"

VIEWS = "memoryview(bytearray([9] + f))[1:]", "memoryview(array('H', [9, 9, 9] + f))[3:]"
DECODE = """
import micropython, spikelet_device
from array import array
def decode(decoder, frames, feed):
    found = [[0, 0] for _ in frames]
    decoder.restart()
    for frame in range(len(frames)):
        outputs = feed(decoder, frames[frame])
        found[frame][0], found[frame][1] = outputs[0], outputs[1]
    print(found)
def step(decoder, counts):
    micropython.heap_lock()
    outputs = decoder.step(counts)
    micropython.heap_unlock()
    return outputs
def count(decoder, events):
    micropython.heap_lock()
    decoder.count_first(events, 2)
    event = 2
    while event < len(events):
        one[0] = events[event]
        decoder.count(one)
        event += 1
    outputs = decoder.step()
    micropython.heap_unlock()
    return outputs
decoder, one = spikelet_device.load(), array('H', [0])
"""


@pytest.fixture(params=CPUS)
def board(request):
    if request.param == "m0plus":
        return request.getfixturevalue("pico")
    return request.getfixturevalue("qemu")(request.param)


def test_every_kind_of_buffer_gives_the_interpreters_outputs(board):
    picos.flash(board, MODEL)
    picos.run(board, DECODE)
    events = [np.repeat(np.arange(len(frame)), frame).tolist() for frame in RATES]
    for make in "bytes(f)", "array('H', f)", "array('h', f)", *VIEWS:
        for feed, frames in (
            ("step", RATES.tolist()),
            ("lambda d, f: d.step(rates=f)", RATES.tolist()),
            ("count", events),
        ):
            assert picos.run(board, f"decode(decoder, [{make} for f in {frames}], {feed})") == str(EXPECTED)


@pytest.mark.parametrize("board", ["m0plus", "m4", "rv32"], indirect=True)  # the Xtensa rig cannot unwind
def test_what_is_no_frame_or_no_buffer_of_events_is_refused(board):
    picos.flash(board, MODEL)
    picos.run(board, DECODE)
    for refused in (
        "count(array('f', [1]))",
        "count([1])",
        "count()",
        "count(7)",
        "count('ab')",
        "count_first(b'1', None)",
    ):
        with pytest.raises(RuntimeError, match="count takes bytes"):
            picos.run(board, f"decoder.{refused}")
    for short in "b'abc'", "array('H', range(8))":
        with pytest.raises(RuntimeError, match="takes 16 channels, not"):
            picos.run(board, f"decoder.step({short})")


WIDE = 301
PRODDING = """
import spikelet_device
from array import array
decoder = spikelet_device.load()
def inputs():
    return [decoder.inputs[channel] for channel in range(decoder.channels)]
def counted(call, *arguments):
    before = list(decoder.words)
    strays, found = call(*arguments), inputs()
    for channel in range(decoder.channels):
        decoder.inputs[channel] = 0
    others_changed = sum([old != new for old, new in zip(before, decoder.words)])
    print((strays, {channel: count for channel, count in enumerate(found) if count}, others_changed))
def stepped(*rates):
    decoder.step(*rates)
    print((inputs(), decoder.saturated()))
decoder.count(b"")
"""


@pytest.mark.parametrize("high", [255, 1023])
def test_counts_stay_within_the_inputs_and_their_range(board, high):
    """No frame is an artefact here, so the inputs keep what they were given."""
    rates = np.random.default_rng(0).integers(0, high // 2, (50, WIDE))
    graph = Graph(Affine(np.ones((1, WIDE)), np.zeros(1)))
    model = compile_graph(graph, Recording(rates, unit="counts"), decoder="ole", bits=16)
    least, greatest = model.program.inputs.cell.limits
    lax = replace(
        model.program.guard, ceilings=np.full(WIDE, greatest), least_total=0, greatest_total=1 << 29
    )
    program = replace(model.program, guard=lax)
    picos.flash(board, replace(model, program=program))
    picos.run(board, PRODDING)

    def printed(source):
        return ast.literal_eval(picos.run(board, source))

    assert printed("counted(decoder.count, bytes([3, 255, 3]))") == (0, {3: 2, 255: 1}, 0)
    assert printed("counted(decoder.count, array('H', [301, 300, 65535]))") == (2, {300: 1}, 0)
    assert printed("counted(decoder.count, array('h', [-1, 7, -32768]))") == (2, {7: 1}, 0)
    assert printed("counted(decoder.count, bytes(300))") == (0, {0: min(300, greatest)}, 0)
    for length, found in (-1, {}), (0, {}), (2, {1: 1, 2: 1}), (9, {1: 1, 2: 1, 4: 1}):
        assert printed(f"counted(decoder.count_first, array('H', [1, 2, 4]), {length})") == (0, found, 0)

    def after_a_step(frame):
        """The inputs as the layers get them, and the count of saturations."""
        held = np.clip([frame], least, greatest).astype(program.inputs.cell.value)
        saturated = np.count_nonzero(held[0] != frame) + program.run(held)[1][0]
        return np.clip(frame, program.low, program.high).tolist(), saturated

    assert printed("decoder.count(bytes([5])); stepped()")[0] == [0] * WIDE
    frame = [channel % 100 for channel in range(WIDE)]
    assert printed(f"stepped(bytes({frame}))") == after_a_step(frame)
    assert printed("stepped()") == printed("stepped(None)") == after_a_step(frame)
    assert printed("print(decoder.count(bytes([5])), ',', sum(inputs()))") == (0, 1)
    for typecode, wild in ("H", 65535), ("h", -5), ("i", 70000):
        frame[0] = wild
        assert printed(f"stepped(array('{typecode}', {frame}))") == after_a_step(frame)


def test_the_example_counts_spikes_from_a_uart_and_decodes_on_a_timer_without_allocating(pico):
    picos.boot(pico)
    setup, loop = EXAMPLE.read_text().split("try:\n")
    watched = """
import gc, time
seen, frames = bytearray(16), 0
def decode_bin(_timer, decode=decode_bin):
    global frames
    for channel in range(16):
        seen[channel] += decoder.inputs[channel]
    decode(_timer)
    frames += 1
timer.init(mode=Timer.PERIODIC, period=bin_ms, callback=decode_bin)
before = after = 0
"""
    picos.run(pico, setup + watched)
    spikes = np.random.default_rng(0).integers(0, 16, 200).astype(np.uint8)
    with open_port(pico.uart_port) as detector:
        detector.write(spikes.tobytes())
        bounded = loop.replace("while True:", "before = gc.mem_alloc()\n    while sum(seen) < 200:")
        printed = picos.run(pico, f"try:\n{bounded}after = gc.mem_alloc()\nprint(list(seen), after - before)")
    assert printed == f"{np.bincount(spikes, minlength=16).tolist()} 0"
