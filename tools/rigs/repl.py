"""The raw REPL on any port, for programs that talk to their host while they run."""

from collections.abc import Iterator
from contextlib import contextmanager

import serial

_TIMEOUT_S = 60


class Repl:
    def __init__(self, port: serial.Serial) -> None:
        self.port = port

    def start(self, source: str) -> None:
        """Leaves `source` running, with the port as its standard input and output."""
        self.port.write(source.encode() + b"\x04")
        self.read_until(b"OK")

    def finish(self) -> str:
        """Waits for the program to end, and returns what it printed."""
        printed, traceback = self.read_until(b"\x04"), self.read_until(b"\x04>")
        if traceback:
            raise RuntimeError(traceback.decode())
        return printed.decode().replace("\r\n", "\n")

    def run(self, source: str) -> str:
        self.start(source)
        return self.finish()

    def write_file(self, name: str, content: bytes) -> None:
        self.run(f"import binascii\nfile = open({name!r}, 'wb')")
        for start in range(0, len(content), 4096):
            self.run(f"file.write(binascii.unhexlify({content[start : start + 4096].hex()!r}))")
        self.run("file.close()")

    def read_until(self, ending: bytes) -> bytes:
        received = self.port.read_until(ending)
        if not received.endswith(ending):
            raise TimeoutError(f"The board sent {received!r}, and no {ending!r}.")
        return received.removesuffix(ending)


@contextmanager
def open_port(url: str) -> Iterator[serial.Serial]:
    port = serial.serial_for_url(url, timeout=_TIMEOUT_S)
    try:
        yield port
    finally:
        # pyserial's close would sleep for 0.3 s.
        port._socket.close()  # type: ignore[attr-defined]
        port.is_open = False


@contextmanager
def raw_repl(url: str) -> Iterator[Repl]:
    """Interrupts whatever runs, without a soft reset."""
    with open_port(url) as port:
        repl = Repl(port)
        port.write(b"\r\x03\x03\r\x01")
        repl.read_until(b"raw REPL; CTRL-B to exit\r\n>")
        yield repl
