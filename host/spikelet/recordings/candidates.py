"""What in a file could be the rates or the behaviour, judged by names and shapes alone."""

import math
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from spikelet.errors import DataError
from spikelet.recordings.catalog import Catalog, path_key
from spikelet.recordings.recording import Recording
from spikelet.recordings.variables import Variable, listing, squeezed

USUAL_NAMES = {
    "targets": ("targets",),
    "labels": ("labels", "label"),
    "position": ("position",),
    "trials": ("trial", "trials", "trial_id"),
    "time": (
        "time_s",
        "time",
        "timestamp",
        "timestamps",
        "t",
        "time_ms",
        "timestamp_ms",
        "time (s)",
        "time (ms)",
    ),
}
SPIKE_TIMES = ("spike_time", "spike_times", "spike_time_s", "spike_time_ms", "times", *USUAL_NAMES["time"])
SPIKE_OWNERS = tuple(
    f"{noun}{end}"
    for noun in ("unit", "neuron", "cluster", "cell", "channel", "spike_cluster")
    for end in ("", "s", "_id", "_ids")
)
MOVEMENT_NAMES = (r"vel|^v_?[xyz]$", r"pos|kin|cursor|hand|^[xyz]$")  # the likelier target first
WIDEST_BEHAVIOUR = 6  # columns: position and velocity in three dimensions

_LEAST_VALUES = 500
_BOOKKEEPING = {"frame", "bin", "index", "id", "restart", "bin_s", "bin_ms", "window_s", "unit", "column_0"}
_RESERVED = _BOOKKEEPING.union(*USUAL_NAMES.values())
_RECORDED_ANSWER = re.compile(r"decoded|saturated$|lost$")
_NEURAL = re.compile(
    r"spike|spk|rate|count|neur|unit|cell|^(times?|ts|fr)$|^(ch|chan|channel|elec|sig|n|u)[\W_]*(\[|\*)"
)


@dataclass(frozen=True)
class Candidate:
    spec: str
    parts: tuple[str, ...]
    width: int


def is_spike_list(variable: Variable) -> bool:
    return variable.pieces is not None and all(
        len(squeezed(shape)) < 2 or 0 in shape for shape in variable.pieces
    )


def rate_candidates(catalog: Catalog, taken: Collection[str], within: str = "") -> list[Candidate]:
    """The likely ones: a narrow array is no rival to one that is named like rates."""
    times, owners = catalog.named(SPIKE_TIMES, within), catalog.named(SPIKE_OWNERS, within)
    if (
        times
        and owners
        and times.extent == owners.extent
        and len(times.extent) == 1
        and not _families(catalog.listed)
    ):
        return [Candidate(f"{times.name},{owners.name}", (times.name, owners.name), 2)]
    pool = catalog.inside(within) if within else catalog.listed
    free = [v for v in pool if v.name not in taken and v.kind in ("numbers", "list")]
    if catalog.is_table:
        return _likely(_column_candidates(free, catalog))
    found = [
        Candidate(v.name, (v.name,), width)
        for v in free
        if (width := _width(v)) and leaf(v.name) not in _RESERVED - {"time"}
    ]
    found += _families([v for v in free if len(v.extent) == 1 and v.kind == "numbers"], catalog.listed)
    if len(free) > 1:  # among other variables, an array needs the name or the size of rates
        large = {v.name for v in free if sum(map(math.prod, v.pieces or [v.shape])) >= _LEAST_VALUES}
        found = [c for c in found if _is_neural(c) or (c.width > WIDEST_BEHAVIOUR and large >= set(c.parts))]
    return _likely(found)


def sole_rates(catalog: Catalog, taken: Collection[str], within: str = "") -> str:
    found = rate_candidates(catalog, taken, within)
    if len(found) == 1:
        return found[0].spec
    if found:
        raise DataError(
            f"In {catalog.path}, the rates could be {listing(c.spec for c in found)}. Choose with --rates."
        )
    if faulty := [v.fault for v in catalog.listed if v.fault and _NEURAL.search(leaf(v.name))]:
        raise DataError(f"In {catalog.path}, {faulty[0]}")
    raise DataError(
        f"{catalog.path} has no rates that can be found: no matrix of frames by channels and no spike times. "
        f"It has {listing(v.name for v in catalog.listed) or 'nothing'}. Name them with --rates if they are "
        f"there (a part of a matrix as 'NAME[:,0:96]'); `spikelet inspect {catalog.path}` lists everything."
    )


