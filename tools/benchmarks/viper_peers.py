"""The peers in MicroPython: a viper loop for each layer, timed by the emulated Pico's clock."""

import json

import numpy as np

from benchmarks.network import Dense, Network
from rigs.pico import Pico
from rigs.repl import raw_repl
from spikelet.arrays import Array

CYCLES_PER_US = 125
_FRAMES = 20

_TIMING = """
import gc, json, time
from array import array

def time_frames(width):
    data = open("frames", "rb").read()
    frames = [data[start : start + width] for start in range(0, len(data), width)]
    gc.collect()
    start = time.ticks_us()
    for frame in frames:
        decode(frame)
    elapsed = time.ticks_diff(time.ticks_us(), start)
    print(json.dumps([elapsed, [list(decode(frame)) for frame in frames]]))
"""


def loop(network: Network, unroll: int = 1) -> float:
    """Cycles a frame, with the calls and their Python glue."""
    network = network.in_8_bits()
    with Pico() as pico, raw_repl(pico.port) as repl:
        repl.write_file("frames", network.inputs[:_FRAMES].astype(np.uint8).tobytes())
        repl.run(_TIMING)
        steps, signed = [], False
        for n, dense in enumerate(network.layers):
            last = dense is network.layers[-1]
            repl.write_file(f"weights{n}", _offset_bytes(dense.weights))
            repl.run(
                f"weights{n} = open('weights{n}', 'rb').read()\n"
                f"bias{n} = array('i', {dense.bias.tolist()})\n"
                f"values{n} = array('{'i' if last else 'b'}', {[0] * len(dense.bias)})\n"
                + _layer(n, dense, unroll, signed, last)
            )
            steps.append(f"    layer{n}({f'values{n - 1}' if n else 'frame'}, weights{n})\n")
            signed = dense.low < 0
        answer = f"values{n}"
        if network.classifies:
            repl.run(_BEST.format(count=len(dense.bias)))
            answer = f"(best({answer}),)"
        repl.run(f"def decode(frame):\n{''.join(steps)}    return {answer}")
        elapsed_us, answers = json.loads(repl.run(f"time_frames({network.inputs.shape[1]})"))
    network.check("The viper loop", np.array(answers))
    return float(elapsed_us * CYCLES_PER_US / _FRAMES)


_BEST = """
@micropython.viper
def best(scores: ptr32) -> int:
    best = 0
    for k in range({count}):
        if scores[k] > scores[best]:
            best = k
    return best
"""


def _offset_bytes(weights: Array) -> bytes:
    """Viper loads bytes as unsigned, and taking 128 off is cheaper than extending a sign."""
    return (weights + 128).astype(np.uint8).tobytes()


def _layer(n: int, dense: Dense, unroll: int, signed: bool, last: bool) -> str:
    outputs, inputs = dense.weights.shape
    step = min(unroll, inputs)
    values = (f"((x[{k}] ^ 128) - 128)" if signed else f"x[{k}]" for k in range(step))
    terms = "; ".join(f"total += (w[{k}] - 128) * {value}" for k, value in enumerate(values))
    low, high = f"{dense.low:.0f}", f"{dense.high:.0f}"
    clamping = (
        f"total >>= {dense.shift}; total = {low} if total < {low} else {high} if total > {high} else total"
    )
    # Viper keeps only its first three locals in registers, so the busiest come first.
    return f"""
@micropython.viper
def layer{n}(x: ptr8, w: ptr8):
    total = 0
    bias = ptr32(bias{n})
    y = {"ptr32" if last else "ptr8"}(values{n})
    start = int(x)
    end = start + {inputs}
    for o in range({outputs}):
        total = bias[o]
        x = ptr8(start)
        while int(x) < end:
            {terms}
            x = ptr8(int(x) + {step}); w = ptr8(int(w) + {step})
        {"" if last else clamping}
        y[o] = total
"""
