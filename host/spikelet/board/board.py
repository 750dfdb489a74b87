"""A board as its user sees it: flash a model, then give it rates and get answers in your own units."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from spikelet import compiler
from spikelet.arrays import Floats
from spikelet.board import discovery
from spikelet.board.contact import Contact
from spikelet.board.description import Description
from spikelet.board.intake import Intake
from spikelet.board.pointer import Mouse
from spikelet.board.ports import SIMULATOR, Port
from spikelet.board.rate_encoding import pack_rates
from spikelet.board.session import Session
from spikelet.compiler import Tuning
from spikelet.compiler.interface import Interface
from spikelet.errors import BoardError
from spikelet.files import PathLike
from spikelet.input_check.frame_format import Unit
from spikelet.live import Answer
from spikelet.recordings import FrameFormat
from spikelet_wire import frames, packing, tables, tuning

if TYPE_CHECKING:
    from concurrent.futures import Future

    from spikelet.board.bundle import LinkName
    from spikelet.board.installing import Installation
    from spikelet.board.staging import Staging
    from spikelet.compiler import Model


def connect(
    port: PathLike | None = None, model: "Model | PathLike | None" = None, cpu: str = "m0plus"
) -> "Board":
    """Open a serial device, a pyserial URL or "sim"; by default, the one attached MicroPython board.

    A simulator, with that `cpu`, is flashed with `model`. Any other board must be running it already.
    """
    if port is not None and not isinstance(port, str | os.PathLike):
        raise BoardError(
            f'A port is a name, such as "/dev/ttyACM0" or "sim", not a {type(port).__name__}. '
            "A model goes second: connect(port, model)."
        )
    port = None if port is None else os.fspath(port)
    if port == SIMULATOR:
        from spikelet.simulator import SimulatedSerial

        board = Board(Port(SIMULATOR, lambda _name: SimulatedSerial(cpu)))
    else:
        board = Board(Port(discovery.ports_beside(port or discovery.only_board())[0]))
    try:
        if model is not None:
            board.require(model)
    except BaseException:
        board.close()
        raise
    return board


class Board:
    """Nothing is sent until it is needed, so a board with no decoder can be opened and flashed."""

    def __init__(self, console: Port) -> None:
        self.console = console
        self._restart_owed = False
        self._lock = threading.RLock()  # `stage` shares the link with whoever sends frames
        self._staging: Staging | None = None
        self._notes: list[str] = []
        # By head and name, in the user's units, which outlast any one model.
        self._tuned: dict[tuple[int | None, str], Tuning] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()

    def close(self) -> None:
        self._forget()
        self._tuned.clear()
        self.console.close()

    @cached_property
    def session(self) -> Session:
        return Session(Contact(self.console), self._restore_tuning)

    @cached_property
    def description(self) -> Description:
        return Description.read(self.session.description())

    @property
    def interface(self) -> Interface:
        return self.description.interface

    @property
    def format(self) -> FrameFormat:
        return self.interface.format

    def flash(
        self,
        model: "Model | PathLike",
        link: "LinkName" = "console",
        progress: Callable[[], None] = lambda: None,
        notify: Callable[[str], None] | None = None,
        mouse: bool | Mouse = False,
    ) -> "Installation":
        """Replace the decoder in one step. If anything fails, the old one stays. So does `tune`.

        `notify` is told what to know before the board is written to. By default, that goes to `messages`.
        With `mouse`, the board also moves the computer's pointer, and has the USB link.
        """
        from spikelet.board.installing import install

        model = compiler.as_model(model)
        pointer = mouse if isinstance(mouse, Mouse) else Mouse() if mouse else None
        if pointer:
            pointer.words(model.interface)  # which refuses an unsuitable model before the board is stopped
            link = "usb"
        self._forget()
        notify = notify or self._notes.append
        installation = install(self.console, model, link, progress, notify=notify, mouse=pointer)
        self.description = Description.of(model, pointer)
        # A main.py of the user's own may run the decoder without serving a host, and is left to it.
        if not installation.started_by_user and self.session.digest != model.digest:
            raise BoardError(f"The board on {self.console.name} has not come up with the new decoder.")
        return installation

    def stage(self, model: "Model | PathLike") -> "Future[None]":
        """Upload and check a model in the background, while the old one goes on decoding.

        A model that cannot follow the old one is refused at once. The future is done when `switch` will not
        have to wait.
        """
        from spikelet.board.staging import Staging

        model = compiler.as_model(model)
        with self._lock:
            if self._staging and self.session.successor:
                self._follow_switch()
            self._drop_staging()
            session, running = self.session, self.description
        self._staging = Staging(session, self._lock, running, model)
        return self._staging.ready

    def switch(self) -> None:
        """Make the staged model live from the next frame, with the same settings and fresh state."""
        if (staging := self._staging) is None:
            raise BoardError("No model is staged. Call `stage` first.")
        staging.ready.result()
        with self._lock:
            self.session.successor = staging.model.digest
            try:
                staging.switch()
            except BoardError:
                if not self._follow_switch():  # a restart may have come after the switch
                    raise
            else:
                self._follow_switch()

    def remove(self, progress: Callable[[], None] = lambda: None) -> None:
        """Take away all that Spikelet put on the board, and nothing else."""
        from spikelet.board.installing import remove

        self._forget()
        remove(self.console, progress)

    def require(self, model: "Model | PathLike") -> None:
        """Make sure that the board runs `model`. Only the simulator is flashed to that end."""
        model = compiler.as_model(model)
        if self.console.name == SIMULATOR:
            self.flash(model)
        elif self.session.digest != model.digest and not self._slides(model):
            raise BoardError(
                f"The board on {self.console.name} runs another model ({self.description.decoder}, "
                f"{self.session.digest}) than this one ({model.decoder}, {model.digest}). Flash it first."
            )

    def require_bins(self, bin_s: float | None, model: "Model | None" = None) -> None:
        """Make sure that the board's classifier slides over these bins, if they are finer than its window."""
        if bin_s is None or self.format.bin_s is None or np.isclose(bin_s, self.format.bin_s):
            return
        if model is None or self.console.name != SIMULATOR:
            raise BoardError(
                f"The decoder on {self.console.name} takes {self.format.bin_s * 1000:g} ms frames, and these "
                f"bins are {bin_s * 1000:g} ms. To slide over them, flash with --bin-ms {bin_s * 1000:g}; "
                f"to add them up, give --bin-ms {self.format.bin_s * 1000:g} here."
            )
        self.flash(model.sliding(bin_s))

    def decode(self, rates: ArrayLike, unit: Unit | None = None, trust_input: bool = False) -> Any:
        """The outputs, or the label, for one frame of the model's bin width. With several heads, a tuple.

        A declared `unit` is converted. The first frames are refused if they do not suit the model, unless
        `trust_input` is set.
        """
        answer = self.answer(rates, unit=unit, trust_input=trust_input)
        assert answer is not None
        interface = self.interface
        by_head = [
            head.answer(answer.values[at])
            for head, at in zip(interface.heads, interface.columns, strict=True)
        ]
        return by_head[0] if len(by_head) == 1 else tuple(by_head)

    def answer(
        self, rates: ArrayLike, retry: bool = True, unit: Unit | None = None, trust_input: bool = False
    ) -> Answer | None:
        """As `decode`, with confidence and saturations. Without `retry`, a lost frame gives None."""
        with self._lock:
            if self._staging and self.session.successor:  # a switch was cut short
                self._follow_switch()
            interface = self.interface
            integers, clamped = self._intake.integers(rates, unit, trust_input)
            kind, payload = pack_rates(integers)
            reply = self.session.decode(kind | frames.RESTART * self._restart_owed, payload, retry)
            if reply is None:
                return None
            self._restart_owed = False
        outputs, saturated = packing.unpack_answer(reply)
        values = interface.outputs.to_real(np.array(outputs))
        for column, classes in interface.class_columns.items():  # the label is the first class head's
            label = None if outputs[column] < 0 else classes[outputs[column]]
            return Answer(values, label, float(values[column + 1]), saturated + clamped)
        return Answer(values, saturated=saturated + clamped)

    def restart(self) -> None:
        """Start history and state afresh with the next frame."""
        self._restart_owed = True

    def tune(
        self,
        gain: float | None = None,
        smoothing: float | None = None,
        dead_zone: float | None = None,
        speed_limit: float | None = None,
        debias: float | None = None,
        hold: float | None = None,
        refractory: float | None = None,
        head: int | None = None,
    ) -> None:
        """Change the settings that are given, from the next frame until this connection ends."""
        changes = Tuning(gain, smoothing, dead_zone, speed_limit, debias, hold, refractory, head)
        if not changes.changes:
            return
        with self._lock:
            interface = self.interface
            changes.applied_to(self.session.settings, interface)  # a mistake is refused before it is kept
            for name, value in changes.changes.items():
                self._tuned.pop((head, name), None)  # so that the latest comes last
                self._tuned[head, name] = Tuning.of({name: value, "head": head})
            self.session.tune(lambda settings: changes.applied_to(settings, self.interface))

    def bias(self) -> Floats:
        """What `debias` is taking off each output of a velocity, in the outputs' unit and before the gain."""
        scales = [head.scaling.scale for head in self.interface.heads if head.kind == tuning.VELOCITY]
        if not scales:
            raise BoardError(f"The decoder on {self.console.name} has no velocity whose bias it could track.")
        with self._lock:
            integers = self.session.bias()
        estimate: Floats = np.array(integers) * np.hstack(scales) / (1 << tables.BIAS_BITS)
        return estimate

    @property
    def settings(self) -> tuple[int, ...]:
        """The integers that the next frame will be decoded with, as the interpreter takes them."""
        settings, neutral = self.session.settings, self.interface.neutral_settings
        # The first release's classifiers report four settings that they do not use.
        return settings if len(settings) == len(neutral) else neutral

    @contextmanager
    def rehearsal(self) -> Iterator[None]:
        """Frames sent meanwhile are decoded, but the board's `on_output` is not called, so nothing moves."""
        session = self.session
        was_rehearsing = session.rehearsing
        session.rehearse(True)
        try:
            yield
        finally:
            session.rehearse(was_rehearsing)

    def messages(self) -> list[str]:
        """What the runtime has reported since the last call, such as a callback's traceback."""
        session = vars(self).get("session")
        notes, self._notes = self._notes, []
        with self._lock:
            return notes + (session.contact.take_messages() if session else [])

    @cached_property
    def _intake(self) -> Intake:
        return Intake(self.interface, self.console)

    def _restore_tuning(self, settings: tuple[int, ...]) -> tuple[int, ...]:
        self._take_new_description()
        for change in self._tuned.values():
            if change.suits(self.interface):  # it may have been made for an earlier model
                settings = change.applied_to(settings, self.interface)
        return settings

    def _follow_switch(self) -> bool:
        """Find out which model is live, and whether that is the staged one."""
        session = self.session
        session.recover()
        switched = self._take_new_description()
        session.successor = self._staging = None
        return switched

    def _take_new_description(self) -> bool:
        if not (self._staging and self.session.digest == self.session.successor):
            return False
        self.description = self._staging.description
        vars(self).pop("_intake", None)
        return True

    def _drop_staging(self) -> None:
        if self._staging:
            self._staging.cancel()
            self._staging = None

    def _slides(self, model: "Model") -> bool:
        bin_s = self.format.bin_s
        try:
            return bool(bin_s and model.sliding(bin_s).digest == self.session.digest)
        except ValueError:
            return False

    def _forget(self) -> None:
        self._drop_staging()
        known = vars(self)
        if session := known.pop("session", None):
            with self._lock:
                session.close()
        known.pop("description", None)
        known.pop("_intake", None)
