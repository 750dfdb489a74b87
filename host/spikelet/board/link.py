"""One frame or command at a time over a port. Waiting for each reply bounds the bytes in flight."""

import secrets
import time
from collections import deque
from dataclasses import dataclass

from spikelet.board.ports import BAUD_RATE, TIMEOUT_S, Port
from spikelet.errors import BoardError
from spikelet_wire import frames
from spikelet_wire.parsing import Parser

DEADLINE_S = 10.0  # to get a board answering again, whatever went wrong

_MAX_REPLY_BYTES = 1024
_STATUS_NUMBERS = 9 * frames.NUMBER_SEPTETS
_DIGEST_BYTES = 16
_BYTES_PER_SECOND = BAUD_RATE / 10
_NOT_TEXT = bytes(byte for byte in range(256) if not (32 <= byte < 127 or byte in b"\n\x04"))
# Filler ends any read that the board is waiting in. A REPL would echo the space, and then rub it out.
_NUDGE = b" \x08" + frames.FILLER * frames.PACKET_BYTES


@dataclass(frozen=True)
class Status:
    session: int
    ticket: int
    ring_bytes: int  # what the board's receive ring holds before it drops bytes; 0 if it never does
    has_usb_link: bool
    settings: tuple[int, ...]
    digest: str
    last_answer: bytes


class Link:
    def __init__(self, port: Port) -> None:
        self.port = port
        self.ring_bytes = 0
        self.heard: deque[str] = deque(maxlen=64)  # text between frames: a prompt, a banner or a traceback
        self._parser = Parser(frames.TO_HOST, _MAX_REPLY_BYTES)

    def exchange(self, frame: bytes, kind: int, seed: int, reply_bytes: int) -> bytes | None:
        """The payload of the reply that `seed` checks; None if the frame or the reply was damaged or lost."""
        self._send(frame)
        patience = time.monotonic() + len(frame) / _BYTES_PER_SECOND
        wanted = reply_bytes
        while True:
            received = self.port.read(wanted)
            for reply in self._parser.feed(received):
                if reply[0] == kind and frames.is_intact(reply, seed):
                    if len(reply) != len(received):
                        self._note(received)
                    return frames.payload(reply)
                # A damaged answer will not come again, but a command's reply may follow stale ones.
                if kind == frames.ANSWER:
                    self._note(received)
                    return None
            self._note(received)
            late = time.monotonic() - patience
            if (len(received) < wanted and (late > 0 or len(frame) < 256)) or late > 4 * TIMEOUT_S:
                return None
            wanted = self._parser.needed

    def command(self, code: int, *arguments: int, nudge: bool = False) -> bytes | None:
        nonce = secrets.randbelow(frames.TICKET_MASK)
        frame = frames.encode(frames.COMMAND, frames.pack_numbers([code, nonce, *arguments]))
        return self.exchange(_NUDGE * nudge + frame, frames.REPLY, nonce, frames.ENVELOPE_BYTES)

    def status(self, code: int = frames.STATUS, *arguments: int) -> Status | None:
        reply = self.command(code, *arguments, nudge=True)
        if reply is None:
            return None
        version = frames.number(reply[: frames.NUMBER_SEPTETS])
        if version != frames.PROTOCOL:
            raise BoardError(
                f"The runtime on {self.port.name} speaks protocol {version}, and this Spikelet speaks "
                f"{frames.PROTOCOL}. Run `spikelet flash` again to replace it."
            )
        _, session, ticket, self.ring_bytes, usb, *settings = frames.unpack_numbers(reply[:_STATUS_NUMBERS])
        digest, answer = reply[_STATUS_NUMBERS:][:_DIGEST_BYTES], reply[_STATUS_NUMBERS + _DIGEST_BYTES :]
        return Status(
            session,
            ticket,
            self.ring_bytes,
            bool(usb),
            tuple(settings),
            frames.unmarked(digest).decode(),
            answer,
        )

    def take_text(self) -> str:
        text = "".join(self.heard)
        self.heard.clear()
        return text

    def _send(self, frame: bytes) -> None:
        piece = self.ring_bytes // 2
        while 0 < self.ring_bytes < len(frame):
            self.port.write(frame[:piece])
            time.sleep(0.002)  # the board reads far more than a ring in this time
            frame = frame[piece:]
        self.port.write(frame)

    def _note(self, received: bytes) -> None:
        if text := received.translate(None, _NOT_TEXT):
            self.heard.append(text.decode())
