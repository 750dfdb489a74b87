"""A recording in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from spikelet.arrays import Array, Bools, Floats, Ints
from spikelet.errors import DataError
from spikelet.input_check.channel_names import match_channels
from spikelet.input_check.frame_format import FrameFormat, Unit, unit_named
from spikelet.input_check.levels import ChannelLevels, typical_level
from spikelet.notebooks import html_table
from spikelet.recordings.formats.in_memory import described, pandas_names, unmasked
from spikelet.user_text import listing, with_unit

Label = str | int | float | bool

MAX_CHANNELS = 4096

# What a frame can have beside its rates, and the type where that is fixed.
PER_FRAME = {
    "targets": float,
    "position": float,
    "cursor": float,
    "goal": float,
    "labels": None,
    "sessions": int,
    "trial": None,
    "time_s": float,
    "restart": bool,
}
AVERAGED = "targets", "position", "cursor"  # when bins are joined; the mean of two goals is no goal
_WITH_COLUMNS = *AVERAGED, "goal"


@dataclass(frozen=True, eq=False, repr=False)
class Recording:
    """Rates as frames by channels, with whatever is known about each frame."""

    rates: Array
    targets: Floats | None = None  # frames by outputs; NaN where behaviour is missing
    labels: Array | None = None
    position: Floats | None = None
    trial: Array | None = None
    time_s: Floats | None = None
    bin_s: float | None = None
    unit: Unit | None = None
    channel_names: tuple[str, ...] | None = None
    target_names: tuple[str, ...] | None = None
    source: str = "The recording"
    selection: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()  # what the reader did that the user should hear of
    unit_inferred: bool = False  # from the values alone, so `conform` never converts by it
    windowed: bool = False  # each frame is a window of its own, which cannot be joined to the next
    restart: Bools | None = None  # set where neither timestamps nor trials show where time jumps
    unpicked: tuple[str, ...] = ()  # what could be behaviour, where none was read
    trust_input: bool = False  # the user vouches that it suits the model, whatever its names and levels
    target_units: tuple[str, ...] | None = None  # one for each target; "" where it is not known
    cursor: Floats | None = None  # in closed loop, where the cursor was
    goal: Floats | None = None  # and where it was meant to go
    sessions: Ints | None = None  # of several files, the one that each frame came from
    session_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        """Users make these from their own arrays, lists and data frames."""
        fields = vars(self)
        for name, own in described(self.rates, self.targets).items():
            fields[name] = own if fields[name] is None else fields[name]
        for name in ("channel_names", "target_names"):
            fields[name] = None if fields[name] is None else tuple(fields[name])
        fields["rates"] = rates = unmasked(self.rates)
        if rates.ndim != 2 or rates.dtype.kind not in "biuf":
            raise DataError(
                f"Rates must be numbers, as frames by channels, not {rates.dtype} of shape {rates.shape}."
            )
        fields |= {name: self._per_frame(name) for name in PER_FRAME if fields[name] is not None}
        if self.target_units is not None:
            each = 1 if self.targets is None else self.targets.shape[1]
            units = self.target_units
            fields["target_units"] = (units,) * each if isinstance(units, str) else tuple(units)
        named = (
            (self.channel_names, rates),
            (self.target_names, self.targets),
            (self.target_units, self.targets),
        )
        for names, values in named:
            if names is not None and values is not None and len(names) != values.shape[1]:
                raise DataError(f"{self.source} has {len(names)} names for {values.shape[1]} columns.")
        if self.bin_s is not None:
            if not 0 < self.bin_s < np.inf:
                raise DataError(f"A bin's width must be a positive number of seconds, not {self.bin_s}.")
            fields["bin_s"] = float(self.bin_s)
        if self.unit is not None:
            if unit_named(self.unit) is None:
                raise DataError(f"The unit is counts or hz, not {self.unit!r}. Other values need none.")
            fields["unit"] = unit_named(self.unit)

    def _per_frame(self, name: str) -> Array:
        values = np.asarray(unmasked(getattr(self, name)), PER_FRAME[name])
        if name in _WITH_COLUMNS:
            shaped, axes, each = (values[:, None] if values.ndim == 1 else values), 2, "row"
        else:
            shaped, axes, each = (values[:, 0] if values.shape[1:] == (1,) else values), 1, "value"
        if shaped.ndim != axes or len(shaped) != len(self):
            raise DataError(
                f"{self.source} has {len(self):,} frames of rates, and {name} of shape {values.shape}. "
                f"Give one {each} for each frame."
            )
        return shaped

    def __len__(self) -> int:
        return len(self.rates)

    def __getitem__(self, frames: slice | Array) -> "Recording":
        present = [name for name in ("rates", *PER_FRAME) if getattr(self, name) is not None]
        picked = {name: getattr(self, name)[frames] for name in present}
        if self.restart is not None:  # time jumps wherever frames are left out
            picked["restart"] = picked["restart"] | (np.diff(np.arange(len(self))[frames], prepend=-1) != 1)
        return replace(self, **picked)

    @property
    def restarts(self) -> Bools:
        """The frames at which time jumps, so that history and state start afresh."""
        jumps = np.zeros(len(self), dtype=bool)
        jumps[:1] = True
        if self.restart is not None:
            jumps |= self.restart
        elif self.time_s is not None and len(self) > 1:
            steps = np.diff(self.time_s)
            usual = self.bin_s or np.median(steps)
            jumps[1:] = (steps > 1.5 * usual) | (steps < 0)
        elif self.trial is not None:
            jumps[1:] = self.trial[1:] != self.trial[:-1]
        if self.sessions is not None:
            jumps[1:] |= self.sessions[1:] != self.sessions[:-1]
        return jumps

    def with_channels(self, names: tuple[str, ...]) -> "Recording":
        """Its channels in this order, matched by name. One that it lacks is silent, with a note."""
        order, notes = match_channels(self.channel_names or (), names)
        rates = self.rates[:, order]
        rates[:, order < 0] = 0
        return replace(self, rates=rates, channel_names=names, notes=self.notes + notes)

    def with_targets(self, places: list[int]) -> "Recording":
        """Only these of its targets, in this order, with their names and units."""
        assert self.targets is not None
        names = self.target_names and tuple(self.target_names[place] for place in places)
        units = self.target_units and tuple(self.target_units[place] for place in places)
        return replace(self, targets=self.targets[:, places], target_names=names, target_units=units)

    def summary(self) -> dict[str, str]:
        """What it holds, in a few words each."""
        width = f" of {self.bin_s * 1000:g} ms, {len(self) * self.bin_s:,.1f} s in all" if self.bin_s else ""
        names = f": {listing(self.channel_names, 3)}" if self.channel_names else ""
        facts = {
            "frames": f"{len(self):,}{width}",
            "channels": f"{self.rates.shape[1]:,}{f', in {self.unit}' if self.unit else ''}{names}",
        }
        if self.targets is not None:
            units = self.target_units or ("",) * self.targets.shape[1]
            headings = map(with_unit, self.target_names or (), units)
            facts["targets"] = listing(headings) or f"{self.targets.shape[1]} without names"
        if self.labels is not None:
            classes = sorted(set(self.labels.tolist()), key=str)
            facts["labels"] = f"{len(classes)} classes: {listing(classes)}"
        counted = {"trials": self.trial, "sessions": self.sessions}
        facts |= {name: f"{len(np.unique(ids)):,}" for name, ids in counted.items() if ids is not None}
        others = [name for name in ("position", "cursor", "goal") if getattr(self, name) is not None]
        return facts | ({"also": listing(others)} if others else {})

    def __repr__(self) -> str:
        return f"<Recording {self.source}. {'; '.join(f'{k}: {v}' for k, v in self.summary().items())}>"

    def _repr_html_(self) -> str:
        rows = [*self.summary().items(), *(("note", note) for note in self.notes)]
        return html_table(("Recording", self.source), rows)

    @property
    def format(self) -> FrameFormat:
        return FrameFormat(
            channels=self.rates.shape[1],
            names=self.channel_names,
            unit=self.unit,
            bin_s=self.bin_s,
            level=typical_level(self.rates),
            selection=self.selection,
            channel_levels=ChannelLevels.of(self.rates, self.bin_s),
        )


def as_frames(data: Recording | Array) -> Recording:
    """A recording, from one or from bare rates, which may be a single frame."""
    if isinstance(data, Recording):
        return data
    if np.ndim(data) == 1:
        return Recording(unmasked(data)[None], channel_names=pandas_names(data, 1))
    return Recording(data)


def known(targets: Floats) -> Bools:
    """The frames that have all their targets."""
    return np.asarray(np.isfinite(targets, order="F").all(axis=1))  # NumPy is slow along a short axis
