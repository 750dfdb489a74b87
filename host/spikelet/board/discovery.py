"""Finding MicroPython boards among the serial ports."""

import os
from itertools import groupby

from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from spikelet.errors import BoardError

# Windows hides the manufacturer's name, so USB ids count too: MicroPython's own, the Pico's and the ESP32's.
_VENDOR = 0xF055
_PRODUCTS = {(0x2E8A, 0x0005), (0x303A, 0x4001)}


def attached() -> list[list[str]]:
    """The ports of each board that says it runs MicroPython, its console first."""
    return [[port.device for port in board] for board in _boards()]


def ports_beside(name: str) -> list[str]:
    """All the ports of the board that has this one."""
    return [port.device for port in _board_with(name)] or [name]


def serial_number(name: str) -> str | None:
    return next((port.serial_number for port in _board_with(name)), None)


def console_of(number: str, last_seen: str) -> str | None:
    """Where the board with this serial number is now. Clones share one, so the old name goes first."""
    consoles = [board[0].device for board in _boards() if board[0].serial_number == number]
    return last_seen if last_seen in consoles else consoles[0] if len(consoles) == 1 else None


def only_board() -> str:
    """A serial adapter could lead to any instrument, so it is never picked unasked."""
    consoles = [ports[0] for ports in attached()]
    if len(consoles) == 1:
        return consoles[0]
    if consoles:
        raise BoardError(f"Several boards are attached: {', '.join(consoles)}. Pick one with --port.")
    others = [f"{port.device} ({port.description})" for port in list_ports.comports() if port.vid]
    choices = f"name one of {', '.join(others)} with --port" if others else "plug one in"
    raise BoardError(f"No MicroPython board is attached. Either {choices}, or simulate one with --port sim.")


def _board_with(name: str) -> list[ListPortInfo]:
    names = name, os.path.realpath(name)  # such as /dev/serial/by-id/...
    return next((board for board in _boards() if any(port.device in names for port in board)), [])


def _boards() -> list[list[ListPortInfo]]:
    boards: list[list[ListPortInfo]] = []
    for _, group in groupby(sorted(filter(_runs_micropython, list_ports.comports()), key=_order), _identity):
        ports: list[ListPortInfo] = list(group)
        if all(":" in (port.location or "") for port in ports):  # clones differ only in their sockets
            boards += [list(board) for _, board in groupby(ports, _socket)]
        else:
            boards.append(ports)
    return boards


def _runs_micropython(port: ListPortInfo) -> bool:
    return port.manufacturer == "MicroPython" or port.vid == _VENDOR or (port.vid, port.pid) in _PRODUCTS


def _identity(port: ListPortInfo) -> str:
    return port.serial_number or port.device


def _socket(port: ListPortInfo) -> str:
    return (port.location or "").partition(":")[0]


def _order(port: ListPortInfo) -> tuple[str, str, int, str]:
    # A location ends in the interface's number, except on macOS, where the device's name does.
    return _identity(port), port.location or "", len(port.device), port.device
