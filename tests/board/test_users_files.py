"""Flashing keeps the user's files on a board, and works beside them."""

import dataclasses
import subprocess
import sys

import pytest

from flashed_boards import NEW, OLD, USERS, comes_up_with, installed
from reliability import decoders, picos
from spikelet.board import bundle, connect
from spikelet.board.slots import AUTOSTART
from spikelet_wire.console import START


def test_flash_and_remove_leave_every_file_of_the_users(clock):
    users = {"spikelet_device": None} | USERS
    board, _, disk = installed(None, entries=users)
    assert not board.flash(OLD).autostarts
    assert not board.flash(NEW).autostarts
    board.remove()
    assert all(state.items() >= users.items() for state in disk.states)
    assert disk.entries == users


def test_remove_leaves_a_board_as_if_it_had_never_been_flashed(clock):
    board, _, disk = installed()
    disk.states.clear()
    board.remove()
    assert disk.entries == {}
    assert {comes_up_with(state, OLD, None)[0] for state in disk.states} == {OLD, None}


@pytest.mark.parametrize(
    ("main", "autostarts"),
    [(AUTOSTART + "# mine now\n", True), (f"pass  # {START}\n", False)],
)
def test_a_main_py_that_the_user_changed_is_theirs(clock, main, autostarts):
    board, _, disk = installed(None, entries={"main.py": main.encode()})
    assert board.flash(OLD).autostarts == autostarts
    board.remove()
    assert disk.entries == {"main.py": main.encode()}


def test_a_stubborn_main_py_is_kept_and_a_host_starts_the_runtime_itself(pico):
    main = (
        "import time\nfor _ in 1, 2:\n try: time.sleep(99)\n except KeyboardInterrupt: pass\ntime.sleep(99)"
    )
    picos.write(pico, "main.py", main.encode())
    picos.write(pico, "spikelet_wire.py", b"raise SystemError('a stale file shadows ours')")
    pico.power_cycle()
    picos.flash(pico, NEW)
    pico.power_cycle()
    with connect(pico.port) as board:
        assert decoders.decodes_as(board, NEW)
    assert picos.run(pico, "print(repr(open('main.py').read()))") == repr(main)


def test_mpremote_gets_in_and_a_host_then_runs_the_main_py_that_it_skipped(pico):
    picos.boot(pico, main="import spikelet_device as d; d.load().tune(gain=0); d.run()")
    pico.wait_until_asleep()
    command = [sys.executable, "-m", "mpremote", "connect", pico.port, "ls"]
    assert b"spikelet_device/" in subprocess.run(command, capture_output=True, timeout=60, check=True).stdout
    with connect(pico.port) as board:
        assert board.decode([9] * 16).tolist() == [0, 0]


def test_exported_files_run_when_copied_to_a_board(clock, tmp_path):
    bundle.export(NEW, tmp_path)
    root = tmp_path / "board"
    entries = {
        p.relative_to(root).as_posix(): p.read_bytes() if p.is_file() else None for p in root.rglob("*")
    }
    assert comes_up_with(entries, NEW)[0] is NEW


def test_names_reach_a_board_and_come_back_as_text(clock):
    names = ("'); import os #\n\x03\x04", "é\u202e\x1b[2J")
    heads = (dataclasses.replace(NEW.heads[0], names=names),)
    model = dataclasses.replace(NEW, interface=dataclasses.replace(NEW.interface, heads=heads))
    board, _, disk = installed(model)
    assert board.interface.output_names == names
    (holder,) = [path for path, content in disk.entries.items() if b"import os #" in (content or b"")]
    assert holder.startswith("spikelet_device/decoder_")
