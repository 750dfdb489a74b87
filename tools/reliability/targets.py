"""What the fuzzer feeds. Each target takes bytes, and raises only if a promise is broken."""

import io
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import cast
from unittest import mock

import numpy as np
from serial.tools import list_ports

from reliability import decoders, wires
from reliability.fenced import FencedCore
from spikelet.board.description import Description
from spikelet.board.link import Link
from spikelet.board.ports import Port
from spikelet.board.rate_encoding import pack_rates
from spikelet.compiler import Model, compile_graph
from spikelet.compiler.graph import Graph
from spikelet.compiler.operations import Affine
from spikelet.compiler.storage import to_json
from spikelet.errors import SpikeletError
from spikelet.kernels import Kernel, generate
from spikelet.kernels.targets import CPUS
from spikelet.recordings import Recording
from spikelet.simulator import SimulatedSerial
from spikelet.simulator.core import Cpu
from spikelet.simulator.device import Device
from spikelet.simulator.filesystem import Filesystem
from spikelet_device import NoDecoder
from spikelet_wire import frames, packing, tables
from spikelet_wire.parsing import Parser

_INDEX = "model.json"


def frames_on_the_host(data: bytes) -> None:
    """Any bytes, and any payload under a good CRC, give a status, nothing, or a clear error."""
    wire = wires.Wire(_simulator())

    def reply(command: bytes) -> bytes:
        nonce = frames.unpack_numbers(frames.payload(command[command.index(frames.COMMAND) :]))[1]
        wire.far_end.device.sent[:] = data + frames.encode(frames.REPLY, frames.marked(data[:900]), nonce)
        return b""

    wire.to_board = reply
    with wires.virtual_time(), suppress(SpikeletError):
        Link(_port(wire)).status()
    whole, bytewise = Parser(frames.TO_HOST, 99), Parser(frames.TO_HOST, 99)
    assert whole.feed(data) == [frame for byte in data for frame in bytewise.feed(bytes([byte]))]


def commands_on_the_board(data: bytes) -> None:
    """No command stops the runtime, or sets what the overflow proof does not cover."""
    device = _serving()
    command = frames.encode(frames.COMMAND, frames.marked(data[: frames.MAX_COMMAND_BYTES]))
    device.sent.clear()
    device.receive(frames.FILLER * frames.PACKET_BYTES + command)
    assert b"Traceback" not in device.sent
    decoder = device.runtime.load()
    decoder.get_tuner().apply(decoder.settings())


def frames_in_the_kernel(data: bytes) -> None:
    """The generated parser stays inside its fence, and equals `Parser` and `unpack_rates` byte for byte."""
    choice, size = (data + b"\0\0")[:2]
    model, kernel, core = _fenced(choice % (4 * len(CPUS)))
    core.memory[:] = kernel.arena
    words, layout, cell = core.memory.cast("i"), kernel.layout, model.interface.cell
    words[tables.TICKET] = ticket = 0x1234
    channels = model.format.channels
    parser = Parser(frames.TO_BOARD, packing.max_frame_bytes(channels, cell.size))
    # The fuzzer could never guess a CRC, so each piece that ends in 0x7F is made into a frame.
    *bodies, junk = data[2:].split(b"\x7f")
    for body in [*bodies, junk]:
        sent = body
        if body and body is not junk:
            sent = frames.encode(frames.RATES | body[0] & 3, frames.marked(body[1:]), ticket)
        while sent:
            # A board never reads past the end of a frame, as the kernel tells it how much is needed.
            count = min(1 + size % frames.PACKET_BYTES, len(sent))
            found, count = _feed_to_a_frames_end(parser, sent[:count])
            core.memory[layout.packets : layout.packets + count] = sent[:count]
            status, sent = core.call(core.memory_address, count, layout.packets), sent[count:]
            if found is None:
                assert status == min(parser.needed, frames.PACKET_BYTES)
            elif found[0] == frames.COMMAND:
                assert status == tables.COMMANDED
                assert core.memory[layout.inbox :][: len(found)] == found
            else:
                rates = packing.unpack_rates(found[0], frames.payload(found), channels, cell.size)
                good = rates is not None and frames.is_intact(found, ticket)
                assert status == (tables.ANSWERED if good else tables.REFUSED)
                if good:
                    answer = bytes(core.memory[layout.answer :][: layout.answer_bytes])
                    outputs, saturated = model.program.run(np.array([rates]).astype(cell.value))
                    assert frames.is_intact(answer, ticket)
                    expected = outputs[0].tolist(), min(saturated[0], frames.MAX_SATURATED)
                    assert packing.unpack_answer(frames.payload(answer)) == expected
                    ticket = frames.following(ticket)
            assert words[tables.TICKET] == ticket


