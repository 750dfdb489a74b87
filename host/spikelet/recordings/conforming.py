"""Making a recording into the frames that a model takes, or saying why it cannot be."""

from dataclasses import replace

import numpy as np

from spikelet.arrays import Array
from spikelet.errors import DataError
from spikelet.recordings.binning import bins_per_frame, coarsen
from spikelet.recordings.recording import FrameFormat, Recording, typical_level
from spikelet.recordings.units import seem_in_other_unit
from spikelet.recordings.values import ROUNDING, are_counts, common_factor, refuse_missing
from spikelet.recordings.variables import listing, name_key

UNIT_WORDS = {"counts": "spike counts", "hz": "Hz", None: "values"}
GROSS = 4.0  # drift moves the level by less; Hz for counts, at up to 200 ms, by more
FRAMES_TO_JUDGE = 10  # fewer could all be one artefact
BURST_SPIKES = 100  # where about this few are expected, one burst moves the level as far
LULL_SPIKES = 500  # and where fewer than this are, all could fall in a lull


def conform(recording: Recording, format: FrameFormat, *, keep_finer: bool = False) -> Recording:
    """The recording in `format`'s channel order, unit and bin width. Doing it twice changes nothing.

    `keep_finer` leaves bins that divide the format's as they are, for a sliding window. The result's
    `bin_s` then differs from the format's.
    """
    recording = _order_channels(recording, format)
    refuse_missing(recording.rates, recording.source, recording.channel_names)
    unit_known = recording.unit is not None and format.unit is not None and not recording.unit_inferred
    width_known = recording.bin_s is not None or format.bin_s is None or format.unit == "hz"
    bin_s = recording.bin_s or format.bin_s
    rates = _converted(recording, bin_s, format) if unit_known else recording.rates
    recording = replace(recording, rates=rates, bin_s=bin_s, unit=format.unit, unit_inferred=False)
    if format.unit == "counts":
        recording = _as_counts(recording, unit_known)
    if not unit_known and seem_in_other_unit(recording.rates, recording.bin_s, format):
        other = "hz" if format.unit == "counts" else "counts"
        raise DataError(
            f"{recording.source} looks like {UNIT_WORDS[other]}, but the decoder takes "
            f"{UNIT_WORDS[format.unit]}. Add --unit {other} to have it converted, or --unit {format.unit} "
            "if it is right as it is."
        )
    level = format.level
    if recording.bin_s is not None and format.bin_s is not None:
        factor = bins_per_frame(recording.bin_s, format.bin_s)
        if not keep_finer or factor is None or factor == 1 or recording.windowed:
            recording = coarsen(recording, format.bin_s)
        elif format.unit == "counts":
            level /= factor
    if not (unit_known and width_known):
        _refuse_other_level(recording, format, level)
    return recording


def channel_order(names: tuple[str, ...] | None, count: int, format: FrameFormat, source: str) -> list[int]:
    """Where each of the format's channels is, among `count` with these names."""
    if names is not None and format.names is not None and names != format.names:
        places = {name_key(name): place for place, name in enumerate(names)}
        lacking = [name for name in format.names if name_key(name) not in places]
        if not lacking and len(places) == count:
            return [places[name_key(name)] for name in format.names]
        if count == format.channels and len(lacking) < count:  # with no name in common, go by position
            raise DataError(
                f"{source} has other channels than the decoder: it lacks {listing(lacking or format.names)} "
                f"and has {listing(names)}. Name them as in training, or train on these."
            )
    if count != format.channels:
        raise DataError(
            f"{source} has {count} channels, but the decoder takes {format.channels}. "
            "Pick its channels with --rates, or train a model on this array."
        )
    return list(range(count))


def _order_channels(recording: Recording, format: FrameFormat) -> Recording:
    count = recording.rates.shape[1]
    order = channel_order(recording.channel_names, count, format, recording.source)
    if order == list(range(count)):
        return recording
    return replace(recording, rates=recording.rates[:, order], channel_names=format.names)


def _converted(recording: Recording, bin_s: float | None, format: FrameFormat) -> Array:
    if recording.unit == format.unit:
        return recording.rates
    if bin_s is None:
        raise DataError(
            f"{recording.source} is in {recording.unit}, but the decoder takes {format.unit}, and neither "
            "has a bin width to convert by. Give it with --bin-ms."
        )
    converted: Array = recording.rates.astype(float) * (bin_s if format.unit == "counts" else 1 / bin_s)
    return converted


def _as_counts(recording: Recording, unit_known: bool) -> Recording:
    rates, takes = recording.rates, "but the decoder takes spike counts"
    if not are_counts(rates):
        if not (unit_known and are_counts(rates, ROUNDING)):
            way_out = "Check --unit and --bin-ms" if unit_known else "If they are in Hz, add --unit hz"
            raise DataError(
                f"{recording.source} has fractional or negative values, {takes}. {way_out}; "
                "smoothed or scaled rates need a model trained on such rates."
            )
        return replace(recording, rates=np.abs(np.rint(rates)))
    if not unit_known and (factor := common_factor(rates)) > 1:
        raise DataError(
            f"{recording.source} has only multiples of {factor}, as rates in Hz do, {takes}. "
            "Add --unit hz to have them converted, or --unit counts if they are counts."
        )
    return recording


def _refuse_other_level(recording: Recording, format: FrameFormat, expected: float) -> None:
    if len(recording) < FRAMES_TO_JUDGE or not expected:
        return
    ratio = typical_level(recording.rates) / expected
    per_value = {"counts": 1.0, "hz": recording.bin_s, None: None}[format.unit]
    spikes = expected * per_value * recording.rates.size if per_value else 10 * len(recording)
    gross = GROSS * (1 + BURST_SPIKES / spikes)
    if ratio > gross or (0 < ratio < 1 / gross and spikes > LULL_SPIKES):
        unit = UNIT_WORDS[format.unit]
        bins = f" in {format.bin_s * 1000:g} ms bins" if format.bin_s else ""
        way_out = (
            "Say what it holds with --unit counts or --unit hz, and --bin-ms."
            if format.unit
            else "Scale it as in training, or train again with --unit so that it can be converted."
        )
        raise DataError(
            f"{recording.source} is typically {ratio:.2g} times the level of the {unit}{bins} that the "
            f"decoder was trained on, so its unit or bin width must differ. {way_out}"
        )