def behaviour_candidates(catalog: Catalog, rates: Variable) -> list[Variable]:
    """Variables with a value for each frame or trial of the rates, or with a clock of their own."""
    trials = catalog.named(["intervals/trials/id"])
    lengths = {*rates.extent, *(trials.shape if trials else ())}
    if is_spike_list(rates):
        time = catalog.named(USUAL_NAMES["time"])
        lengths = {*(trials.shape if trials else ()), *(time.extent if time else ())}
    return [
        v
        for v in catalog.listed
        if v.name not in rates.parts
        and v.kind != "other"
        and leaf(v.name) not in {*_BOOKKEEPING, *USUAL_NAMES["time"], *USUAL_NAMES["trials"], "channel_names"}
        and not leaf(v.name).endswith("_time")
        and not _RECORDED_ANSWER.match(v.name)
        and (v.clock or (v.extent and max(v.extent) in lengths))
    ]


def lacks_behaviour(recording: Recording) -> DataError:
    """The error for a command that needs targets or labels, with what the file offers."""
    if recording.unpicked:
        return DataError(
            f"{recording.source} has no variable named targets or labels. Pick what to decode with --targets "
            f"(continuous) or --labels (classes), from {listing(recording.unpicked)}."
        )
    return DataError(
        f"{recording.source} has rates but no behaviour to decode: no targets and no labels. "
        "Give them from another file, as in --targets other.csv:vx,vy."
    )


def leaf(name: str) -> str:
    return path_key(name).rpartition("/")[2]


def _width(variable: Variable) -> int:
    """How many channels it would have, or 0 if it cannot be rates."""
    if variable.pieces is None:
        return min(variable.extent) if len(variable.extent) == 2 else 0
    shapes = {squeezed(shape) for shape in variable.pieces if 0 not in shape}
    if is_spike_list(variable):  # no two units fire equally often
        return len(variable.pieces) if len(shapes) > 1 or variable.columns else 0
    return max(min(shape, default=0) for shape in shapes)


def _is_neural(candidate: Candidate) -> bool:
    return bool(_NEURAL.search(leaf(candidate.spec)))


def _likely(found: list[Candidate]) -> list[Candidate]:
    if any(_is_neural(c) or c.width > 2 * WIDEST_BEHAVIOUR for c in found):
        return [c for c in found if _is_neural(c) or c.width > WIDEST_BEHAVIOUR]
    return found


def _column_candidates(free: list[Variable], catalog: Catalog) -> list[Candidate]:
    numbered = all(re.fullmatch(r"column_\d+", variable.name) for variable in catalog.listed)
    free = [
        v for v in free if numbered or not (path_key(v.name) in _RESERVED or v.name.startswith("column_"))
    ]
    families = [] if numbered else _families(free, catalog.listed)
    if families and 2 * sum(family.width for family in families) >= len(free):
        return families
    names = tuple(v.name for v in free if not re.search("|".join(MOVEMENT_NAMES), leaf(v.name)))
    return [Candidate(",".join(names), names, len(names))] if names else []


def _families(free: list[Variable], everything: Collection[Variable] = ()) -> list[Candidate]:
    """Variables that differ only from a number on, such as unit_1, unit_2 and so on."""
    groups = defaultdict(list)
    for variable in free:
        if match := re.match(r"((?:.*/)?[^\d\[\]*?,/]*)\d[^/]*$", variable.name):
            groups[match[1].casefold()].append(variable.name)
    found = []
    for prefix, names in groups.items():
        if len(names) > 1:
            alone = sum(variable.name.casefold().startswith(prefix) for variable in everything) == len(names)
            found.append(
                Candidate(names[0][: len(prefix)] + ("*" if alone else "[0-9]*"), tuple(names), len(names))
            )
    return found
