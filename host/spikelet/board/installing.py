"""The host's side of `flash`: the board keeps its old decoder until the new one is proved on it."""

import base64
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from spikelet.board import bundle
from spikelet.board.bundle import AUTOSTART, LOADER, LinkName
from spikelet.board.packing import pack_rates
from spikelet.board.ports import DEADLINE_S, Port
from spikelet.board.repl import BoardException, Repl
from spikelet.compiler import Model
from spikelet.errors import BoardError
from spikelet.kernels.targets import Target, target_reported
from spikelet_device import HOME
from spikelet_wire import frames, packing, tuning

_CHUNK_BYTES = 3072  # small enough for the board to compile as a literal
_TIDYING_S = 2.0
_SMALLER = "Train with --bits 8, less history or fewer units, or let `spikelet compare --max-ram` choose."


@dataclass(frozen=True)
class Installation:
    architecture: str
    ram_bytes: int
    flash_bytes: int
    autostarts: bool  # False where the user's own main.py does not start the runtime
    started_by_user: bool  # True where it does


def install(
    port: Port, model: Model, link: LinkName, progress: Callable[[], None], target: Target | None = None
) -> Installation:
    repl = _take_over(port)
    try:
        board = repl.call("survey", AUTOSTART)
        target = target or target_reported(board["mpy"])
        files = bundle.build(model, target, link)
        _require_room(files, board, link)
        folder = repl.call("begin")
        for name, content in (files.slot | {"unproved": files.manifest}).items():
            _write(repl, f"{folder}/{name}", content, progress)
        _update_loader(repl, board["loader"], target)
        repl.call("load", folder)
        _check_known_answers(repl, model)
        if not board["has_main"]:
            _replace(repl, "main.py", AUTOSTART.encode())
    except BaseException as error:
        _give_up(port)
        if isinstance(error, BoardException):
            raise BoardError(f"{_explain(str(error))} The board is as it was.") from error
        raise
    try:
        autostarts = repl.call("commit", folder)
    except BoardError as error:
        _give_up(port)
        raise BoardError(
            f"The board failed at the last step, and has either decoder, whole. Flash again. ({error})"
        ) from error
    if autostarts:
        repl.reboot()
    else:
        repl.enter(time.monotonic() + DEADLINE_S, soft_reset=True)
        repl.start(bundle.START)
    users_main = board["has_main"] and not board["main_is_ours"]
    return Installation(
        target.architecture, files.ram_bytes, files.flash_bytes, autostarts, autostarts and users_main
    )


def remove(port: Port) -> None:
    repl = _take_over(port)
    repl.call("remove", AUTOSTART)
    repl.reboot()


def _take_over(port: Port, seconds: float = DEADLINE_S) -> Repl:
    repl = Repl(port)
    repl.enter(time.monotonic() + seconds, soft_reset=True)
    repl.run(bundle.source_of(f"{HOME}/installer.py"))
    return repl


def _give_up(port: Port) -> None:
    """Taking over anew frees memory, and ends a command cut short. Failing that, the next flash tidies."""
    with suppress(BoardError):
        repl = _take_over(port, _TIDYING_S)
        repl.call("give_up", AUTOSTART)
        repl.reboot()


def _require_room(files: bundle.Bundle, board: dict[str, Any], link: LinkName) -> None:
    """Room in flash is found by trying, as littlefs reports less than there is."""
    needed = files.ram_bytes + bundle.RUNTIME_RAM_BYTES + bundle.USB_LINK_RAM_BYTES * (link == "usb")
    free = board["free_ram"]
    if needed > free:
        raise BoardError(
            f"The model needs {needed / 1024:,.0f} KB of RAM, and the board has {free / 1024:,.0f} KB free. "
            f"{_SMALLER}"
        )
    if link == "usb" and not board["has_usb"]:
        raise BoardError("This board's firmware has no machine.USBDevice. Flash with --link console.")


def _explain(exception: str) -> str:
    if exception.startswith("MemoryError"):
        return f"The model does not fit the board's RAM. {_SMALLER}"
    if exception.startswith("OSError") and "28" in exception:
        return (
            "The board's filesystem is full, and a new decoder needs room beside the old one: delete some "
            "files, or run `spikelet flash --remove` first."
        )
    return f"The board could not take the decoder ({exception})."


def _write(repl: Repl, path: str, content: bytes, progress: Callable[[], None] = lambda: None) -> None:
    for start in range(0, len(content), _CHUNK_BYTES):
        chunk = base64.b64encode(content[start : start + _CHUNK_BYTES]).decode()
        repl.call("write", path, chunk, start + _CHUNK_BYTES >= len(content))
        progress()


def _replace(repl: Repl, path: str, content: bytes) -> None:
    _write(repl, f"{HOME}/draft", content)
    repl.call("adopt", path, zlib.crc32(content))


def _update_loader(repl: Repl, installed: int | None, target: Target) -> None:
    """FAT deletes a file before renaming another over it, so a compiled twin stands in for that moment."""
    source = bundle.source_of(LOADER)
    if installed == zlib.crc32(source.encode()):
        return
    if installed is not None:
        twin = LOADER.replace(".py", ".mpy")
        _replace(repl, twin, bundle.cross_compile(source, twin, target.architecture))
    _replace(repl, LOADER, source.encode())


def _check_known_answers(repl: Repl, model: Model) -> None:
    """Quiet, typical, extreme and random frames through the whole kernel, with and without tuning."""
    program, interface, rng = model.program, model.interface, np.random.default_rng(0)
    shape = 3, program.channels
    typical, _ = interface.quantize(rng.poisson(2, shape) * (model.format.level or 0.5) / 2)
    extremes = np.repeat([[0], [program.high], [program.low]], program.channels, axis=1)
    inputs = np.vstack(
        [typical, extremes, rng.integers(program.low, program.high + 1, shape)[:1], typical[:1]]
    )
    settings = np.tile(tuning.NEUTRAL, (len(inputs), 1))
    settings[-2:] = 100, 6000, 10**5, 10**7
    outputs, saturated = program.run(inputs, settings=settings)
    for number, frame in enumerate(inputs.astype(interface.cell.value)):
        ticket = number * frames.TICKET_STEP
        sent = base64.b64encode(frames.encode(*pack_rates(frame), ticket)).decode()
        answer = bytes(repl.call("ask", sent, tuple(settings[number].tolist()))).rstrip(frames.FILLER)
        expected = outputs[number].tolist(), min(saturated[number], frames.MAX_SATURATED)
        if not frames.is_intact(answer, ticket) or packing.unpack_answer(frames.payload(answer)) != expected:
            raise BoardException("it gives a wrong answer to a test frame")
