"""A serial port whose failures name their cause, and that can be found again after it has gone."""

import errno
import os
import socket
import time
from contextlib import suppress
from typing import Any

import serial

from spikelet.errors import BoardError

SIMULATOR = "sim"
TIMEOUT_S = 0.25  # for a board to begin or continue a reply
BAUD_RATE = 115200  # means nothing on native USB

_BUSY = "is in use by another program, such as Thonny, mpremote or another stream. Close that first"
_CAUSES = {
    errno.ENOENT: "does not exist. Check the cable, and list the ports with `spikelet boards`",
    errno.EACCES: (
        _BUSY
        if os.name == "nt"
        else "may not be opened by this user. Join the group that owns it, often dialout, and log in again"
    ),
    errno.EBUSY: _BUSY,
    errno.EAGAIN: _BUSY,
    errno.ECONNREFUSED: "refuses the connection. Start the simulator or the bridge behind it first",
}


class Disconnected(BoardError):
    """The port has gone, as it does when a board restarts or is unplugged."""


class Port:
    def __init__(self, name: str, connection: Any = None) -> None:
        """`connection` is anything that acts like an open pyserial port; by default `name` is opened."""
        self.name = name
        self.serial = connection or _open(name)

    def read(self, size: int) -> bytes:
        """Fewer bytes than `size` means that the board fell silent."""
        try:
            received: bytes = self.serial.read(size)
        except OSError as error:
            raise self.gone() from error
        return received

    def write(self, data: bytes) -> None:
        """A write that times out may have gone through, so it is left to the reply to tell."""
        try:
            self.serial.write(data)
        except serial.SerialTimeoutException:
            pass
        except OSError as error:
            raise self.gone() from error

    def gone(self) -> Disconnected:
        return Disconnected(
            f"{self.name} closed: the board was unplugged or reset, or another program has it."
        )

    def reopen(self, deadline: float) -> None:
        self.close()
        while True:
            time.sleep(0.05)
            try:
                self.serial = _open(self.name)
                return
            except BoardError as error:
                if time.monotonic() > deadline:
                    raise BoardError(f"The board on {self.name} went away, and has not come back.") from error

    def close(self) -> None:
        if raw := getattr(self.serial, "_socket", None):
            raw.close()
            self.serial.is_open = False  # or pyserial would sleep for 0.3 s
        with suppress(OSError):
            self.serial.close()


def _open(name: str) -> Any:
    try:
        # Opening asserts DTR, without which a Pico sends nothing.
        connection = serial.serial_for_url(
            name, BAUD_RATE, timeout=TIMEOUT_S, write_timeout=2, exclusive=True
        )
    except (OSError, ValueError) as error:
        number = getattr(error, "errno", None) or getattr(error.__context__, "errno", None)
        raise BoardError(
            f"The port {name} {_CAUSES.get(number or 0, f'cannot be opened: {error}')}."
        ) from error
    if raw := getattr(connection, "_socket", None):
        raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection
