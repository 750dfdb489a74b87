"""The flashed decoder: a kernel and its arena. Everything is allocated here, once."""

import gc
import json
import struct
import sys
from array import array

import uctypes
from micropython import const

from spikelet_device.parts import import_within
from spikelet_wire import frames, tables, tuning

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from spikelet_device.tuner import Tuner

_FROM_END = const(2)


class Decoder:
    def __init__(self, path: str) -> None:
        """The file begins as a module with the kernel. MicroPython ignores the tables that follow that."""
        self.path, module = path, path[: -len(".mpy")]
        self.kernel = __import__(module).kernel
        del sys.modules[module]
        gc.collect()
        with open(path, "rb") as file:
            self._description_end = file.seek(-struct.calcsize(tables.TRAILER), _FROM_END)
            self._feeder_start, header_start = struct.unpack(tables.TRAILER, file.read())
            file.seek(header_start)
            header = struct.unpack(tables.HEADER, file.read(struct.calcsize(tables.HEADER)))
            size = struct.calcsize(tables.HEAD)
            self._heads: Any = []
            for _ in range(header[9]):
                self._heads.append(struct.unpack(tables.HEAD, file.read(size)))
            self.words = array("i", range(header[0]))  # from a range, since bytes would be held twice
            file.readinto(self.words)
            self.description_start = file.tell()
        self.packets, inbox, answer, inputs, answer_bytes, self.channels, input_bytes = header[1:8]
        self._scaled, _, self.link, self._bin_s, self.digest = header[8:]
        self.address = uctypes.addressof(self.words)
        self.packet = self.bytes_at(self.packets, frames.PACKET_BYTES)
        self.inbox = self.bytes_at(inbox, frames.MAX_COMMAND_BYTES)
        self.answer = self.bytes_at(answer, answer_bytes)
        outputs = settings = 0
        for kind, _, count in self._heads:
            outputs, settings = outputs + count, settings + len(tuning.NAMES[kind])
        self.outputs = memoryview(self.words)[tables.OUTPUTS : tables.OUTPUTS + outputs]
        self._settings_start = tables.OUTPUTS + outputs + 1  # after the word that says if any is changed
        self._settings_end = self._settings_start + settings
        self.tuner: Tuner | None = None
        if input_bytes == 1:
            self.inputs, self._least, self._greatest = self.bytes_at(inputs, self.channels), 0, 255
        else:
            layout: Any = {"values": (uctypes.ARRAY, self.channels | uctypes.INT16)}
            self.inputs = uctypes.struct(self.address + inputs, layout).values
            self._least, self._greatest = -32768, 32767
        self.step: Any = None

    def prepare_to_step(self) -> None:
        """Add `step` and `count`. A board that only serves a host does without them, and saves their RAM."""
        if not self.step:
            from spikelet_device.feeding import step_and_count

            bind = import_within(self.path, self._feeder_start).kernel
            self.step, self.count = step_and_count(self, bind, self._scaled, self._least, self._greatest)
            self.count_first = self.count

    def restart(self) -> None:
        """Forget history and state."""
        self.kernel(self.address, tables.RESTART, 0)

    def tune(
        self,
        gain: "float | None" = None,
        smoothing: "float | None" = None,
        dead_zone: "float | None" = None,
        speed_limit: "float | None" = None,
        head: "int | None" = None,
        **times: "float | None",
    ) -> None:
        """Change the settings that are given. Every host that connects starts from these.

        The `times` are `debias`, `hold` and `refractory`, in seconds.
        """
        changes = dict(times, gain=gain, smoothing=smoothing, dead_zone=dead_zone, speed_limit=speed_limit)
        self.get_tuner().tune(changes, head)

    def get_tuner(self) -> "Tuner":
        if not self.tuner:
            from spikelet_device.tuner import Tuner

            self.tuner = Tuner(self.words, self._settings_start, self._settings_end, self._heads, self._bin_s)
        return self.tuner

    def settings(self) -> "tuple[int, ...]":
        """Those in force: the board's own, with the changes of the host that is connected."""
        return tuple(self.words[self._settings_start : self._settings_end])

    def saturated(self) -> int:
        """How many values of the last frame were past their calibrated range."""
        return self.words[tables.SATURATED]

    def describe(self) -> "Any":
        """Names, units and scales. A real value is `integer * scale + offset`."""
        return json.loads(self.read_description(0, self._description_end))

    def read_description(self, offset: int, count: int) -> bytes:
        with open(self.path, "rb") as file:
            start = file.seek(min(self.description_start + offset, self._description_end))
            return bytes(file.read(min(count, self._description_end - start)))

    def bytes_at(self, offset: int, size: int) -> "Any":
        return uctypes.bytearray_at(self.address + offset, size)
