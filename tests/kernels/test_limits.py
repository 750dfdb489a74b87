"""Programs at the stated limits, where offsets and branches outgrow their short forms."""

from itertools import pairwise

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

from benchmarks import population
from kernel_checks import Trial, run_fenced
from spikelet.compiler.operations import Delay, FixedChoose, FixedProduct, FixedWindow, Matrix, Rescale, Taps
from spikelet.compiler.program import Program
from spikelet.compiler.shaping import speed_weights
from spikelet.decoders import Wiener
from spikelet.kernels import generate
from spikelet.kernels.targets import CPUS
from spikelet.training import compile


def zeros(*shape):
    return np.zeros(shape, np.int64)


def matrix(outputs, inputs, largest=127):
    weights = np.random.default_rng(0).integers(-largest, largest + 1, (outputs, inputs))
    return Matrix(weights, zeros(outputs), zeros=0.5, mean=0.7)


def narrow(width, shift=8):
    return Rescale(zeros(width), zeros(width) + shift, -2047, 2047)


def on_counts(channels, *layers):
    last = layers[-1]
    weights = zeros(0) if isinstance(last, FixedChoose) else speed_weights(np.ones(len(last.bias)))[0]
    return Program.chain(channels, 0, 255, layers, weights)


PROGRAMS = {
    "4,096 channels": on_counts(4096, matrix(10, 4096), narrow(10)),
    "256 outputs": on_counts(40, matrix(256, 40), narrow(256)),
    "1,024 scores": on_counts(20, matrix(1024, 20), FixedChoose(np.arange(1024), zeros(200) + 4096, 8)),
    "1,000 lags of sums": on_counts(16, matrix(2000, 16), Taps(zeros(1000, 2)), narrow(2)),
    "1,000 lags of inputs": on_counts(3, narrow(3, 0), Delay(1000, zeros(3)), matrix(2, 3000), narrow(2)),
    "a window of 1,000": on_counts(96, FixedWindow(1000, 0, 255), matrix(8, 96), narrow(8)),
    "a wide layer": on_counts(2, matrix(5000, 2), narrow(5000, 4), matrix(2, 5000, 7), narrow(2)),
    "a product first": on_counts(4096, FixedProduct(np.arange(0, 4096, 16), np.arange(-1, 255)), narrow(256)),
    "five layers": on_counts(
        96, *(layer for size in range(96, 61, -7) for layer in (matrix(size - 7, size), narrow(size - 7)))
    ),
    "no weights": on_counts(96, matrix(8, 96, largest=0), narrow(8)),
}


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("name", PROGRAMS)
def test_the_kernel_equals_the_interpreter(cpu, name):
    trial = Trial(0, CPUS[cpu].backend, PROGRAMS[name])
    assert run_fenced(trial, cpu) == trial.expected


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_code_fits_an_esp32s_executable_ram(name):
    assert len(generate(PROGRAMS[name], "xtensa").module) < 8 * 1024


def test_a_network_too_deep_for_the_fast_codes_branches_gets_the_compact_kernel():
    sizes = np.random.default_rng(0).integers(5, 40, 251).tolist()
    layers = [layer for inputs, size in pairwise(sizes) for layer in (matrix(size, inputs), narrow(size))]
    program = on_counts(sizes[0], *layers)
    assert generate(program, "xtensa").module == generate(program, "xtensa", compact=True).module


@pytest.mark.parametrize("trees", [1, 20, 60, 400])
def test_a_forests_code_fits_an_esp32s_executable_ram(trees):
    counts = population.reaching(300)
    forest = RandomForestRegressor(trees, max_depth=6, max_features=0.1, random_state=0)
    program = compile(forest.fit(counts.rates, counts.targets), counts, bits=8).program
    trial = Trial(0, "xtensa", program, inputs=counts.rates[:10])
    assert run_fenced(trial, "xtensa") == trial.expected
    assert len(trial.kernel.module) < 8 * 1024


@pytest.mark.parametrize("cpu", CPUS)
def test_a_wiener_filter_of_1040_weights_fits_5_kb(cpu):
    counts = population.reaching(1500, 52, mean=0.5)
    program = compile(Wiener(history=10).fit(counts.rates, counts.targets), counts, bits=8).program
    assert program.weights == 1040
    assert generate(program, CPUS[cpu].backend, compact=True).ram_bytes <= 5 * 1024
