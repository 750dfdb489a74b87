"""What a recording file holds, and the command that would train on it."""

import re
import shlex
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import numpy as np

from spikelet.errors import DataError
from spikelet.files import PathLike
from spikelet.recordings.candidates import (
    MOVEMENT_NAMES,
    behaviour_candidates,
    is_spike_list,
    leaf,
    rate_candidates,
)
from spikelet.recordings.catalog import Catalog, path_key
from spikelet.recordings.choosing import Choice, choose
from spikelet.recordings.matrices import read_matrix
from spikelet.recordings.picks import Options, Picks
from spikelet.recordings.reading import read
from spikelet.recordings.spike_tables import spike_list
from spikelet.recordings.variables import Shape, Variable, shape_text

_CLASS_NAME = re.compile(r"label|cond|class|type|dir|target|choice|stim|column$")


@dataclass(frozen=True)
class Entry:
    name: str
    shape: Shape
    type: str


@dataclass(frozen=True)
class Contents:
    variables: list[Entry]
    frames: int | None = None  # this and the next three are as the command would read them
    channels: int | None = None
    unit: str | None = None
    bin_s: float | None = None
    command: str | None = None
    notes: tuple[str, ...] = ()


def inspect(path: PathLike, **options: Unpack[Options]) -> Contents:
    """List the file's variables and suggest a `train` command, whose options have been tried on it."""
    given = Picks.parse(options)
    with ExitStack() as stack:
        catalog = Catalog.open(Path(path), stack)
        entries = [Entry(variable.name, variable.shape, _type(variable)) for variable in catalog.listed]
        try:
            options = _suggest(catalog, options)
        except DataError as error:
            return Contents(entries, notes=(str(error),))
    try:
        recording = read(path, **options)
    except DataError as error:
        return Contents(entries, notes=(str(error),))
    notes = recording.notes
    if ("bin_ms" in options and not given.bin_s) or ("window_ms" in options and not given.window):
        notes += ("The times in milliseconds below are examples: set your own.",)
    decoder = (
        "wiener" if recording.targets is not None else "lda" if recording.labels is not None else "kmeans"
    )
    if decoder == "kmeans":
        notes += (
            "No behaviour was found, so these frames can only be clustered. "
            "--targets or --labels names some, here or in another file.",
        )
    words = ["spikelet", "train", str(path)]
    for name, value in options.items():
        for each in value if name == "where" and isinstance(value, list) else [value]:
            words += ["--" + name.replace("_", "-"), f"{each:g}" if isinstance(each, float) else str(each)]
    command = shlex.join([*words, "--decoder", decoder, "-o", Path(path).stem + ".spk"])
    return Contents(
        entries, len(recording), recording.rates.shape[1], recording.unit, recording.bin_s, command, notes
    )


def _type(variable: Variable) -> str:
    if variable.pieces is not None:
        sizes = sorted(variable.pieces, key=np.prod)
        span = " to ".join(dict.fromkeys(shape_text(shape) for shape in (sizes[:1] + sizes[-1:])))
        return f"list of {variable.dtype}, each {span}"
    kind = {"numbers": variable.dtype.name, "text": "text"}.get(variable.kind, "unreadable")
    return kind + (", timed" if variable.clock else "")


def _suggest(catalog: Catalog, given: Options) -> Options:
    options = given.copy()
    needs_no_option = catalog.named(["rates"]) or catalog.inside("rates")
    if "rates" not in options and not needs_no_option and (found := rate_candidates(catalog, ())):
        options["rates"] = max(found, key=lambda candidate: candidate.width).spec
    choice = choose(catalog, Picks.parse(options), None, behaviour=True)
    spikes = spike_list(choice)
    choice.roles["rates"] = spikes or choice.rates
    if not {"targets", "labels"} & choice.roles.keys():
        options.update(_suggest_behaviour(choice))
    if spikes and "labels" in options and choice.has("start_time"):
        options.setdefault("align", "start_time")
        options.setdefault("window_ms", "0,500")
    elif spikes and "window_ms" not in options:
        options.setdefault("bin_ms", 50)
    elif len(set(choice.rates.pieces or ())) > 1 and "labels" in options and "window_ms" not in options:
        bins, grid = read_matrix(choice)  # trials of unequal length: count as far as the shortest goes
        if bins.bin_s is None:
            options["bin_ms"] = 1
        options["window_ms"] = f"0,{min(filter(None, grid.trial_rows)) * (bins.bin_s or 0.001) * 1000:g}"
    return options


def _suggest_behaviour(choice: Choice) -> Options:
    offered = behaviour_candidates(choice.catalog, choice.rates)
    numeric = [v for v in offered if v.kind != "text" and not is_spike_list(v)]
    for hint in MOVEMENT_NAMES:
        if found := [v.name for v in numeric if re.search(hint, leaf(v.name))]:
            siblings = [name for name in found if name[:-1] == found[0][:-1]]  # vel_x and vel_y
            return {"targets": ",".join(siblings)}
    classes = [v for v in offered if not v.clock and v.pieces is None and len(v.extent) == 1]
    classes = [v for v in classes if v.kind == "text" or _CLASS_NAME.search(path_key(v.name))]
    classes.sort(key=lambda v: (v.kind != "text", not _CLASS_NAME.search(path_key(v.name))))
    if classes:
        return {"labels": classes[0].name}
    return {"targets": numeric[0].name} if len(numeric) == 1 else {}
