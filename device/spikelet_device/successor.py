"""The decoder that is to follow the live one: it is written, loaded and tested between frames."""

import gc
import os
import sys
from array import array

from spikelet_wire import frames, stage_steps, tables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from spikelet_device.callbacks import Callbacks
    from spikelet_device.decoder import Decoder


class Successor:
    def __init__(self, live: "Decoder", checksum_of: "Callable[[str], str | None]") -> None:
        self._live, self._checksum_of = live, checksum_of
        self._draft = live.path.split("/")[0] + "/draft.mpy"
        self._file: Any = None
        self._next: Any = None
        self._checksum = ""
        self._nonce, self._reply = -1, b""

    def obey(self, nonce: int, step: int, numbers: "list[int]", callbacks: "Callbacks | None") -> bytes:
        """A step that arrives twice is taken once."""
        if nonce != self._nonce:
            try:
                result = self._take(step, numbers, callbacks)
            except Exception as error:
                result = repr(error)
                self.abandon()
            self._nonce, self._reply = nonce, frames.marked(repr(result).encode())
        return self._reply

    def _take(self, step: int, numbers: "list[int]", callbacks: "Callbacks | None") -> object:
        staged = self._next
        if step == stage_steps.SURVEY:
            self.abandon()
            fixed_scales = bool(callbacks and callbacks.has_fixed_scales)
            runtime = int(self._live.path.split("_")[-2], 16)
            return sys.implementation._mpy, self._live.link, gc.mem_free(), fixed_scales, runtime
        if step == stage_steps.BEGIN:
            if sum(numbers) > gc.mem_free():
                raise MemoryError
            _ = [bytearray(size) for size in numbers]  # free RAM may not be in one stretch
            self._file = open(self._draft, "wb")  # noqa: SIM115
        elif step == stage_steps.WRITE:
            self._file.write(array("I", numbers))
        elif step == stage_steps.LOAD:
            self._load("%08x" % numbers[0])  # noqa: UP031
        elif step == stage_steps.APPLY:
            staged.get_tuner().apply(tuple(numbers))
        elif step == stage_steps.FEED:
            piece = bytes(array("I", numbers))
            staged.packet[: len(piece)] = piece
            staged.kernel(staged.address, len(piece), staged.packets)
            return bytes(staged.answer)
        elif step == stage_steps.REWIND:
            self._rewind()
        elif step == stage_steps.SWITCH:
            self._switch(callbacks)
        return None

    def _load(self, checksum: str) -> None:
        self._file.close()
        self._file, self._checksum = None, checksum
        if self._checksum_of(self._draft) != checksum:
            raise ValueError("the file arrived damaged")
        self._next = type(self._live)(self._draft)
        self._next.words[tables.TICKET] = 0

    def _rewind(self) -> None:
        staged = self._next
        with open(self._draft, "rb") as file:
            file.seek(staged.description_start - 4 * len(staged.words))
            file.readinto(staged.words)
        if self._live.step:  # the user's program has the decoder, and may step it
            staged.prepare_to_step()

    def _switch(self, callbacks: "Callbacks | None") -> None:
        """Power-up finds the new decoder from the moment of the rename."""
        live, staged = self._live, self._next
        for head, name, value in live.tuner.own_changes if live.tuner else ():
            staged.tune(head=head, **{name: value})  # in the user's units, as the scales differ
        staged.words[tables.TICKET] = live.words[tables.TICKET]
        old_path = live.path
        prefix, number, runtime, _ = old_path.rsplit("_", 3)
        staged.path = "_".join((prefix, str(int(number) + 1), runtime, self._checksum + ".mpy"))
        os.rename(self._draft, staged.path)
        # The user's program holds `live`, so it stays the object. No Ctrl-C or timer can get into a `map`.
        names = list(staged.__dict__)
        list(map(setattr, [live] * len(names), names, [getattr(staged, name) for name in names]))
        self._next = None
        if callbacks:
            callbacks.switched = True
        os.remove(old_path)

    def abandon(self) -> None:
        file, self._file, self._next = self._file, None, None
        try:
            if file:
                file.close()
        except OSError:
            pass  # the filesystem is full, which may be why we are here
        try:  # noqa: SIM105
            os.remove(self._draft)
        except OSError:
            pass
        gc.collect()
