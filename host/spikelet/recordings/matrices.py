"""Rates that a file holds already binned: one matrix, or one for each trial."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spikelet.arrays import Array, Floats
from spikelet.errors import DataError
from spikelet.recordings.binning import bins_per_frame
from spikelet.recordings.choosing import Choice
from spikelet.recordings.clocks import regular_step, seconds, tick_s
from spikelet.recordings.grid import Grid
from spikelet.recordings.recording import MAX_CHANNELS, Recording, Unit, unit_named
from spikelet.recordings.values import as_text, infer_unit, narrowed
from spikelet.recordings.variables import Shape, Variable, shape_text, squeezed


def read_matrix(choice: Choice) -> tuple[Recording, Grid]:
    variable = choice.rates
    shapes = [_as_matrix(shape, choice) for shape in variable.pieces or [variable.shape]]
    filled = [shape for shape in shapes if 0 not in shape]
    if not filled:
        raise DataError(f"In {choice.catalog.path}, {variable.name} is empty.")
    axis = _time_axis(choice, filled)
    if filled[0][1 - axis] > MAX_CHANNELS:
        raise DataError(
            f"In {choice.catalog.path}, {variable.name} has {filled[0][1 - axis]:,} channels, over the limit "
            f"of {MAX_CHANNELS:,}. Check --time-axis, or pick fewer with --rates."
        )
    values = variable.numbers()
    pieces = zip(values if variable.pieces else [values], shapes, strict=True)
    matrices = [narrowed(np.moveaxis(piece.reshape(shape), axis, 0)) for piece, shape in pieces if piece.size]
    rates = np.concatenate(matrices) if variable.pieces else matrices[0]
    grid = Grid(rows=len(rates))
    if variable.pieces:
        lengths = tuple(0 if 0 in shape else shape[axis] for shape in shapes)
        grid = Grid(len(rates), lengths, trials=len(lengths), trial=np.arange(len(lengths)).repeat(lengths))
    time_s, bin_s = _timing(choice, len(rates))
    restart = choice.named("restart")
    recording = Recording(
        rates,
        trial=grid.trial,
        time_s=time_s,
        bin_s=bin_s,
        channel_names=_channel_names(choice, rates.shape[1]),
        restart=restart.numbers().ravel() > 0 if restart and len(rates) in restart.shape else None,
        windowed=choice.named("window_s") is not None,
    )
    return _with_unit(choice, recording), replace(grid, start_s=time_s, width_s=bin_s)


def _as_matrix(shape: Shape, choice: Choice) -> Shape:
    shape = shape if len(shape) == 2 else (*squeezed(shape), 1, 1)[: max(2, len(squeezed(shape)))]
    if len(shape) > 2:
        raise DataError(
            f"In {choice.catalog.path}, {choice.rates.name} is {shape_text(shape)}. Reshape it to frames by "
            "channels, with the trial of each frame in a variable named trial."
        )
    return shape


def _time_axis(choice: Choice, shapes: list[Shape]) -> int:
    """Each kind of evidence in turn, until only one axis can be time."""
    rates, like, path = choice.rates, choice.like, choice.catalog.path
    axes = [axis for axis in (0, 1) if len({shape[1 - axis] for shape in shapes}) == 1]
    if not axes:
        raise DataError(f"In {path}, the trials of {rates.name} differ in their number of channels.")
    shape = shapes[0]
    stated = (
        rates.time_axis
        if rates.time_axis is not None and rates.parts != (rates.name,)
        else choice.picks.time_axis
    )
    others = [
        v for role, v in choice.roles.items() if role != "rates" and bool(v.pieces) == bool(rates.pieces)
    ]
    lengths = [v.pieces[0] if v.pieces else v.shape for v in others]
    remembered = like.selection.get("time_axis") if like else None
    is_matlab = path.suffix.lower() == ".mat"
    evidence: list[Sequence[int | None]] = [
        [rates.time_axis if stated is None else stated],
        [axis for axis in axes if lengths and all(shape[axis] in other for other in lengths)],
        [axis for axis in axes if like and shape[1 - axis] == like.channels],
        [axis for axis in axes if shape[1 - axis] <= MAX_CHANNELS],
        [axis for axis in axes if remembered == ("rows", "columns")[axis]],
        [1]
        if rates.pieces and is_matlab and shape[0] != shape[1]
        else [],  # channels by time, for each trial
        [0] if not is_matlab and shape[0] != shape[1] and (like or shape[0] > shape[1]) else [],
        [0] if shape[1] == 1 or min(shape) > MAX_CHANNELS else [],
    ]
    for allowed in evidence:
        axes = [axis for axis in axes if axis in allowed] or axes
    if len(axes) > 1:
        raise DataError(
            f"In {path}, {rates.name} is {shape_text(shape)}, and nothing shows which way time runs. Add "
            "--time-axis rows if each row is a frame, or --time-axis columns if each row is a channel."
        )
    if choice.picks.time_axis is not None:
        choice.selection["time_axis"] = ("rows", "columns")[choice.picks.time_axis]
    elif axes == [1]:
        choice.notes.append(
            f"Read {rates.name} as {shape[0]} channels by time; --time-axis rows would turn it."
        )
    return axes[0]


def _setting(variable: Variable | None) -> Array | None:
    """The one value of a scalar, or of a column that repeats it."""
    if variable is None or variable.kind not in ("numbers", "text") or len(variable.extent) > 1:
        return None
    values = variable.load().ravel()
    return values[:1] if len(values) and (values == values[0]).all() else None


def stated_width(choice: Choice) -> float | None:
    variable = choice.named("bin_s", "window_s", "bin_ms")
    if variable is None:
        return None
    value = _setting(variable) if variable.kind == "numbers" and not variable.fault else None
    if value is None or not 0 < value[0] < np.inf:
        raise DataError(f"In {choice.catalog.path}, {variable.name} must be one positive number.")
    return float(f"{float(value[0]) * (tick_s(variable.name) or 1):.7g}")


def _timing(choice: Choice, rows: int) -> tuple[Floats | None, float | None]:
    picks, path, time = choice.picks, choice.catalog.path, choice.roles.get("time")
    time_s = seconds(time) if time else choice.rates.clock() if choice.rates.clock else None
    if time_s is not None and len(time_s) != rows:
        if "time" in picks.specs or time is None:
            raise DataError(f"{path} has {rows:,} frames but {len(time_s):,} timestamps. Check --time.")
        time_s = None
    if time_s is not None and not np.isfinite(time_s).all():
        raise DataError(
            f"{path} lacks the timestamp of frame {np.isfinite(time_s).argmin()}. Fill it in, or ignore the "
            "timestamps with --time ''."
        )
    width = stated_width(choice)
    # A recorded stream marks its own restarts, and its timestamps show only when the frames arrived.
    step = None if time_s is None or choice.named("restart", "window_s") else regular_step(time_s)
    if time_s is not None and step and step >= 1 and time and time.kind != "text" and not tick_s(time.name):
        meant = picks.bin_s or (choice.like.bin_s if choice.like else None) or 0
        agrees = (
            bins_per_frame(step, meant) == 1 or bins_per_frame(step / 1000, meant) == 1 if meant else False
        )
        width = width or picks.file_bin_s or (meant if agrees else None)
        if width is None:
            raise DataError(
                f"In {path}, {time.name} steps by {step:g}, which is too long for seconds. "
                "Give the file's bin "
                f"width with --file-bin-ms, or rename it {time.name}_ms."
            )
        time_s = time_s * (width / step)
    width = width or step
    if width and picks.file_bin_s and bins_per_frame(width, picks.file_bin_s) != 1:
        raise DataError(f"{path} has {width * 1000:g} ms bins, unlike --file-bin-ms. Leave that option out.")
    declared = picks.file_bin_s or (None if width else picks.bin_s)
    if declared and (picks.file_bin_s or picks.window):
        choice.selection["file_bin_ms"] = declared * 1000
    return time_s, width or declared


def column_names(columns: tuple[str, ...]) -> tuple[str, ...] | None:
    """Channels' names from their columns', which in a recorded stream are rates/NAME or rates/PLACE."""
    if all(name in (f"rates/{place}", f"column_{place}") for place, name in enumerate(columns)):
        return None
    return tuple(name.removeprefix("rates/") for name in columns)


def _channel_names(choice: Choice, count: int) -> tuple[str, ...] | None:
    if choice.rates.columns:
        return column_names(choice.rates.columns)
    names = choice.named("channel_names")
    return tuple(as_text(names.load().ravel()).tolist()) if names and names.extent == (count,) else None


def stated_unit(choice: Choice) -> Unit | None:
    stated = _setting(choice.named("unit", "units"))
    return choice.rates.unit or (None if stated is None else unit_named(as_text(stated)[0]))


def _with_unit(choice: Choice, recording: Recording) -> Recording:
    unit = choice.picks.unit or stated_unit(choice)
    if unit:
        return replace(recording, unit=unit)
    unit = choice.like.unit if choice.like else infer_unit(recording.rates, recording.bin_s)
    if unit == "hz" and not choice.like:
        choice.notes.append(
            "Took the rates to be in Hz, since they are whole spikes per bin; --unit says otherwise."
        )
    return replace(recording, unit=unit, unit_inferred=True)
