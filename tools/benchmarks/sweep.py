"""Every decoder at every size, width and kind of input, against plain C for the same program."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed

from benchmarks import fits, generated, page, plain_c, population, xtensa_process
from benchmarks.generated import CPU_NAMES
from spikelet.compiler.compiling import Bits
from spikelet.decoders import CLASSIFIERS, REGRESSORS
from spikelet.recordings import Recording, read
from spikelet.training import compile
from spikelet.training.recipes import build, task_of

CHANNELS = (16, 96, 1024)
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
_FITTED_FRAMES = 1200
_REAL_FRAMES = 4000
_TIMED_FRAMES = 20
_ELSEWHERE = ("gru",)  # it has a workload of its own, and takes long to fit


@dataclass(frozen=True)
class Case:
    decoder: str
    input: str
    recording: Recording


def section(only: Sequence[str] = (), channels: Sequence[int] = ()) -> str:
    """Of `only` those decoders, and only synthetic input with those `channels`, if any are given."""
    cases = (case for case in _cases(channels) if not only or case.decoder in only)
    xtensa_process.uncounted_objects()  # built once, before the work is shared out
    measured = Parallel(n_jobs=-1)(delayed(measure)(case) for case in cases)
    return tables(pd.DataFrame([row for rows in measured for row in rows]))


def tables(results: pd.DataFrame) -> str:
    results["speed-up"] = results["C"] / results["mean"]
    results["checked speed-up"] = results["checked C"] / results["mean"]
    results["worst speed-up"] = results["checked C"] / results["worst"]
    DETAILS.parent.mkdir(exist_ok=True)
    results.round(2).to_csv(DETAILS, index=False)
    inputs = ", ".join(results["input"].unique())
    return f"The inputs in this run: {inputs}.\n\n{_least_by_decoder(results)}\n\n{_summary(results)}"


def measure(case: Case) -> list[dict[str, object]]:
    recording = case.recording
    task = task_of(recording, case.decoder)
    wanted = recording.targets if task == "targets" else recording.labels
    fitted = fits.fitted(build(case.decoder, task), recording.rates, wanted)
    name = f"{case.decoder}, classes" if task == "labels" and case.decoder in REGRESSORS else case.decoder
    rows: list[dict[str, object]] = []
    for bits in BITS:
        model = compile(fitted, recording, bits=bits)
        integers, _ = model.interface.quantize(recording.rates[:: len(recording) // _TIMED_FRAMES])
        for cpu, label in CPU_NAMES.items():
            cost = generated.count(cpu, model.program, integers)
            where = {"decoder": name, "input": case.input, "bits": bits, "cpu": label}
            plain, checked = plain_c.cycles(cpu, model.program, integers)
            rows.append(
                where | {"mean": round(cost.mean), "worst": cost.worst, "C": plain, "checked C": checked}
            )
    return rows


def _cases(sizes: Sequence[int]) -> Iterator[Case]:
    for channels in sizes or CHANNELS:
        for make in (population.reaching, population.choosing):
            counts = make(_FITTED_FRAMES, channels)
            yield from _each_decoder(f"{channels:,} counts", counts)
            yield from _each_decoder(f"{channels:,} signed", population.dense_signed(counts))
    if not sizes and (folder := os.environ.get("SPIKELET_DATA")):
        for name in RECORDINGS:
            yield from _each_decoder(name, read(Path(folder, f"{name}.npz"))[:_REAL_FRAMES])


def _each_decoder(name: str, recording: Recording) -> Iterator[Case]:
    task = task_of(recording)
    for decoder in {"targets": list(REGRESSORS), "labels": list(CLASSIFIERS), "clusters": ["kmeans"]}[task]:
        if decoder not in _ELSEWHERE and (decoder != "poisson" or recording.unit == "counts"):
            yield Case(decoder, name, recording)


def _least_by_decoder(results: pd.DataFrame) -> str:
    """Each cell has the least speed-up among its sizes, widths and inputs: without and with C's checks."""
    cells = results.groupby(["decoder", "cpu"], sort=False)
    least = cells[["speed-up", "checked speed-up"]].min().map(page.times)
    grid = (least["speed-up"] + " (" + least["checked speed-up"] + ")").unstack()
    grid = grid.loc[list(results["decoder"].unique()), list(CPU_NAMES.values())]
    return page.table(["Least speed-up", *grid.columns], grid.itertuples())


def _summary(results: pd.DataFrame) -> str:
    by_cpu = [results[results["cpu"] == cpu] for cpu in CPU_NAMES.values()]
    measures: dict[str, Callable[[pd.DataFrame], str | float]] = {
        "Cases": len,
        "Median speed-up over plain C": lambda cases: page.times(cases["speed-up"].median()),
        "Cases under 2x plain C": lambda cases: (cases["speed-up"] < 2).sum(),
        "Cases under 1x plain C": lambda cases: (cases["speed-up"] < 1).sum(),
        "Cases under 2x C that checks": lambda cases: (cases["checked speed-up"] < 2).sum(),
        "Cases whose worst case is over C that checks": lambda cases: (cases["worst speed-up"] < 1).sum(),
        "The longest of those worst cases": lambda cases: cases["worst"][cases["worst speed-up"] < 1].max(),
    }
    rows = ([name, *map(count, by_cpu)] for name, count in measures.items())
    return page.table(["Over the whole sweep", *CPU_NAMES.values()], rows)
