"""What any kernel must do, wherever it runs: a script of calls, with the interpreter's results."""

import struct
from dataclasses import replace

import numpy as np

from programs import random_frames, random_program, random_settings
from reliability.fenced import FencedCore
from spikelet.board.rate_encoding import pack_rates
from spikelet.compiler.artefacts import Guard
from spikelet.compiler.operations import Rescale
from spikelet.compiler.program import Program
from spikelet.compiler.shaping import speed_weights
from spikelet.kernels import generate
from spikelet_wire import frames, tables

TICKET = frames.TICKET_MASK - 3  # about to wrap


def chain(channels, low, high, *layers):
    return Program.chain(channels, low, high, layers, speed_weights(np.ones(len(layers[-1].bias)))[0])


def narrow(width, shift, low=-32767):
    return Rescale(np.zeros(width, int), np.full(width, shift), int(low), 32767, flat_low=not low)


def guarded(program, ceiling, total, stand_in=0, usual_bits=3):
    ones, none = np.ones(program.channels, int), np.zeros(0, int)
    return replace(program, guard=Guard(ceiling * ones, 0, total, stand_in * ones, none, usual_bits))


class Trial:
    """A random program. Its frames go through `step`, and then again as wire bytes.

    Each of `calls` is (offset, bytes to put there, request, offset, bytes to find there afterwards).
    """

    def __init__(self, seed, backend, program=None, compact=False, inputs=None):
        self.program = program = program or random_program(seed)
        self.kernel = generate(program, backend, compact)
        layout, settings = self.kernel.layout, random_settings(program, seed)
        inputs, restarts = (
            random_frames(program, seed) if inputs is None else (inputs, np.zeros(len(inputs), bool))
        )
        restarts[0] = True
        results = list(zip(inputs, restarts, *program.run(inputs, restarts, settings), strict=True))
        tuned = [settings != program.neutral_settings, *settings]
        tuning = np.array(tuned + [0] * program.bias_estimates, "<i4").tobytes()
        afresh = (4 * (tables.OUTPUTS + program.outputs), tuning, tables.RESTART, 0, b"")
        self.calls = [
            afresh,
            (4 * tables.TICKET, struct.pack("<i", TICKET), 0, 0, b""),
        ]
        for frame, restart, outputs, saturated in results:
            if restart:
                self.calls.append((0, b"", tables.RESTART, 0, b""))
            control = np.array([saturated, *outputs, *tuned], "<i4").tobytes()
            self.calls.append((layout.inputs, frame.tobytes(), tables.STEP, 4 * tables.SATURATED, control))
        ticket = TICKET
        self.calls.append(afresh)
        for frame, restart, outputs, saturated in results:
            kind, payload = pack_rates(frame)
            sent = frames.encode(kind | frames.RESTART if restart else kind, payload, ticket).rstrip(
                frames.FILLER
            )
            packed = b"".join(frames.septets(int(output), frames.OUTPUT_SEPTETS) for output in outputs)
            answer = frames.encode(
                frames.ANSWER, packed + frames.septets(min(int(saturated), 127), 1), ticket
            )
            for start in range(0, len(sent), frames.PACKET_BYTES):
                packet = sent[start:][: frames.PACKET_BYTES]
                ends = start + len(packet) == len(sent)
                self.calls.append(
                    (layout.packets, packet, len(packet), layout.answer, answer if ends else b"")
                )
            ticket = frames.following(ticket)

    @property
    def expected(self):
        return [call[-1] for call in self.calls]

    def run(self, write, call, read):
        found = []
        for offset, data, request, place, expected in self.calls:
            write(offset, data)
            call(request, self.kernel.layout.packets)
            found.append(bytes(read(place, len(expected))))
        return found

    @property
    def files(self):
        """For `SCRIPT`."""
        records = [
            struct.pack("<5i", a, len(data), b, c, len(out)) + data for a, data, b, c, out in self.calls
        ]
        return {
            "kernel.mpy": self.kernel.module,
            "arena": self.kernel.arena,
            "calls": struct.pack("<i", self.kernel.layout.packets) + b"".join(records),
        }


def run_fenced(trial, cpu):
    kernel, size = trial.kernel, len(trial.kernel.arena)
    core = FencedCore(cpu, kernel.assembly.code, size, writable=kernel.writable, readable=[range(size)])
    core.memory[:] = kernel.arena

    def write(offset, data):
        core.memory[offset : offset + len(data)] = data

    def call(request, source):
        core.call(core.memory_address, request, source)

    return trial.run(write, call, lambda offset, size: core.memory[offset : offset + size])


SCRIPT = """
def run():
    import binascii, os, struct, sys, uctypes
    from kernel import kernel
    del sys.modules["kernel"]
    arena = bytearray(os.stat("arena")[6])
    open("arena", "rb").readinto(arena)
    calls = open("calls", "rb")
    packets = struct.unpack("<i", calls.read(4))[0]
    while record := calls.read(20):
        offset, size, request, place, length = struct.unpack("<5i", record)
        arena[offset : offset + size] = calls.read(size)
        kernel(uctypes.addressof(arena), request, packets)
        print(binascii.hexlify(arena[place : place + length]).decode())
run()
"""


def parse(printed):
    return [bytes.fromhex(line) for line in printed.splitlines()]
