"""Finding a board, and saying why a port cannot be used."""

import errno
import os
import socket

import pytest
import serial
from serial.tools import list_ports

from reliability import decoders, picos, wires
from reliability.picos import usb_port
from spikelet.board import boards, connect, discovery
from spikelet.board.ports import Port
from spikelet.errors import BoardError
from spikelet_wire import frames


@pytest.fixture
def listed(monkeypatch):
    ports = []
    monkeypatch.setattr(list_ports, "comports", lambda: ports)
    return ports


@pytest.fixture
def terminal():
    ours, theirs = os.openpty()
    yield os.ttyname(theirs)
    os.close(ours)
    os.close(theirs)


def test_a_missing_port_is_named(tmp_path):
    with pytest.raises(BoardError, match="ttyACM9 does not exist"):
        connect(str(tmp_path / "ttyACM9"))


def test_a_socket_that_nobody_serves_is_named():
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        with pytest.raises(BoardError, match="refuses the connection"):
            connect(f"socket://127.0.0.1:{unserved.getsockname()[1]}")


def test_opening_a_port_asserts_dtr():
    with connect("loop://") as board:
        assert board.console.serial.dsr  # which a loop ties to DTR


def test_two_programs_cannot_hold_one_port(terminal):
    with connect(terminal), pytest.raises(BoardError, match="in use by another program"):
        connect(terminal)
    connect(terminal).close()


def test_a_second_program_cannot_flash_a_pico_that_is_streaming(pico):
    picos.boot(pico)
    with connect(pico.port) as board:
        assert decoders.decodes_as(board, decoders.wiener())
        with pytest.raises(BoardError, match="in use by another program"):
            picos.flash(pico, decoders.wiener(1))
        assert decoders.decodes_as(board, decoders.wiener())


def test_a_forbidden_port_says_how_to_get_in(terminal, monkeypatch):
    def forbidden(*_):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(os, "open", forbidden)  # root may open anything
    with pytest.raises(BoardError, match=r"may not be opened by this user.*dialout"):
        connect(terminal)


def test_a_missing_port_is_named_from_pyserials_words_on_windows(monkeypatch):
    def missing(*_, **__):
        raise serial.SerialException(f"could not open port 'COM9': {FileNotFoundError(2, 'Not found.')!r}")

    monkeypatch.setattr(serial, "serial_for_url", missing)
    with pytest.raises(BoardError, match="COM9 does not exist"):
        connect("COM9")


def test_a_file_that_is_no_port_is_refused_and_left_alone(tmp_path):
    (file := tmp_path / "day1.csv").write_text("1,2")
    with pytest.raises(BoardError, match="cannot be opened"):
        connect(str(file))
    assert file.read_text() == "1,2"


def test_no_board_or_several_are_never_guessed_at(listed):
    adapter = usb_port("/dev/ttyUSB0")
    adapter.vid, adapter.manufacturer = 0x0403, "FTDI"
    listed.append(adapter)
    with pytest.raises(BoardError, match=r"No MicroPython board.*ttyUSB0.*--port sim"):
        connect()
    listed += [usb_port("/dev/ttyACM0", "A"), usb_port("/dev/ttyACM1", "B", "1-3:1.0")]
    with pytest.raises(BoardError, match=r"Several boards are attached: /dev/ttyACM0, /dev/ttyACM1"):
        connect()


@pytest.mark.parametrize(
    ("console", "second"),
    [
        (("/dev/ttyACM7", "1-2:1.0"), ("/dev/ttyACM0", "1-2:1.2")),
        (("/dev/cu.usbmodem1101", "1-1"), ("/dev/cu.usbmodem1103", "1-1")),
        (("COM12", "1-4:x.0"), ("COM3", "1-4:x.2")),
        (("COM12", None), ("COM3", "1-4:x.2")),
    ],
)
def test_a_boards_two_ports_are_one_board_with_its_console_first(listed, console, second):
    listed += [usb_port(name, location=location) for name, location in (second, console)]
    assert discovery.attached() == [[console[0], second[0]]]
    assert discovery.only_board() == console[0]


def test_clones_with_one_serial_number_are_two_boards(listed):
    listed += [usb_port("/dev/ttyACM0"), usb_port("/dev/ttyACM1", location="1-3:1.0")]
    assert discovery.attached() == [["/dev/ttyACM0"], ["/dev/ttyACM1"]]


def test_a_link_to_a_port_finds_its_board(listed, tmp_path):
    console = str(tmp_path / "ttyACM0")
    listed += [usb_port(console), usb_port("ttyACM1", location="1-2:1.2")]
    (tmp_path / "by-id").symlink_to(console)
    assert discovery.ports_beside(str(tmp_path / "by-id")) == [console, "ttyACM1"]


def test_a_board_is_found_again_by_its_serial_number_when_another_takes_its_name(listed, clock):
    listed.append(usb_port("ttyACM0", "ours"))
    port = Port("ttyACM0", lambda name: wires.simulated()[1])
    listed[:] = [usb_port("ttyACM0", "theirs")]
    with pytest.raises(BoardError, match="has not come back"):
        port.reopen(clock.now + 1)
    listed.append(usb_port("ttyACM1", "ours", "1-3:1.0"))
    port.reopen(clock.now + 1)
    assert port.name == "ttyACM1"


@pytest.mark.parametrize("spacing", [10**9, 300, 10])
def test_listing_boards_disturbs_no_session_and_sends_no_key_however_bad_the_link(
    clock, monkeypatch, spacing
):
    model, recording = decoders.wiener(), decoders.counts(4)
    board, wire = wires.simulated(model)
    board.decode(recording.rates[0])
    sent = bytearray()
    wire.to_board, wire.to_host = lambda data: sent.extend(data) or data, wires.Noise(0, spacing)
    monkeypatch.setattr(serial, "serial_for_url", lambda *_, **__: wire)
    (found,) = boards("the wire")
    assert set(sent) <= {0, 8, 32, frames.COMMAND, *range(128, 256)}
    assert spacing < 1000 or found["digest"] == model.digest
    wire.to_host = bytes
    assert board.decode(recording.rates[1]).tolist() == model.predict(recording, fixed=True)[1].tolist()


def test_listing_boards_leaves_a_users_program_running(pico):
    picos.write(pico, "main.py", b"import machine, time\nmachine.Pin(2, 1).on()\ntry: time.sleep(99)\n"
                b"finally: machine.Pin(2).off()\n")  # fmt: skip
    pico.power_cycle()
    for _ in range(5):
        assert boards(pico.port)[0]["state"] == "no decoder is answering"
    assert pico.level(2) is True
    assert picos.run(pico, "print('Ctrl-C still gets in')")
