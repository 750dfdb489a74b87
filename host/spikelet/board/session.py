"""A session with the runtime: frames go in, and come out decoded exactly once, lost, or with an error."""

import re
import secrets
import time
from contextlib import suppress

from spikelet.board import discovery
from spikelet.board.link import DEADLINE_S, Link, Status
from spikelet.board.ports import Disconnected, Port
from spikelet.errors import BoardError
from spikelet_device import HOME
from spikelet_wire import frames

_BOOT_S = 2.0  # a silent board is left this long to start by itself, with its user's callbacks
_AT_PROMPT = re.compile(r">>> |\x04>|^ +$")
_MESSAGE = re.compile(r"(A callback failed|Spikelet stays).*", re.DOTALL)
_PRINTED_CHARACTERS = 4096
_MAX_DESCRIPTION_BYTES = 4 << 20


class Restarted(BoardError):
    """The board lost its state. The session is open again, and starts afresh."""


class Session:
    def __init__(self, console: Port) -> None:
        self._console = console
        self.link = Link(console)
        self._printed = ""  # the end of what the board has printed
        self.recoveries = 0
        self._number = self._ticket = self._answer_bytes = 0
        self.digest = ""
        self.settings: tuple[int, ...] = ()

    @classmethod
    def begin(cls, console: Port) -> "Session":
        """Open a session, on the runtime's own USB port if it has one that can be found."""
        session = cls(console)
        if session.open().has_usb_link and len(ports := discovery.ports_beside(console.name)) > 1:
            session.link = Link(Port(ports[-1]))
        return session

    def close(self) -> None:
        if self.link.port is not self._console:
            self.link.port.close()

    def take_messages(self) -> list[str]:
        """What the runtime and the user's callbacks have printed, without the REPL's own chatter."""
        self._listen()
        found, self._printed = _MESSAGE.search(self._printed), ""
        return found[0].replace("\x04", "").strip().splitlines() if found else []

    def open(self) -> Status:
        self._number = 1 + secrets.randbelow(frames.TICKET_MASK)
        status = self.ask(frames.OPEN, self._number)
        self._ticket, self.digest, self.settings = status.ticket, status.digest, status.settings
        self._answer_bytes = frames.ENVELOPE_BYTES + len(status.last_answer)
        return status

    def description(self) -> bytes:
        text, deadline = bytearray(), time.monotonic() + DEADLINE_S
        while len(text) < _MAX_DESCRIPTION_BYTES and time.monotonic() < deadline:
            chunk = None
            with suppress(Disconnected):
                chunk = self.link.command(frames.DESCRIBE, len(text))
            if chunk is None:
                self.ask(frames.STATUS)
            elif not chunk:
                return frames.unmarked(bytes(text))
            else:
                text, deadline = text + chunk, time.monotonic() + DEADLINE_S
        raise self._no_answer()

    def tune(self, settings: tuple[int, ...]) -> None:
        """Raises `Restarted` with the settings in force, if the board turns out to have restarted."""
        self.settings = settings
        self._check_unchanged(self.ask(frames.TUNE, self._number, *settings))

    def decode(self, kind: int, payload: bytes, retry: bool) -> bytes | None:
        """The answer's payload. None means that the frame was lost, and left no trace on the board."""
        ticket, deadline = self._ticket, 0.0
        frame, following = frames.encode(kind, payload, ticket), ticket + 1 & frames.TICKET_MASK
        while True:
            try:
                answer = self.link.exchange(frame, frames.ANSWER, ticket, self._answer_bytes)
            except Disconnected:
                answer = None
            if answer is None:
                # The frame may have been decoded and only its answer lost, so it is never sent again blindly.
                self.recoveries += 1
                deadline = deadline or time.monotonic() + DEADLINE_S
                status = self.ask(frames.STATUS)
                self._check_unchanged(status)
                answer = status.last_answer if status.ticket == following else None
            if answer is not None:
                self._ticket = following
                return answer
            if not retry:
                return None
            if time.monotonic() > deadline:
                raise BoardError(
                    f"No frame gets through to {self.link.port.name} undamaged. Check the cable."
                )

    def ask(self, code: int, *arguments: int) -> Status:
        """Repeat a command until it is answered, reopening the port or starting the runtime as needed."""
        deadline = time.monotonic() + DEADLINE_S
        patience = time.monotonic() + _BOOT_S
        while time.monotonic() < deadline:
            try:
                if status := self.link.status(code, *arguments):
                    return status
                text = self._listen()
                self._refuse_if_hopeless(self._printed)
                if _AT_PROMPT.search(text) or time.monotonic() > patience:
                    self._start_runtime()
                    patience = time.monotonic() + _BOOT_S
            except Disconnected:
                self._reconnect(deadline)
        raise self._no_answer()

    def _listen(self) -> str:
        text = self.link.take_text()
        self._printed = (self._printed + text)[-_PRINTED_CHARACTERS:]
        return text

    def _check_unchanged(self, status: Status) -> None:
        name = self.link.port.name
        if status.digest != self.digest:
            raise BoardError(f"The board on {name} now runs another model. Connect again to use that one.")
        expected = self._ticket, self._ticket + 1 & frames.TICKET_MASK
        if status.session != self._number or status.ticket not in expected:
            settings = self.settings
            self.open()
            if settings != self.settings:
                self.tune(settings)
            raise Restarted(f"The board on {name} restarted, and has lost the decoder's history and state.")

    def _reconnect(self, deadline: float) -> None:
        for port in {self._console: None, self.link.port: None}:
            port.reopen(deadline)

    def _start_runtime(self) -> None:
        from spikelet.board.repl import NoRepl, Repl

        self._printed = ""
        with suppress(NoRepl):
            repl = Repl(self._console)
            repl.enter(time.monotonic() + 1)
            repl.start(f"import {HOME}; {HOME}.resume()")

    def _refuse_if_hopeless(self, text: str) -> None:
        name = self._console.name
        if f"no module named '{HOME}'" in text or "NoDecoder: none" in text:
            raise BoardError(f"The board on {name} has no decoder. Install one with `spikelet flash`.")
        if found := re.search(r"NoDecoder: (.+)\n", text):
            raise BoardError(f"The decoder on {name} cannot be run: {found[1]}. Run `spikelet flash` again.")

    def _no_answer(self) -> BoardError:
        return BoardError(
            f"No decoder has answered on {self.link.port.name} for {DEADLINE_S:g} s. Check that it is the "
            "board's port and that the board runs MicroPython, or reset the board."
        )
