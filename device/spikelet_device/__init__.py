"""Spikelet on a board: `run()` serves the host, and `load()` gives your own program the decoder.

This file only finds and checks a slot: a numbered folder with a runtime, a kernel and tables. The newest
slot that has a manifest is the live one, so writing the manifest switches everything at once.
"""

import gc
import json
import os
import sys
from binascii import crc32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from spikelet_device.decoder import Decoder
    from spikelet_device.server import Server

HOME = "spikelet_device"

_decoder: "Decoder | None" = None
_server: "Server | None" = None


class NoDecoder(Exception):
    pass


def load() -> "Decoder":
    """The decoder that was flashed. Its files are checked first: a damaged one could run, and be wrong."""
    global _decoder
    if _decoder is None:
        numbers = [int(name) for name in os.listdir(HOME) if name.isdigit()]
        proved = [number for number in numbers if "manifest" in os.listdir(f"{HOME}/{number}")]
        if not proved:
            raise NoDecoder("none is installed")
        _decoder = open_slot(f"{HOME}/{max(proved)}", "manifest")
    return _decoder


def run(**options: "Any") -> None:
    """Decode the host's frames until Ctrl-C. `Server.configure` has the options."""
    _get_server().configure(**options)
    _get_server().serve()


def resume() -> None:
    """Serve a host on USB, with the callbacks, the state and the session as they were."""
    _get_server().uart = None
    _get_server().serve()


def standing() -> str:
    """For a host that finds the board stopped: can it resume, or has `main.py` yet to set things up?"""
    return "loaded" if _decoder else "autostarts" if autostarts() else "waiting"


def autostarts() -> bool:
    try:
        with open("main.py", "rb") as file:
            return any(HOME.encode() in line.split(b"#")[0] for line in file)
    except OSError:
        return False


def open_slot(folder: str, manifest: str) -> "Decoder":
    name = manifest
    try:
        with open(f"{folder}/{manifest}") as file:
            checksums = json.load(file)
        for name in checksums:
            if _checksum(f"{folder}/{name}") != checksums[name]:
                raise ValueError
    except (OSError, ValueError, TypeError):
        raise NoDecoder(f"{folder}/{name} is damaged")  # noqa: B904 (MicroPython warns of chaining)
    # An install that was cut short may have imported another slot's kernel, which would misread these tables.
    for module in list(sys.modules):
        if module.startswith(HOME + ".") or module.startswith("spikelet_wire"):
            del sys.modules[module]
    gc.collect()  # so that the runtime lies low in the heap, and leaves one stretch for the arena
    globals()["__path__"] = folder
    sys.path.insert(0, folder)
    try:
        from spikelet_device.decoder import Decoder
    except ValueError:
        raise NoDecoder("it was built for other firmware")  # noqa: B904
    finally:
        sys.path.pop(0)
    gc.collect()
    return Decoder(folder)


def _checksum(path: str) -> int:
    total, block = 0, bytearray(512)
    with open(path, "rb") as file:
        while count := file.readinto(block):
            total = crc32(memoryview(block)[:count], total)
    return total


def _get_server() -> "Server":
    global _server
    if _server is None:
        decoder = load()
        from spikelet_device.server import Server

        _server = Server(decoder)
    return _server
