"""Train neural decoders on a desktop, and run them in fixed point on a MicroPython board.

Names load on first use, so that a command that only streams never waits for scikit-learn.
"""

import importlib
from typing import TYPE_CHECKING, Any

from spikelet.lazy import lazy_names

if TYPE_CHECKING:
    from spikelet import closed_loop as closed_loop
    from spikelet import decoders as decoders
    from spikelet import plot as plot
    from spikelet.board import Board as Board
    from spikelet.board import Mouse as Mouse
    from spikelet.board import boards as boards
    from spikelet.board import connect as connect
    from spikelet.board import stream as stream
    from spikelet.board.bundle import export as export
    from spikelet.compiler import Model as Model
    from spikelet.compiler import Tuning as Tuning
    from spikelet.compiler import combine as combine
    from spikelet.errors import SpikeletError as SpikeletError
    from spikelet.evaluation.profile import profile as profile
    from spikelet.evaluation.verification import verify as verify
    from spikelet.inspection import inspect as inspect
    from spikelet.live import open_sink as open_sink
    from spikelet.live import open_source as open_source
    from spikelet.recordings import Recording as Recording
    from spikelet.recordings import read as read
    from spikelet.reporting import report as report
    from spikelet.training import compare as compare
    from spikelet.training import compile as compile
    from spikelet.training import recalibrate as recalibrate
    from spikelet.training import train as train

_MODULES = "closed_loop", "decoders", "plot"
_HOMES = {
    "board": ("Board", "Mouse", "boards", "connect", "stream"),
    "board.bundle": ("export",),
    "compiler": ("Model", "Tuning", "combine"),
    "errors": ("SpikeletError",),
    "evaluation.profile": ("profile",),
    "evaluation.verification": ("verify",),
    "inspection": ("inspect",),
    "live": ("open_sink", "open_source"),
    "recordings": ("Recording", "read"),
    "reporting": ("report",),
    "training": ("compare", "compile", "recalibrate", "train"),
}
_load = lazy_names(__name__, _HOMES)


def __getattr__(name: str) -> Any:
    return importlib.import_module(f"spikelet.{name}") if name in _MODULES else _load(name)


def __dir__() -> list[str]:
    return [*_MODULES, *(name for names in _HOMES.values() for name in names)]
