"""Bringing a model to a board while the old one goes on decoding, one short step at a time."""

import ast
import threading
import time
import zlib
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import numpy as np

from spikelet.board import bundle
from spikelet.board.description import Description
from spikelet.board.installing import SMALLER, USABLE_RAM
from spikelet.board.link import new_nonce
from spikelet.board.ports import DEADLINE_S, Disconnected
from spikelet.board.session import Session
from spikelet.board.trial import known_answers
from spikelet.compiler import Model
from spikelet.compiler.interface import Interface
from spikelet.errors import BoardError
from spikelet.kernels.targets import target_reported
from spikelet_wire import frames, packing, stage_steps, tables

_WORDS_A_STEP = (
    frames.MAX_COMMAND_BYTES - frames.ENVELOPE_BYTES
) // frames.NUMBER_SEPTETS - stage_steps.HEAD_NUMBERS
_STEP_S = 3.0  # that a board may take over a step, such as erasing flash
_YIELD_S = 0.001  # between steps, in which a frame that is waiting takes the link
_SPARE_RAM_BYTES = 3 * 1024  # for the open file, the second decoder's objects and the commands
_OTHER_RUNTIME = (
    "Another version of Spikelet flashed this board. To stage a model, run `spikelet flash` once."
)
_GOES_ON = "The old decoder goes on."


class Staging:
    """Refuses at once a model that cannot follow the live one. A thread then uploads and checks it.

    `lock` is held for each step, and by whoever else uses the session.
    """

    def __init__(self, session: Session, lock: "threading.RLock", running: Description, model: Model) -> None:
        live, mouse = running.interface, running.mouse
        self.model, self.description = model, Description.of(model, mouse)
        self.ready: Future[None] = Future()
        self._session, self._lock, self._cancelled = session, lock, False
        if session.is_first_release:
            raise BoardError(_OTHER_RUNTIME)
        _require_same_columns(live, model.interface)
        with lock:
            session.recover()
            self._opened_as = session.number
        mpy, link, free_ram, fixed_scales, *runtime = self._take(stage_steps.SURVEY)
        if fixed_scales and not _same_scales(live, model.interface):
            raise BoardError(
                "The board's on_output would misread this model, whose outputs have other scales. Give run() "
                "an on_switch that reads them again with describe(), or use `flash`."
            )
        link_name: bundle.LinkName = "console" if link == tables.CONSOLE else "usb"
        room = USABLE_RAM * free_ram - _SPARE_RAM_BYTES
        files = bundle.build(model, target_reported(mpy), link_name, room, mouse)
        if runtime != [zlib.crc32(files.runtime)]:  # another runtime could misread the decoder's file
            raise BoardError(_OTHER_RUNTIME)
        if files.ram_bytes + _SPARE_RAM_BYTES > free_ram:
            raise BoardError(
                f"The board's RAM cannot hold both decoders: this one needs {files.ram_bytes / 1024:,.0f} "
                f"KB, and {max(0, free_ram - _SPARE_RAM_BYTES) / 1024:,.0f} KB is free. Use `flash`, which "
                f"stops the old one first. {SMALLER}"
            )
        self._take(
            stage_steps.BEGIN, len(files.kernel.arena), len(files.kernel.module) + _SPARE_RAM_BYTES // 2
        )
        self.ready.set_running_or_notify_cancel()
        threading.Thread(target=self._run, args=[files.decoder], name="spikelet-stage", daemon=True).start()

    def cancel(self) -> None:
        """No step is taken after this."""
        with self._lock:
            self._cancelled = True

    def switch(self) -> None:
        self._take(stage_steps.SWITCH)

    def _run(self, content: bytes) -> None:
        try:
            for words in _pieces(content, _WORDS_A_STEP):
                self._take(stage_steps.WRITE, *words)
            self._take(stage_steps.LOAD, zlib.crc32(content))
            self._check_known_answers()
            self._take(stage_steps.REWIND)
        except BaseException as error:
            self.ready.set_exception(error)
        else:
            self.ready.set_result(None)

    def _check_known_answers(self) -> None:
        for number, (rates, settings, expected) in enumerate(known_answers(self.model)):
            ticket = number * frames.TICKET_STEP
            self._take(stage_steps.APPLY, *settings)
            for words in _pieces(frames.encode(*rates, ticket), frames.PACKET_BYTES // 4):
                answer = self._take(stage_steps.FEED, *words).rstrip(frames.FILLER)
            if not (
                frames.is_intact(answer, ticket) and packing.unpack_answer(frames.payload(answer)) == expected
            ):
                self._take(stage_steps.SURVEY)  # which drops it
                raise BoardError(f"The staged decoder gives a wrong answer to a test frame. {_GOES_ON}")

    def _take(self, step: int, *numbers: int) -> Any:
        """A step is repeated until it is answered."""
        nonce, deadline = new_nonce(), time.monotonic() + DEADLINE_S
        reply = None
        while reply is None:
            if step != stage_steps.SWITCH:
                time.sleep(_YIELD_S)
            with self._lock:
                reply = self._exchange(step, numbers, nonce, deadline)
        try:
            result = ast.literal_eval(frames.unmarked(reply).decode())
        except (ValueError, SyntaxError):
            result = "a reply that cannot be read"
        if isinstance(result, str):
            raise BoardError(f"{_explain(result)} {_GOES_ON}")
        return result

    def _exchange(self, step: int, numbers: tuple[int, ...], nonce: int, deadline: float) -> bytes | None:
        link = self._session.link
        if self._cancelled or self._session.is_closed:
            raise BoardError("The staged model was dropped, by a later `stage`, a `flash` or `close`.")
        if self._session.number != self._opened_as or time.monotonic() > deadline:
            raise BoardError(f"The board on {link.port.name} restarted or gave no reply. Stage it again.")
        with suppress(Disconnected):
            if reply := link.slow_command(frames.STAGE, nonce, [self._opened_as, step, *numbers], _STEP_S):
                return reply
        self._session.recover()
        return None


def _pieces(content: bytes, words: int) -> list[list[int]]:
    padded = np.frombuffer(content + frames.FILLER * (-len(content) % 4), "<u4")
    return [padded[start : start + words].tolist() for start in range(0, len(padded), words)]


def _require_same_columns(live: Interface, staged: Interface) -> None:
    """A stream that is under way can change neither what it sends nor what it writes."""

    def facts(interface: Interface) -> dict[str, object]:
        format = interface.format
        return {
            "channels": format.channels,
            "channel names": format.names,
            "unit": format.unit,
            "bin width": format.bin_s,
            "outputs": interface.output_names,
            "classes": interface.class_columns,
            "kinds of output": [head.kind for head in interface.heads],
        }

    if differing := [name for name, fact in facts(live).items() if fact != facts(staged)[name]]:
        raise BoardError(
            f"This model differs from the board's in its {' and '.join(differing)}, so it cannot take over a "
            "stream. Use `flash`."
        )


def _same_scales(live: Interface, staged: Interface) -> bool:
    old, new = live.outputs, staged.outputs
    return np.array_equal(old.scale, new.scale) and np.array_equal(old.offset, new.offset)


def _explain(exception: str) -> str:
    if exception.startswith("MemoryError"):
        return "The board's RAM cannot hold both decoders. Use `flash`, which stops the old one first."
    if exception.startswith("OSError(28"):
        return "The board's filesystem is full, and a new decoder needs room beside the old one."
    return f"The board could not take the decoder ({exception})."
