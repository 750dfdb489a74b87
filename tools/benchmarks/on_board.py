"""Calls from MicroPython, timed by the emulated Pico's clock: the kernel, and feeding it without a host."""

from benchmarks import generated, page, viper_peers, workloads
from benchmarks.network import Network
from benchmarks.page import Row
from benchmarks.viper_peers import CYCLES_PER_US
from spikelet.evaluation.profile import profile


def section() -> str:
    loads = workloads.feed_forward()
    names, networks = [load.name for load in loads], [Network.of(load) for load in loads]
    peers: dict[str, Row] = {
        "Viper loop": [viper_peers.loop(network) for network in networks],
        "Viper loop, unrolled 16 times": [viper_peers.loop(network, unroll=16) for network in networks],
    }
    timings = [generated.time_on_pico(load) for load in loads]
    profiled = [profile(load.model, load.recording[: generated.PICO_FRAMES]).cycles_mean for load in loads]
    pairs = zip(profiled, timings, strict=True)
    clocks: list[page.Cells] = [
        ["`spikelet profile`", *profiled],
        ["The Pico's clock, less an empty call", *(timing.alone for timing in timings)],
        ["Difference", *(f"{counted / timing.alone - 1:+.1%}" for counted, timing in pairs)],
    ]
    wiener = timings[0]
    feeding: list[page.Cells] = [
        [f"`decoder.count(events)`, for {generated.EVENTS} spikes", _microseconds(wiener.counting)],
        ["`decoder.step(buffer)`, beyond the kernel", _microseconds(wiener.stepping - wiener.alone)],
    ]
    with_call = page.comparison(peers, [timing.with_call for timing in timings])
    return "\n\n".join(
        [
            page.table(["Cycles a frame, with the call", *names], with_call),
            page.table(["The kernel alone, by", *names], clocks),
            page.table(["Without a host, on the Wiener workload", "µs"], feeding),
        ]
    )


def _microseconds(cycles: float) -> str:
    return f"{cycles / CYCLES_PER_US:.1f}"
