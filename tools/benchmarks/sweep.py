"""Every decoder at every size, width and kind of input, against plain C for the same program."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import Memory, Parallel, delayed

from benchmarks import generated, page, plain_c, population
from benchmarks.generated import CPU_NAMES
from rigs import cache
from spikelet import decoders
from spikelet.arrays import Array
from spikelet.compiler.compiling import Bits
from spikelet.decoders import CLASSIFIERS, REGRESSORS
from spikelet.recordings import Recording, read
from spikelet.training import compile
from spikelet.training.recipes import build, task_of

CHANNELS = (16, 96, 256, 1024)
BITS: tuple[Bits, ...] = (8, 16)
RECORDINGS = (
    "s1_reaching",
    "m1_centerout",
    "m1_centerout_targets",
    "alm_licking",
    "hippocampus_track",
    "locust_waveforms",
)
DETAILS = page.ROOT / "build/sweep.csv"
_REAL = "Real"
_FITTED_FRAMES = 1200
_REAL_FRAMES = 4000
_TIMED_FRAMES = 40
_C_FRAMES = 3  # its time hardly depends on the input
_SHOWN_LOSSES = 10


@dataclass(frozen=True)
class Case:
    decoder: str
    column: str
    input: str
    recording: Recording


def section(only: Sequence[str] = ()) -> str:
    cases = (case for case in _cases() if not only or case.decoder in only)
    measured = Parallel(n_jobs=-1)(delayed(measure)(case) for case in cases)
    results = pd.DataFrame([row for rows in measured for row in rows])
    results["speed-up"] = results["C"] / results["mean"]
    results["worst speed-up"] = results["C"] / results["worst"]
    DETAILS.parent.mkdir(exist_ok=True)
    results.round(2).to_csv(DETAILS, index=False)
    return "\n\n".join([*(_table(results, cpu) for cpu in CPU_NAMES.values()), _verdict(results)])


def measure(case: Case) -> list[dict[str, object]]:
    recording = case.recording
    task = task_of(recording, case.decoder)
    wanted = recording.targets if task == "targets" else recording.labels
    # Fitting takes most of the time, so it is remembered until the decoders' source changes.
    source = b"".join(path.read_bytes() for path in sorted(Path(decoders.__file__).parent.glob("*.py")))
    fit = Memory(cache.ROOT / "fits", verbose=0).cache(_fit)
    fitted = fit(build(case.decoder, task), recording.rates, wanted, source)
    name = f"{case.decoder}, classes" if task == "labels" and case.decoder in REGRESSORS else case.decoder
    rows: list[dict[str, object]] = []
    for bits in BITS:
        model = compile(fitted, recording, bits=bits)
        integers, _ = model.interface.quantize(recording.rates[:: len(recording) // _TIMED_FRAMES])
        for cpu, label in CPU_NAMES.items():
            cost = generated.count(cpu, model.program, integers)
            where = {"decoder": name, "column": case.column, "input": case.input, "bits": bits, "cpu": label}
            cycles = {"mean": round(cost.mean), "worst": cost.worst}
            rows.append(
                where | cycles | {"C": round(plain_c.cycles(cpu, model.program, integers[:_C_FRAMES]))}
            )
    return rows


def _fit(estimator: Any, rates: Array, wanted: Array | None, source: bytes) -> Any:
    return estimator.fit(rates, wanted)


def _cases() -> Iterator[Case]:
    for channels in CHANNELS:
        for make in (population.reaching, population.choosing):
            counts = make(_FITTED_FRAMES, channels)
            yield from _each_decoder(f"{channels:,}", f"{channels:,} counts", counts)
            yield from _each_decoder(f"{channels:,}", f"{channels:,} signed", population.dense_signed(counts))
    if folder := os.environ.get("SPIKELET_DATA"):
        for name in RECORDINGS:
            yield from _each_decoder(_REAL, name, read(Path(folder, f"{name}.npz"))[:_REAL_FRAMES])


def _each_decoder(column: str, name: str, recording: Recording) -> Iterator[Case]:
    task = task_of(recording)
    for decoder in {"targets": list(REGRESSORS), "labels": list(CLASSIFIERS), "clusters": ["kmeans"]}[task]:
        if decoder != "poisson" or recording.unit == "counts":
            yield Case(decoder, column, name, recording)


def _table(results: pd.DataFrame, cpu: str) -> str:
    """Each cell has the least speed-up among its widths and inputs: on average, and in the worst case."""
    cells = results[results["cpu"] == cpu].groupby(["decoder", "column"], sort=False)
    least = cells[["speed-up", "worst speed-up"]].min().map(page.times)
    grid = (least["speed-up"] + " (" + least["worst speed-up"] + ")").unstack(fill_value="")
    grid = grid.loc[list(results["decoder"].unique()), list(results["column"].unique())]
    return page.table([cpu, *grid.columns], grid.itertuples())


def _verdict(results: pd.DataFrame) -> str:
    slower = results[results["speed-up"] < 1].sort_values("speed-up")
    text = (
        f"Of {len(results)} cases, {len(slower)} are slower than C on average, and "
        f"{(results['worst speed-up'] < 1).sum()} in their worst case. "
        f"The median speed-up is {page.times(results['speed-up'].median())}."
    )
    if slower.empty:
        return text
    rows = (
        slower[["decoder", "input", "bits", "cpu", "mean", "C"]].head(_SHOWN_LOSSES).itertuples(index=False)
    )
    return f"{text}\n\n" + page.table(["Furthest behind", "Input", "Bits", "CPU", "Spikelet", "C"], rows)
