"""MicroPython's raw REPL. This is the only module that knows mpremote."""

import io
import json
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

from mpremote.transport import TransportError
from mpremote.transport_serial import SerialTransport

from spikelet.board.ports import TIMEOUT_S, Disconnected, Port
from spikelet.errors import BoardError

_BANNER = b"raw REPL; CTRL-B to exit\r\n"
_COMMAND_S = 10  # erasing flash and compiling can be slow


class NoRepl(BoardError):
    pass


class BoardException(BoardError):
    """The board's Python raised. The message is the last line of its traceback."""


class Repl:
    def __init__(self, port: Port) -> None:
        self._port = port
        # mpremote would open the port itself, and call every failure "failed to access".
        self._transport = SerialTransport.__new__(SerialTransport)
        vars(self._transport).update(use_raw_paste=True, is_pty=False)

    def enter(self, deadline: float, soft_reset: bool = False) -> None:
        """Interrupt whatever runs, as often as it takes. A soft reset may take USB away for a moment."""
        while True:
            try:
                self._interrupt()
                if soft_reset:
                    soft_reset = False
                    self._port.write(b"\x04")
                    self._expect(b"soft reboot\r\n", 1)
                    self._expect(_BANNER, 3)
                return
            except Disconnected:
                self._port.reopen(deadline)
            except NoRepl:
                if time.monotonic() > deadline:
                    raise

    def call(self, function: str, *arguments: object) -> Any:
        """Call a function on the board, and return the JSON that it prints."""
        printed = self.run(f"{function}({', '.join(map(ascii, arguments))})")
        try:
            return json.loads(printed or b"null")
        except ValueError:
            raise NoRepl(f"The board on {self._port.name} printed {printed[:60]!r} out of turn.") from None

    def run(self, source: str) -> bytes:
        self.start(source)
        with self._talking():
            printed, traceback = (
                self._transport.read_until(1, b"\x04", timeout_overall=_COMMAND_S) for _ in range(2)
            )
        if not traceback.endswith(b"\x04"):
            raise self._silent()
        if lines := traceback[:-1].decode(errors="replace").strip().splitlines():
            raise BoardException(lines[-1])
        return bytes(printed[:-1])

    def start(self, source: str) -> None:
        with self._talking():
            self._transport.exec_raw_no_follow(source)

    def reboot(self) -> None:
        """Leave for the usual REPL and restart from there, which runs `main.py`."""
        self._port.write(b"\r\x02")
        self._expect(b">>> ", 1)
        self._port.write(b"\x04")

    def _interrupt(self) -> None:
        # The first Ctrl-C may only end a raw paste that a lost host left open.
        self._port.write(b"\r\x03\x03")
        time.sleep(0.01)
        self._port.write(b"\r\x01")
        self._expect(_BANNER, 0.5)
        # An earlier attempt's banner may be what arrived; only the last is followed by a lone prompt.
        while self._port.read(1) == b">" and self._skip_banner():
            pass
        self._port.write(b"\x01")
        self._expect(_BANNER, 0.5)

    def _skip_banner(self) -> bool:
        with self._talking():
            return bool(self._transport.read_until(1, _BANNER, timeout=0.02, timeout_overall=0.5))

    def _expect(self, ending: bytes, seconds: float) -> None:
        with self._talking():
            received = self._transport.read_until(1, ending, timeout_overall=seconds)
        if not received.endswith(ending):
            raise self._silent()

    def _silent(self) -> NoRepl:
        return NoRepl(
            f"No MicroPython REPL answers on {self._port.name}. Check that it is the board's port and that "
            "MicroPython is installed, or reset the board."
        )

    @contextmanager
    def _talking(self) -> Iterator[None]:
        connection = self._transport.serial = self._port.serial
        try:
            connection.timeout = _COMMAND_S
            try:
                with redirect_stdout(io.StringIO()):
                    yield
            finally:
                connection.timeout = TIMEOUT_S
        except (TransportError, struct.error) as error:
            raise self._silent() from error
        except OSError as error:
            raise self._port.gone() from error
