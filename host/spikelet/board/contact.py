"""Getting a command answered, whatever state the board is in: booting, interrupted, replugged or busy."""

import re
import time
from contextlib import suppress

from spikelet.board import discovery
from spikelet.board.link import Link, Status, Transcript
from spikelet.board.ports import DEADLINE_S, TIMEOUT_S, Disconnected, Port
from spikelet.errors import BoardError
from spikelet_device import HOME

_BOOT_S = 2.0  # a silent board is left this long to start by itself, with its user's callbacks
_MAIN_S = 5.0  # and this long where its main.py is known to be on the way there
_SECOND_PORT_S = 1.0  # a system makes a device's ports, and grants access to them, one by one
_RETRIES = 4  # of a command to a runtime that has fallen silent; together they fit a Pico's ring
_AT_PROMPT = re.compile(r">>> |\x04>|\A +\Z")
_NOT_INSTALLED = re.compile(rf"no module named '{HOME}'|no attribute 'standing'|NoDecoder: none")
_REFUSED = re.compile(r"NoDecoder: (.+)\n")
_EXCEPTION = re.compile(r"^\w+Error: .*", re.MULTILINE)


class Contact:
    """`link` is the runtime's own USB port where it has one that can be found, and otherwise the console."""

    def __init__(self, console: Port) -> None:
        self._transcript = Transcript()
        self.link = self._console = Link(console, self._transcript)
        self._ports_are_new, self._serving, self._rebooted = True, False, False

    def close(self) -> None:
        if self.link is not self._console:
            self.link.port.close()
        self.link, self._ports_are_new, self._serving = self._console, True, False

    def ask(self, code: int, *arguments: int, deadline: float = 0.0) -> Status:
        """Repeat a command until it is answered, reopening the port or starting the runtime as needed."""
        deadline = deadline or time.monotonic() + DEADLINE_S
        patience, self._rebooted, last_exception = time.monotonic() + _BOOT_S, False, ""
        unread = 0
        while time.monotonic() < deadline:
            try:
                if self._may_send(unread, patience):
                    if status := self.link.status(code, *arguments, nudge=self._serving or not unread):
                        self._serving, self._transcript.recent = True, ""
                        self._choose_link(status)
                        return status
                    unread += 1
                elif self.link.hears_frame():
                    unread = 0
                    continue
                self.listen()
                text = self._transcript.recent
                self._refuse_if_hopeless(text)
                last_exception = [last_exception, *_EXCEPTION.findall(text)][-1]
                if _AT_PROMPT.search(text) or time.monotonic() > patience:
                    patience, unread = self._start_runtime() + time.monotonic(), 0
            except Disconnected:
                self.close()
                self._console.port.reopen(deadline)
                patience, unread = max(patience, time.monotonic() + _BOOT_S), 0
        name = self.link.port.name
        if last_exception:
            raise BoardError(
                f"The decoder on {name} fails with {last_exception}. Run `spikelet flash` again."
            )
        raise BoardError(
            f"No decoder has answered on {name} for {DEADLINE_S:g} s. Check that it is the board's port and "
            "that the board runs MicroPython, or reset the board."
        )

    def listen(self) -> None:
        """Read the console while frames go by the other port. A board stalls on a print that nobody reads."""
        if self.link is not self._console:
            self._transcript.add(self._console.port.read_waiting())

    def take_messages(self) -> list[str]:
        with suppress(BoardError):
            if self._serving:
                self.link.status()  # which is answered once the last frame's callback has run
            self.listen()
        messages = list(self._transcript.messages)
        self._transcript.messages.clear()
        return messages

    def _may_send(self, unread: int, patience: float) -> bool:
        """Once a program that does not read has let its receive ring fill, USB no longer brings it Ctrl-C.

        So an unknown board gets under 128 bytes, the smallest ring: one command now, and one at the last.
        """
        if self._serving:
            return unread < _RETRIES
        return not unread or (unread == 1 and time.monotonic() > patience - 2 * TIMEOUT_S)

    def _choose_link(self, status: Status) -> None:
        if not (status.has_usb_link and self._ports_are_new):
            return
        self._ports_are_new = False
        name, deadline = self._console.port.name, time.monotonic() + _SECOND_PORT_S
        while any(name in ports for ports in discovery.attached()):
            for other in discovery.ports_beside(name)[:0:-1]:
                with suppress(BoardError):
                    self.link = Link(Port(other), self._transcript)
                    return
            if time.monotonic() > deadline:
                self._transcript.messages.append(
                    f"The USB link's port beside {name} cannot be opened, so frames take the slower console."
                )
                return
            time.sleep(0.05)

    def _start_runtime(self) -> float:
        """Resume a runtime that was interrupted, or start one afresh. Returns how long to wait for it."""
        from spikelet.board.repl import BoardException, NoRepl, Repl

        self._serving, self._transcript.recent = False, ""
        repl = Repl(self._console.port)
        try:
            repl.enter(time.monotonic() + 1)
            repl.start(f"import {HOME}; print({HOME}.standing())")
            standing = repl.finish(_BOOT_S)
            # mpremote and Thonny skip main.py, and with it the user's callbacks and speed limit.
            if standing == "autostarts" and not self._rebooted:
                repl.reboot()
                self._rebooted = True
                return _MAIN_S
            if standing in ("autostarts", "waiting"):
                repl.enter(time.monotonic() + _BOOT_S, soft_reset=True)
            elif standing != "loaded":
                return 0
            repl.start(f"import {HOME}; {HOME}.resume()")
            return _BOOT_S
        except BoardException as error:
            self._transcript.recent = f"{error}\n"
        except NoRepl:
            pass
        return 0

    def _refuse_if_hopeless(self, text: str) -> None:
        name = self._console.port.name
        if _NOT_INSTALLED.search(text):
            raise BoardError(f"The board on {name} has no decoder. Install one with `spikelet flash`.")
        if found := _REFUSED.search(text):
            raise BoardError(f"The decoder on {name} cannot be run: {found[1]}. Run `spikelet flash` again.")
