"""Graphs and calibration sets off the beaten path keep their precision, or are refused by name."""

import tracemalloc

import numpy as np
import pytest
from sklearn.svm import SVC

import spikelet
from graphs import CHANNELS, SQUARES, affine, decibels, recording, standardize
from programs import odd_program, random_program
from spikelet.compiler import compile_graph, executor, series
from spikelet.compiler.graph import Graph
from spikelet.compiler.operations import ONE, Affine, Choose, Feedback, Function, History, Product, Smooth
from spikelet.errors import ModelError
from spikelet.recordings import Recording

AT_REST = np.zeros(CHANNELS)


@pytest.mark.parametrize("kind", ["counts", "large counts", "hz"])
def test_a_filter_straight_on_the_input_keeps_its_pole(kind):
    data = recording(kind)
    level = data.rates.mean(axis=0)
    for operation in Smooth(0.8, level), Feedback(0.77 * np.eye(CHANNELS), level / 0.23):
        assert decibels(compile_graph(Graph(operation), data, decoder="filter"), recording(kind, 1)) > 45


def test_a_product_of_filtered_values_that_lie_far_from_zero():
    level = np.full(6, 10.0)
    graph = Graph(Affine(affine(6, CHANNELS).weights, level), Smooth(0.5, level), SQUARES, affine(2, 12))
    model = compile_graph(graph, recording("z-scores"), decoder="polynomial", bits=16)
    assert decibels(model, recording("z-scores", 1)) > 45


@pytest.mark.parametrize("classes", [3, 4, 5, 8])
def test_tied_votes_go_to_the_same_class_as_in_float(classes):
    data = recording("z-scores")[:500]
    noise = np.random.default_rng(0).integers(classes, size=len(data))
    machine = SVC(kernel="linear").fit(data.rates[:200], noise[:200])
    model = spikelet.compile(machine, data)
    assert np.mean(model.predict(data, fixed=True) == machine.predict(data.rates)) > 0.99


@pytest.mark.parametrize("front", [[], [Smooth(0.5, AT_REST + 20)], [affine(2, CHANNELS)]])
def test_a_history_that_starts_outside_the_calibrated_range(front):
    data = Recording(20 + recording("z-scores").rates, trial=np.arange(3000) // 50)
    width = Graph(*front).width(CHANNELS)
    graph = Graph(*front, History(5, np.zeros(width)), affine(8, 5 * width))
    assert decibels(compile_graph(graph, data, decoder="wiener", bits=16), data) > 45


def test_one_history_may_follow_another():
    first = affine(40, 2 * CHANNELS)
    graph = Graph(History(2, AT_REST), first, History(2, first.bias), affine(2, 80))
    assert (
        decibels(compile_graph(graph, recording("z-scores"), decoder="wiener"), recording("z-scores", 1)) > 35
    )


def test_a_square_root_of_powers_of_very_different_sizes():
    sizes = np.logspace(-2, 2, CHANNELS)
    data = Recording(np.random.default_rng(0).gamma(3, sizes, (3000, CHANNELS)))
    graph = Graph(Function("sqrt"), Affine(affine(2, CHANNELS).weights / np.sqrt(sizes), np.zeros(2)))
    assert decibels(compile_graph(graph, data, decoder="ole"), data) > 35


def test_a_sum_of_over_half_a_million_signed_terms():
    data = Recording(np.random.default_rng(0).normal(size=(100, 600)))
    graph = Graph(History(1000, np.zeros(600)), affine(1, 600_000))
    assert decibels(compile_graph(graph, data, decoder="wiener", bits=8), data) > 15


@pytest.mark.parametrize("kind", ["counts", "hz", "z-scores", "far from zero"])
@pytest.mark.parametrize("frames", [5, 10, 20, 50])
def test_a_few_frames_of_calibration_leave_room_for_those_to_come(kind, frames):
    data = recording(kind)
    model = compile_graph(Graph(standardize(data), affine(2, CHANNELS)), data[:frames], decoder="ole")
    assert decibels(model, recording(kind, 1)) > 35


@pytest.mark.parametrize(("last", "frames"), [([Choose(np.arange(2))], 999), ([], 99)])
def test_8_bits_are_not_chosen_on_a_handful_of_unseen_frames(last, frames):
    data = recording("counts")
    graph, order = Graph(affine(2, CHANNELS), *last), np.arange(len(data))
    assert compile_graph(graph, data, decoder="lda", unseen=order < frames).bits == (16,)
    assert compile_graph(graph, data, decoder="lda", unseen=order < 2000).bits == (8,)


@pytest.mark.parametrize(
    ("operations", "cause"),
    [
        ([affine(257, CHANNELS)], "257 outputs, and the limit is 256"),
        ([affine(1025, CHANNELS), Choose(np.arange(1025))], "1,025 scores, and the limit is 1,024"),
        ([History(1000, AT_REST), affine(66, 1000 * CHANNELS)], "66,000 values.*limit is 65,536"),
        ([Smooth(0, AT_REST)], "no operations"),
        ([Product(np.array([ONE]), np.array([0]))], "Product does not fit"),
    ],
)
def test_what_cannot_be_compiled_is_refused_for_its_real_cause(operations, cause):
    with pytest.raises(ModelError, match=cause):
        compile_graph(Graph(*operations), recording("counts")[:50], decoder="mlp")


@pytest.mark.parametrize("fixed", [False, True])
def test_a_long_recording_needs_no_memory_for_each_lag_of_each_unit(fixed):
    data = recording("counts")
    graph = Graph(History(20, AT_REST), affine(32, 20 * CHANNELS), Function("relu"), affine(2, 32))
    model = compile_graph(graph, data, decoder="mlp", bits=16)
    long = Recording(np.tile(data.rates.astype(np.uint8), (30, 1)))
    tracemalloc.start()
    model.run(long, fixed)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(long) * 20 * 32 * 8 / 10


@pytest.mark.parametrize("make", [random_program, odd_program])
@pytest.mark.parametrize("seed", range(40))
def test_where_blocks_of_frames_begin_changes_no_integer(make, seed, monkeypatch):
    program, rng = make(seed), np.random.default_rng(seed)
    inputs = rng.integers(program.low, program.high + 1, (90, program.channels)) // rng.choice(
        [1, 50], (90, 1)
    )
    restarts = rng.random(90) < 0.03
    monkeypatch.setattr(series, "BLOCK_VALUES", 1 << 40)
    whole = program.run(inputs, restarts)
    monkeypatch.setattr(series, "BLOCK_VALUES", 1)
    monkeypatch.setattr(executor, "_SHORTEST_SPAN", 1)
    np.testing.assert_equal(program.run(inputs, restarts), whole)


def test_where_blocks_of_frames_begin_changes_no_float(monkeypatch):
    graph = Graph(
        *(
            History(4, AT_REST),
            affine(3, 4 * CHANNELS),
            Function("tanh"),
            History(3, np.ones(3)),
            affine(3, 9),
        ),
        *(Smooth(0.9, np.ones(3)), affine(4, 3), Choose(np.arange(4), warmup=7)),
    )
    rates, restarts = recording("counts").rates[:200], np.arange(200) % 70 == 0
    whole = graph.run(rates, restarts)
    monkeypatch.setattr(series, "BLOCK_VALUES", 1)
    monkeypatch.setattr(executor, "_SHORTEST_SPAN", 1)
    np.testing.assert_allclose(graph.run(rates, restarts), whole)
