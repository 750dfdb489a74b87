"""Run-time settings as the integers that a kernel reads: follow, gain, dead zone and speed limit."""

FOLLOW_BITS = 8
GAIN_BITS = 12
FOLLOW_AT_ONCE = 1 << FOLLOW_BITS
UNLIMITED = (1 << 31) - 1

NEUTRAL = (FOLLOW_AT_ONCE, 1 << GAIN_BITS, 0, UNLIMITED)

# The overflow proof holds between these ends.
_RANGES = (
    (1, FOLLOW_AT_ONCE, "smoothing must be from 0 to 0.996"),
    (0, (16 << GAIN_BITS) - 1, "gain must be at least 0 and below 16"),
    (0, UNLIMITED, "dead zone must be 0 or more"),
    (0, UNLIMITED, "speed limit must be 0 or more"),
)


def check(settings: "tuple[int, ...] | list[float]") -> None:
    for index, (least, greatest, rule) in enumerate(_RANGES):
        if not least <= settings[index] <= greatest:
            raise ValueError(rule)


def change(
    settings: "tuple[int, ...]",
    speed_unit: float,
    gain: "float | None",
    smoothing: "float | None",
    dead_zone: "float | None",
    speed_limit: "float | None",
) -> "tuple[int, ...]":
    """`settings` with those changed that are given, in the user's own units."""
    per_unit = (1 << GAIN_BITS) / speed_unit
    changed: list[float] = [
        settings[0] if smoothing is None else (1 - smoothing) * FOLLOW_AT_ONCE,
        settings[1] if gain is None else gain * (1 << GAIN_BITS),
        settings[2] if dead_zone is None else min(dead_zone * per_unit, UNLIMITED),
        settings[3] if speed_limit is None else min(speed_limit * per_unit, UNLIMITED),
    ]
    check(changed)
    return tuple([min(round(value), UNLIMITED) for value in changed])
