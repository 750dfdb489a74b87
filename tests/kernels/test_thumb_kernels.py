import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from programs import random_frames, random_program, random_settings
from spikelet.board.packing import pack_rates
from spikelet.kernels import generate
from spikelet.simulator.core import FencedCore
from spikelet_wire import frames, packing, tables
from spikelet_wire.tuning import NEUTRAL

CORES = [("m0plus", "thumb1"), ("m4", "thumb2"), ("m7", "thumb2"), ("m33", "thumb2")]


class FencedKernel:
    def __init__(self, program, cpu, backend):
        kernel = generate(program, backend)
        self.layout, size = kernel.layout, len(kernel.arena)
        self.core = FencedCore(
            cpu, kernel.assembly.code, size, writable=kernel.writable, readable=[range(size)]
        )
        self.memory = self.core.memory
        self.memory[:] = kernel.arena
        self.words = np.frombuffer(self.memory, "<i4")

    def call(self, request):
        return self.core.call(self.core.memory_address, request, self.layout.packets)

    def write(self, offset, data):
        self.memory[offset : offset + len(data)] = data

    def feed(self, data):
        self.write(self.layout.packets, data)
        return self.call(len(data))

    def tune(self, settings):
        self.words[tables.TUNED : tables.OUTPUTS] = (settings != NEUTRAL, *settings)


@pytest.mark.parametrize(("cpu", "backend"), CORES)
@settings(max_examples=60, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32))
def test_a_step_equals_the_interpreter_and_stays_in_its_buffers(cpu, backend, seed):
    program, tuning = random_program(seed), random_settings(seed)
    inputs, restarts = random_frames(program, seed)
    kernel = FencedKernel(program, cpu, backend)
    kernel.tune(tuning)
    for frame, restart, outputs, saturated in zip(
        inputs, restarts, *program.run(inputs, restarts, tuning), strict=True
    ):
        if restart:
            kernel.call(tables.RESTART)
        kernel.write(kernel.layout.inputs, frame.tobytes())
        kernel.call(tables.STEP)
        assert kernel.words[tables.OUTPUTS :][: program.outputs].tolist() == outputs.tolist()
        assert kernel.words[tables.SATURATED] == saturated


@pytest.mark.parametrize(("cpu", "backend"), CORES[:2])
@settings(max_examples=40, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32))
def test_wire_bytes_in_give_the_interpreters_answer_out(cpu, backend, seed):
    program = random_program(seed)
    inputs, restarts = random_frames(program, seed)
    kernel = FencedKernel(program, cpu, backend)
    kernel.words[tables.TICKET] = ticket = frames.TICKET_MASK - 3
    for frame, restart, outputs, saturated in zip(
        inputs, restarts, *program.run(inputs, restarts), strict=True
    ):
        kind, payload = pack_rates(frame)
        rest = frames.encode(kind | frames.RESTART * int(restart), payload, ticket).rstrip(frames.FILLER)
        status = kernel.feed(b"")
        while rest:
            assert 0 < status <= len(rest)
            rest, status = rest[status:], kernel.feed(rest[:status])
        assert status == tables.ANSWERED
        answer = bytes(kernel.memory[kernel.layout.answer :][: kernel.layout.answer_bytes]).rstrip(
            frames.FILLER
        )
        assert frames.is_intact(answer, ticket)
        assert packing.unpack_answer(frames.payload(answer)) == (outputs.tolist(), min(saturated, 127))
        ticket = frames.following(ticket)
