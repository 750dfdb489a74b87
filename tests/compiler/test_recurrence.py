"""Loops are run in pieces side by side, and give what a plain loop over the frames does."""

import tracemalloc

import numpy as np
import pytest

from programs import odd_program, random_program
from spikelet.compiler import cells, recurrence, series
from spikelet.compiler.operations import Affine
from spikelet.compiler.timeline import Timeline

FRAMES = 20_000
UPDATES = {
    "forgets at once": lambda state, value: (state + value) // 2,
    "forgets slowly": lambda state, value: state + (value - state) // 300,
    "never forgets": lambda state, value: (state + value) % 9973,
    "forgets now and then": lambda state, value: np.where(value % 700 == 0, 0, state + value % 3),
}


def frame_by_frame(update, first, values, restarts):
    states, state = [], first
    for value, restart in zip(values, restarts, strict=True):
        states.append(state := first if restart else state)
        state = update(state, value)
    return np.array(states)


def in_pieces(update, first, values, restarts, cuts=()):
    age, carried = series.ages(len(values), restarts), []
    parts = [
        Timeline(own_age, carried=carried).recur(
            lambda states, rows: [update(states[0], rows[0])], [first], [own_values]
        )[0]
        for own_age, own_values in zip(np.split(age, cuts), np.split(values, cuts), strict=True)
    ]
    return np.vstack(parts)


@pytest.mark.parametrize("update", UPDATES.values(), ids=UPDATES)
@pytest.mark.parametrize("restarts_a_frame", [0, 0.0003, 0.2])
@pytest.mark.parametrize("cuts", [[], [1, 7001]])
def test_integer_states_are_exact_however_long_a_loop_remembers(update, restarts_a_frame, cuts):
    rng = np.random.default_rng(0)
    values, restarts = rng.integers(30_000, size=(FRAMES, 2)), rng.random(FRAMES) < restarts_a_frame
    first = np.array([5, -7])
    np.testing.assert_array_equal(
        in_pieces(update, first, values, restarts, cuts), frame_by_frame(update, first, values, restarts)
    )


@pytest.mark.parametrize("keep", [0.5, 0.99, 0.9999, 1.0])
def test_float_states_differ_only_by_rounding(keep):
    def update(state, value):
        return keep * state + value

    values = np.random.default_rng(0).random((FRAMES, 2)) * [1, 1e-3]
    first, restarts = np.ones(2), np.zeros(FRAMES, bool)
    np.testing.assert_allclose(
        in_pieces(update, first, values, restarts),
        frame_by_frame(update, first, values, restarts),
        rtol=1e-11,
    )


def test_a_loop_that_forgets_takes_far_fewer_steps_than_frames():
    steps = []

    def update(state, value):
        steps.append(len(state))
        return (state + value) // 2

    values = np.random.default_rng(0).integers(30_000, size=(FRAMES, 2))
    in_pieces(update, np.zeros(2, int), values, None)
    assert len(steps) < FRAMES / 20
    assert sum(steps) < 1.1 * FRAMES


@pytest.mark.parametrize("make", [random_program, odd_program])
@pytest.mark.parametrize("seed", range(40))
def test_pieces_change_no_output_and_no_saturation_of_a_program(make, seed, monkeypatch):
    program, rng = make(seed), np.random.default_rng(seed)
    inputs = rng.integers(program.low, program.high + 1, (150, program.channels)) // 20
    restarts = rng.random(150) < 0.01
    whole = program.run(inputs, restarts)
    monkeypatch.setattr(recurrence, "_SHORTEST_PIECE", 7)
    monkeypatch.setattr(recurrence, "_STRIDE", 3)
    np.testing.assert_equal(program.run(inputs, restarts), whole)


def test_memory_for_a_recurrent_layer_does_not_grow_with_the_recording(monkeypatch):
    monkeypatch.setattr(series, "BLOCK_VALUES", 1 << 12)
    rng, units = np.random.default_rng(0), 16
    weights = [rng.normal(size=(3 * units, *shape)) / 4 for shape in ((4,), (units,), (), ())]
    graph = cells.gru(*weights).then(Affine(np.ones((1, units)), np.zeros(1)))
    rates = rng.random((100_000, 4))
    tracemalloc.start()
    graph.run(rates)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(rates) * units * 8


def test_a_loop_whose_floats_overflow_still_ends():
    turning = np.array([[20.0, -20.0], [20.0, 20.0]])
    with np.errstate(all="ignore"):
        outputs = Timeline(np.arange(1500)).filter(np.ones((1500, 2)), lambda y: y @ turning, np.zeros(2))
    assert outputs[1].tolist() == [41, 1]
    assert not np.isfinite(outputs[300:]).any()
