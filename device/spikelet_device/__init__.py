"""Spikelet on a board: `run()` serves the host, and `load()` gives your own program the decoder.

This file only finds and checks a slot: a numbered folder with a runtime, a kernel and tables. The newest
slot that has a manifest is the live one, so writing the manifest switches everything at once.
"""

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
        live = slots(committed=True)
        if not live:
            raise NoDecoder("none is installed")
        _decoder = open_slot(live[-1], "manifest")
    return _decoder


def run(**options: "Any") -> None:
    """Decode the host's frames until Ctrl-C. `Server.configure` has the options."""
    _get_server().configure(**options)
    resume()


def resume() -> None:
    """As `run`, with the options, the state and the host's session as they were."""
    _get_server().serve()


def slots(committed: bool) -> "list[str]":
    numbers = sorted(int(name) for name in os.listdir(HOME) if name.isdigit())
    folders = [f"{HOME}/{number}" for number in numbers]
    return [folder for folder in folders if ("manifest" in os.listdir(folder)) == committed]


def open_slot(folder: str, manifest: str) -> "Decoder":
    name = manifest
    try:
        with open(f"{folder}/{manifest}") as file:
            checksums = json.load(file)
        for name in checksums:
            if _checksum(f"{folder}/{name}") != checksums[name]:
                raise ValueError
    except (OSError, ValueError):
        raise NoDecoder(f"{folder}/{name} is damaged")  # noqa: B904 (MicroPython warns of chaining)
    globals()["__path__"] = folder
    sys.path.insert(0, folder)
    try:
        from spikelet_device.decoder import Decoder
    except ValueError:
        raise NoDecoder("it was built for other firmware")  # noqa: B904
    finally:
        sys.path.pop(0)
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
