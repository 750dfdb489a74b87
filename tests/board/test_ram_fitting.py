"""Flashing fits the kernel to a board's RAM, or refuses and changes nothing."""

from contextlib import nullcontext

import pytest

from flashed_boards import NEW, OLD, installed
from reliability import decoders, picos
from spikelet.board import bundle, connect
from spikelet.errors import BoardError
from spikelet.kernels.targets import CPUS
from spikelet.simulator import micropython


def leave_ram(pico, size):
    picos.write(pico, "boot.py", f"import gc; gc.collect(); hog = bytearray(gc.mem_free() - {size})".encode())


def test_a_model_that_takes_most_of_the_free_ram_is_flashed(pico):
    model = decoders.wiener(channels=512, outputs=8)
    leave_ram(pico, bundle.build(model, CPUS["m0plus"]).ram_bytes + 26_000)
    with connect(pico.port) as board:
        board.flash(model)
        assert decoders.decodes_as(board, model)


def test_a_board_with_too_little_ram_for_the_fast_kernel_gets_the_compact_one(pico):
    model = decoders.wiener(channels=512, outputs=8)
    fast = bundle.build(model, CPUS["m0plus"]).ram_bytes
    leave_ram(pico, fast + 8_000)
    with connect(pico.port) as board:
        assert board.flash(model).ram_bytes < 0.6 * fast
        assert decoders.decodes_as(board, model)


@pytest.mark.parametrize(("channels", "fits"), [(1900, True), (2150, False)])
def test_the_simulator_has_the_room_of_a_pico_to_within_a_tenth(pico, channels, fits):
    model = decoders.wiener(channels=channels, outputs=32)
    needed = bundle.build(model, CPUS["m0plus"], room=0).ram_bytes + bundle.RUNTIME_RAM_BYTES
    assert needed == pytest.approx(micropython.PICO_RAM_BYTES, rel=0.1)
    for port in ("sim", pico.port):
        with connect(port) as board, nullcontext() if fits else pytest.raises(BoardError, match="RAM"):
            board.flash(model)
            assert decoders.decodes_as(board, model, frames=2)


def test_a_model_too_large_for_the_pico_gets_one_message_and_leaves_it_as_it_was(pico):
    picos.boot(pico)
    leave_ram(pico, 30_000)
    before = picos.files(pico)
    with connect(pico.port) as board:
        with pytest.raises(BoardError, match=r"needs \d+ KB of RAM, and the board has \d+ KB free\. Train"):
            board.flash(decoders.wiener(channels=512, outputs=8))
        assert decoders.decodes_as(board, OLD)
    assert picos.files(pico) == before


def test_running_out_of_memory_on_loading_leaves_a_new_board_empty(clock, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr(micropython.MicroPython, "_array", exhausted)
    board, _, disk = installed(None)
    with pytest.raises(BoardError, match="does not fit the board's RAM"):
        board.flash(NEW)
    assert disk.entries == {}
