"""Flashing is atomic: whatever goes wrong, a board is left with a whole decoder."""

import itertools
import sys
from contextlib import suppress
from functools import cache

import pytest

from flashed_boards import NEW, NEXT, OLD, USERS, comes_up_with, installed
from reliability import decoders, installs, picos, wires
from spikelet.board import bundle, connect, installing, ram_budget, trial
from spikelet.board.slots import AUTOSTART, LOADER, Slots
from spikelet.errors import BoardError
from spikelet.kernels.targets import CPUS
from spikelet.simulator import micropython
from spikelet_wire import frames

generate_once = cache(ram_budget.generate)


@pytest.fixture(autouse=True)
def each_kernel_is_generated_once(monkeypatch):
    monkeypatch.setattr(ram_budget, "generate", generate_once)


def blocks(entries):
    return sum(len(content or b"") // 4096 + 1 for content in entries.values())


@pytest.mark.parametrize("scenario", ["first", "new loader", "full"])
def test_a_power_cut_at_any_step_on_fat_leaves_a_whole_decoder_and_room_for_the_next(clock, scenario):
    old = None if scenario == "first" else OLD
    board, _, disk = installed(old)
    if scenario == "new loader":
        disk.entries[LOADER] += b"# an earlier release\n"
    disk.states.clear()
    board.flash(NEW)
    size = 4096 * max(map(blocks, disk.states)) if scenario == "full" else 1 << 20
    found = []
    for step, state in enumerate(disk.states):
        model, board, after = comes_up_with(state, old, NEW, size=size)
        found.append(model)
        assert model is None or after.entries["main.py"].endswith(AUTOSTART.encode())
        if step % 3 == 0 or (old and LOADER not in state):
            board.flash(NEXT)
            assert len(after.entries) == len(disk.entries)  # no leftovers
    assert [model for model, _ in itertools.groupby(found)] == [old, NEW]


def test_a_power_cut_at_any_step_of_an_upgrade_from_the_first_release_leaves_a_whole_decoder(clock):
    first = installs.first_release_files()
    users = {path: content for path, content in USERS.items() if path != "main.py"}
    board, _, disk = installed(None, entries=first | users)
    board.flash(NEW)
    upgraded = []
    for state in disk.states:
        assert state.items() >= users.items()
        upgraded.append(state.get(LOADER) != first[LOADER])
        if upgraded[-1]:  # the simulator cannot run the first release, whose files must then all be there
            assert comes_up_with(state, NEW)[0] is NEW
        else:
            assert state.items() >= first.items()
        board, _, after = installed(None, entries=state)
        board.flash(NEXT)
        assert len(after.entries) == len(disk.entries) == len(users) + 5
    assert [found for found, _ in itertools.groupby(upgraded)] == [False, True]


def test_a_board_of_the_first_release_is_streamed_to_tuned_and_resumed_until_it_is_flashed(pico):
    installs.install_first_release(pico)
    with connect(pico.port) as board:
        assert installs.answers_as_first_release(board)
        board.console.write(b"\x03")
        assert installs.answers_as_first_release(board)
        board.tune(gain=0)
        assert board.decode([1] * 16).tolist() == pytest.approx([0, 0], abs=0.01)
    picos.write(
        pico, "main.py", b"import spikelet_device; spikelet_device.load(); 1 // 0; spikelet_device.run()"
    )
    pico.power_cycle()
    with connect(pico.port) as board, pytest.raises(BoardError, match="ZeroDivisionError"):
        board.decode([1] * 16)


def test_a_runtime_of_a_later_release_says_so(clock):
    board, wire, _ = installed()
    wire.far_end.device.runtime.live.responder._status = lambda: frames.pack_numbers([99] * 20)
    with pytest.raises(BoardError, match=r"protocol 99, .* speaks 2\. Run `spikelet flash`"):
        board.decode([0] * 16)
    board.flash(NEW)
    assert decoders.decodes_as(board, NEW)


def test_an_upgrade_that_fails_leaves_the_first_release_as_it_was(clock, monkeypatch):
    board, _, disk = installed(None, entries=installs.first_release_files())
    build = bundle.build
    monkeypatch.setattr(bundle, "build", lambda model, *rest: build(NEXT, *rest))
    with pytest.raises(BoardError, match="wrong answer"):
        board.flash(NEW)
    assert disk.entries == installs.first_release_files()
    board.remove()
    assert disk.entries == {}


def test_flashing_what_is_there_writes_nothing_and_another_model_writes_one_file(clock):
    board, _, disk = installed()
    before = disk.entries
    disk.states.clear()
    assert not board.flash(OLD).uploaded
    assert disk.states == []
    assert decoders.decodes_as(board, OLD)
    assert board.flash(NEW).uploaded
    assert {path[:24] for state in disk.states for path in state.keys() - before} == {
        "spikelet_device/decoder_"
    }


@pytest.mark.parametrize("name", ["decoder_", "runtime_", "__init__"])
def test_flashing_the_same_model_mends_a_damaged_file(clock, name):
    entries = installed()[2].entries
    damaged = {path: content + b"!" if name in path else content for path, content in entries.items()}
    board, _, disk = installed(None, entries=damaged)
    assert board.flash(OLD).uploaded
    assert set(disk.entries.values()) == set(entries.values())


def test_power_cuts_in_an_upgrade_on_the_pico_leave_a_whole_decoder(pico):
    images = list(installs.upgrade(pico, NEW))
    sample = images[:: len(images) // 3] + images[-1:]
    found = [installs.survives(pico, image, OLD, NEW, upgrading=True)[0] for image in sample]
    assert (found[0], found[-1]) == ("old", "new")


def test_a_link_cut_anywhere_in_an_install_leaves_a_whole_decoder_without_a_restart(clock):
    board, wire, disk = installed()
    entries, wire.to_board = disk.entries, wires.Cut(10**6)
    board.flash(NEW)
    total, found = 10**6 - wire.to_board.allowance, []
    for allowance in [*range(0, total - 2000, 2999), *range(total - 2000, total, 131)]:
        board, wire, _ = installed(None, entries=entries)
        wire.to_board = wires.Cut(allowance)
        with suppress(BoardError):
            board.flash(NEW)
        assert wire.to_board.allowance <= 0
        wire.to_board = bytes
        found.append(installs.running(wires.board_on(wire), OLD, NEW))
        wires.board_on(wire).flash(NEXT)
    assert [model for model, _ in itertools.groupby(found)] == [OLD, NEW]


def test_a_trial_that_a_killed_host_left_running_is_never_streamed_to(pico, monkeypatch):
    picos.boot(pico)
    monkeypatch.setattr(trial, "_check_known_answers", lambda *_: sys.exit())
    monkeypatch.setattr(installing, "_give_up", lambda repl: None)
    with pytest.raises(SystemExit):
        picos.flash(pico, decoders.wiener(channels=40))
    with connect(pico.port) as board:
        assert decoders.decodes_as(board, OLD)


def test_ctrl_c_while_flashing_leaves_the_board_as_it_was(clock):
    board, _, disk = installed()
    before = disk.entries

    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        board.flash(NEW, progress=interrupt)
    assert disk.entries == before
    assert decoders.decodes_as(board, OLD)


def test_a_kernel_that_answers_wrongly_on_the_board_never_goes_live(clock, monkeypatch):
    board, _, disk = installed()
    before, build = disk.entries, bundle.build
    monkeypatch.setattr(bundle, "build", lambda model, *rest: build(NEXT, *rest))
    with pytest.raises(BoardError, match="wrong answer to a test frame"):
        board.flash(NEW)
    assert disk.entries == before


@pytest.mark.parametrize("name", ["decoder_", "runtime_", "spikelet_device.py"])
def test_a_file_that_arrives_damaged_never_goes_live(clock, monkeypatch, name):
    board, _, disk = installed()
    disk.entries[LOADER] += b"# an earlier release\n"
    before, send = disk.entries, Slots._send

    def damaging(slots, path, content, mode):
        send(slots, path, content[:-2] + b"\xaa" + content[-1:] if name in path else content, mode)

    monkeypatch.setattr(Slots, "_send", damaging)
    monkeypatch.setattr(bundle, "runtime_file", lambda *_: b"of another release")
    with pytest.raises(BoardError, match="damaged"):
        board.flash(NEW)
    assert disk.entries | {LOADER: b""} == before | {LOADER: b""}
    assert decoders.decodes_as(board, OLD)


def test_any_damaged_or_missing_file_is_reported_at_boot_and_never_run(clock):
    entries = installed()[2].entries
    slot = [path for path in entries if path.endswith(".mpy")]
    assert len(slot) == 2
    for path in slot:
        content, middle = entries[path], len(entries[path]) // 2
        flipped = content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]
        rest = {other: entries[other] for other in entries if other != path}
        for damaged in (rest | {path: flipped}, rest | {path: content[:middle]}, rest):
            with pytest.raises(BoardError, match=r"is damaged\. Run `spikelet flash` again|has no decoder"):
                comes_up_with(damaged, OLD)


@pytest.mark.parametrize(
    ("name", "complaint"), [("decoder_", r"decoder_1_\w+\.mpy is damaged"), ("__init__", "SyntaxError")]
)
def test_damage_on_the_pico_is_reported_by_name(pico, monkeypatch, name, complaint):
    monkeypatch.setattr("spikelet.board.contact.DEADLINE_S", 3)
    picos.boot(pico)
    (path,) = [line.split()[0] for line in picos.files(pico) if name in line]
    picos.run(pico, f"with open({path!r}, 'ab') as file: file.write(b'(')")
    with picos.raw_repl(pico.port) as repl:
        repl.port.write(b"\x02\x04")
    with connect(pico.port) as board, pytest.raises(BoardError, match=complaint):
        board.decode([0] * 16)


def test_a_filesystem_too_full_at_any_point_leaves_the_board_as_it_was(clock):
    entries = installed()[2].entries
    for free in itertools.count():
        board, _, disk = installed(None, entries=entries, size=4096 * (blocks(entries) + free))
        try:
            board.flash(NEW)
            break
        except BoardError as error:
            complaint = str(error)
        assert "delete some files" in complaint
        assert disk.entries == entries
        assert decoders.decodes_as(board, OLD)
    assert free > 0


@pytest.mark.parametrize(
    ("mpy", "complaint"), [(4 << 10 | 0x206, "Install MicroPython 1.23"), (0x306, "cannot load machine code")]
)
def test_firmware_that_cannot_load_the_kernel_is_refused_before_anything_is_written(
    clock, monkeypatch, mpy, complaint
):
    monkeypatch.setattr(micropython, "_PICO_MPY", mpy)
    board, _, disk = installed(None)
    with pytest.raises(BoardError, match=complaint):
        board.flash(NEW)
    assert disk.states == []


def test_code_for_another_cpu_is_never_run(pico):
    with connect(pico.port) as board, pytest.raises(BoardError, match="built for other firmware"):
        installing.install(board.console, NEW, "console", lambda: None, CPUS["m4"])
    assert picos.files(pico) == []
