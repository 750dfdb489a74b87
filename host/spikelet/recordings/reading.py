"""From a file to a Recording."""

from typing import Any

import numpy as np

from spikelet.files import PathLike
from spikelet.recordings.conforming import conform
from spikelet.recordings.recording import FrameFormat, Recording
from spikelet.recordings.values import infer_unit


def read(
    path: PathLike,
    *,
    like: FrameFormat | None = None,
    keep_finer: bool = False,
    behaviour: bool = True,
    **picks: Any,
) -> Recording:
    with np.load(path) as file:
        names = {"rates": "rates", "trial": picks.get("trials") or "trial"}
        if behaviour:
            names |= {name: name for name in ("targets", "labels", "position")}
        wanted = {role: picks.get(role) or name for role, name in names.items()}
        arrays = {role: file[name] for role, name in wanted.items() if name in file}
        declared = picks["bin_ms"] / 1000 if picks.get("bin_ms") else None
        bin_s = next(
            (round(float(file[name]), 9) for name in ("bin_s", "window_s") if name in file), declared
        )
        windowed = "window_s" in file
    unit = picks.get("unit") or infer_unit(arrays["rates"], bin_s)
    recording = Recording(
        **arrays,
        bin_s=bin_s,
        unit=unit,
        unit_inferred=not picks.get("unit"),
        windowed=windowed,
        source=str(path),
    )
    if picks.get("frames"):
        recording = recording[slice(*(int(end) if end else None for end in picks["frames"].split(":")))]
    return recording if like is None else conform(recording, like, keep_finer=keep_finer)