def description(data: bytes) -> None:
    """A description is refused, or can be used on a frame."""
    with suppress(SpikeletError), np.errstate(all="ignore"):
        interface = Description.read(data).interface
        pack_rates(interface.quantize(np.ones((1, interface.format.channels)))[0][0])
        interface.outputs.to_real(np.ones(len(interface.output_names), int))


def slot(data: bytes) -> None:
    """Whatever is written over the decoder's file or the runtime's, it is never run."""
    choice, high, low = (data + b"\0\0\0")[:3]
    entries = dict(_serving().filesystem.entries)
    (path,) = [path for path in entries if ("/decoder_", "/runtime_")[choice % 2] in path]
    old = entries[path] or b""
    start = (high << 8 | low) % len(old)
    entries[path] = old[:start] + data[3:] + old[start + len(data[3:]) :] * (choice < 128)
    device = _simulator().device
    device.filesystem = Filesystem()
    device.filesystem.entries = entries
    device.sent.clear()
    device.reset()
    if entries[path] != old:
        assert NoDecoder.__name__.encode() in device.sent
    assert b"Error" not in device.sent


def model_file(data: bytes) -> None:
    """As a whole file, and as the index of a sound one: it is refused, or it decodes."""
    indexed = io.BytesIO()
    with zipfile.ZipFile(indexed, "w") as archive:
        for name, content in (_members() | {_INDEX: data}).items():
            archive.writestr(name, content)
    with tempfile.TemporaryDirectory() as folder, suppress(SpikeletError), np.errstate(all="ignore"):
        path = Path(folder, "model.spk")
        path.write_bytes(data if data.startswith(b"PK") else indexed.getvalue())
        model = Model.load(path)
        recording = Recording(np.ones((3, model.format.channels), np.uint8))
        model.run(recording)
        model.run(recording, fixed=True)
        Description.of(model)


def seeds(name: str) -> list[bytes]:
    """Sound inputs to start from."""
    rates = [pack_rates(frame) for frame in decoders.counts(12).rates]
    status = frames.pack_numbers([frames.PROTOCOL, *range(10)]) + bytes(23)
    models = decoders.wiener(), decoders.classifier(), _scaled()
    return {
        "frames": [status, frames.encode(frames.ANSWER, frames.marked(bytes(7))) + status],
        "commands": [frames.pack_numbers([code, 1, 0, 0, 256, 4096, 0, 99]) for code in range(4)],
        "kernel": [
            bytes([number, 9, kind]) + payload + b"\x7f" + frames.encode(frames.COMMAND, b"\x81")
            for number, (kind, payload) in enumerate(rates)
        ],
        "description": [to_json(Description.of(model)).encode() for model in models],
        "tables": [bytes([choice, 0, 9, 1]) for choice in (0, 1, 2, 129)],
        "spk": [_saved(), _members()[_INDEX]],
    }[name]


TARGETS: dict[str, Callable[[bytes], None]] = {
    "frames": frames_on_the_host,
    "commands": commands_on_the_board,
    "kernel": frames_in_the_kernel,
    "description": description,
    "tables": slot,
    "spk": model_file,
}


def _feed_to_a_frames_end(parser: Parser, data: bytes) -> tuple[bytes | None, int]:
    for count, byte in enumerate(data, start=1):
        if found := parser.feed(bytes([byte])):
            return found[0], count
    return None, len(data)


@cache
def _scaled() -> Model:
    rng = np.random.default_rng(0)
    graph = Graph(Affine(rng.normal(0, 1, (2, decoders.CHANNELS)), np.zeros(2)))
    return compile_graph(graph, Recording(rng.normal(0, 9, (300, decoders.CHANNELS))), decoder="ole", bits=16)


@cache
def _fenced(choice: int) -> tuple[Model, Kernel, FencedCore]:
    """One-byte and two-byte inputs, in both kernels of every CPU. Neither model has state."""
    model, cpu = _scaled() if choice & 1 else decoders.classifier(), cast(Cpu, list(CPUS)[choice >> 2])
    kernel = generate(model.program, CPUS[cpu].backend, compact=bool(choice & 2))
    size, code = len(kernel.arena), kernel.assembly.code
    core = FencedCore(cpu, code, size, writable=kernel.writable, readable=[range(size)])
    return model, kernel, core


@cache
def _simulator() -> SimulatedSerial:
    return SimulatedSerial()


@cache
def _serving() -> Device:
    device: Device = wires.simulated(decoders.wiener())[1].far_end.device
    return device


def _port(wire: wires.Wire) -> Port:
    with mock.patch.object(list_ports, "comports", list):  # listing them would take most of the time
        return Port("the wire", lambda _name: wire)


@cache
def _saved() -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        decoders.wiener().save(path := Path(folder, "model.spk"))
        return path.read_bytes()


@cache
def _members() -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(_saved())) as archive:
        return {name: archive.read(name) for name in archive.namelist()}
