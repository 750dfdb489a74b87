"""Graphs that fork, join and keep state, against textbook loops written out here."""

import numpy as np
import pytest
from scipy.special import expit

from graphs import CHANNELS, affine, decibels, recording, standardize
from spikelet.compiler import Model, cells, compile_graph, series
from spikelet.compiler.graph import Graph, Node
from spikelet.compiler.operations import (
    Add,
    Affine,
    Blend,
    Choose,
    Function,
    History,
    Join,
    Lag,
    Multiply,
    Select,
    Smooth,
    State,
)
from spikelet.compiler.steps import RATES
from spikelet.errors import ModelError
from spikelet.recordings import Recording

UNITS, FEATURES = 12, 8


def weights(gates, inputs=FEATURES, seed=3):
    from_input, from_state = affine(gates * UNITS, inputs, seed), affine(gates * UNITS, UNITS, seed + 1, 0.7)
    return from_input.weights, from_state.weights, 0.3 * from_input.bias, 0.3 * from_state.bias


def gru_step(x, state, wi, wh, bi, bh):
    (h,) = state
    (xr, xz, xn), (hr, hz, hn) = np.split(wi @ x + bi, 3), np.split(wh @ h + bh, 3)
    z = expit(xz + hz)
    return [(1 - z) * np.tanh(xn + expit(xr + hr) * hn) + z * h]


def lstm_step(x, state, wi, wh, bi, bh):
    h, c = state
    i, f, g, o = np.split(wi @ x + bi + wh @ h + bh, 4)
    c = expit(f) * c + expit(i) * np.tanh(g)
    return [expit(o) * np.tanh(c), c]


def rnn_step(x, state, wi, wh, bi, bh):
    return [np.tanh(wi @ x + bi + wh @ state[0] + bh)]


@pytest.mark.parametrize(
    ("cell", "step", "gates", "states"),
    [(cells.gru, gru_step, 3, 1), (cells.lstm, lstm_step, 4, 2), (cells.rnn, rnn_step, 1, 1)],
)
def test_a_cell_equals_its_textbook_loop_and_restarts(cell, step, gates, states):
    rng = np.random.default_rng(0)
    inputs, restarts = rng.normal(size=(200, FEATURES)), rng.random(200) < 0.05
    expected = []
    for frame, x in enumerate(inputs):
        if restarts[frame] or not frame:
            state = [np.zeros(UNITS)] * states
        state = step(x, state, *weights(gates))
        expected.append(state[0])
    np.testing.assert_allclose(cell(*weights(gates)).run(inputs, restarts), expected, atol=1e-12)


def residual():
    return Graph(
        Node("x", Function("relu")),
        Node("before", Lag(4, np.zeros(FEATURES))),
        Node("both", Join(), ("x", "before")),
        affine(FEATURES, 2 * FEATURES, 5),
        Node("branch", Function("relu")),
        Node("sum", Add(), ("x", "branch", RATES)),
        History(3, np.zeros(FEATURES)),
        affine(UNITS, 3 * FEATURES, 6),
    )


def gated():
    return Graph(
        Node("wide", affine(3 * UNITS, FEATURES, 7)),
        *(Node(name, Select(np.arange(UNITS) + at * UNITS), ("wide",)) for at, name in enumerate("abc")),
        Node("gate", Function("sigmoid")),
        Node("product", Multiply(), ("a", "b")),
        Node("mixed", Blend(), ("gate", "product", "a")),
    )


BODIES = {
    "gru": lambda: cells.gru(*weights(3)),
    "gru, reset first": lambda: cells.gru(*weights(3), np.full(UNITS, 1.5), reset_after=False),
    "two lstms": lambda: cells.lstm(*weights(4)).then(cells.lstm(*weights(4, UNITS, 9))),
    "relu rnn": lambda: cells.rnn(*weights(1), activation="relu"),
    "residual": residual,
    "gated": gated,
}


def network(body, data):
    return Graph(standardize(data), affine(FEATURES, CHANNELS)).then(BODIES[body](), affine(2, UNITS, 8))


@pytest.mark.parametrize("kind", ["counts", "hz", "z-scores"])
@pytest.mark.parametrize("body", BODIES)
def test_sixteen_bits_keep_a_network_far_inside_the_budget(body, kind):
    data = recording(kind)[:1000]
    model = compile_graph(network(body, data), data, decoder=body, bits=16)
    assert decibels(model, recording(kind, seed=1)[:500]) > 48


def test_a_gru_keeps_the_budget_in_eight_bits_and_its_file_gives_the_same(tmp_path):
    data = recording("counts")
    model = compile_graph(network("gru", data), data, decoder="gru")
    assert model.bits.count(8) >= 6
    model.save(tmp_path / "gru.spk")
    loaded, later = Model.load(tmp_path / "gru.spk"), recording("counts", seed=1)[:400]
    assert decibels(loaded, later) > 35
    np.testing.assert_array_equal(loaded.predict(later, fixed=True), model.predict(later, fixed=True))
    assert min(error.error_db for error in loaded.layer_errors(later)) > 30


def test_the_error_does_not_grow_over_100_000_frames_without_a_restart():
    data = recording("counts")[:1000]
    model = compile_graph(network("gru", data), data, decoder="gru")
    rates = np.random.default_rng(5).poisson(np.linspace(0.05, 2, CHANNELS), (100_000, CHANNELS))
    error = model.run(rates, fixed=True).values - model.run(rates).values
    first, last = np.sqrt(np.mean(error[:10_000] ** 2)), np.sqrt(np.mean(error[-10_000:] ** 2))
    assert 0 < last < 1.1 * first


@pytest.mark.parametrize("body", ["two lstms", "residual"])
def test_small_blocks_change_no_result(body, monkeypatch):
    data = recording("counts")[:600]
    data = Recording(data.rates, unit="counts", restart=np.arange(600) % 170 == 0)
    model = compile_graph(network(body, data), data, decoder=body, bits=16)
    whole = model.run(data, fixed=True).values
    monkeypatch.setattr(series, "BLOCK_VALUES", 500)
    monkeypatch.setattr("spikelet.compiler.executor._SHORTEST_SPAN", 200)
    np.testing.assert_array_equal(model.run(data, fixed=True).values, whole)


def test_jax_runs_the_same_graph_and_gives_its_gradient():
    jax = pytest.importorskip("jax")
    from spikelet.compiler import differentiable

    rng = np.random.default_rng(0)
    inputs, restarts = rng.normal(size=(40, FEATURES)), np.arange(40) % 15 == 0
    body = residual().then(Select(np.arange(FEATURES)), cells.gru(*weights(3)), Smooth(0.5, np.ones(UNITS)))

    def graph(gain):
        return body.after(Affine(gain * np.eye(FEATURES), np.zeros(FEATURES)))

    def total(gain):
        return differentiable.run(graph(gain), inputs, series.ages(40, restarts)).sum()

    value, gradient = jax.jit(jax.value_and_grad(total))(1.0)
    below, at, above = (graph(gain).run(inputs, restarts).sum() for gain in (1 - 1e-6, 1.0, 1 + 1e-6))
    assert value == pytest.approx(at, rel=1e-4)
    assert gradient == pytest.approx((above - below) / 2e-6, rel=1e-3)


def test_one_graph_can_end_in_a_velocity_and_a_class():
    data = recording("counts")
    graph = Graph(
        affine(UNITS, CHANNELS),
        Node("hidden", Function("tanh")),
        Node("velocity", affine(2, UNITS, 2)),
        Node("scores", affine(3, UNITS, 3), ("hidden",)),
        Node("click", Choose(np.arange(3), probabilities=True)),
        outputs=["velocity", "click"],
    )
    model = compile_graph(graph, data, decoder="both", classes=["a", "b", "c"], bits=16)
    assert model.output_names == ("output_0", "output_1", "label", "confidence", "p_a", "p_b", "p_c")
    velocity, labels = model.predict(data, fixed=True)
    np.testing.assert_allclose(velocity, graph.up_to("velocity").run(data.rates), atol=2e-3)
    odds = np.exp(graph.up_to("scores").run(data.rates))
    assert np.mean(labels == np.array(["a", "b", "c"])[odds.argmax(axis=1)]) > 0.995
    shares = model.run(data, fixed=True).values[:, 4:]
    np.testing.assert_allclose(shares, odds / odds.sum(axis=1, keepdims=True), atol=0.02)


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ([Node("a", Add(), (RATES, "later")), Node("later", Function("relu"))], "cannot read"),
        ([Node("a", Function("relu")), Node("a", Function("relu"))], "name of its own"),
        ([Choose(np.arange(CHANNELS)), Function("relu")], "comes last"),
        ([Node("a", affine(3, CHANNELS)), Node("b", Add(), ("a", RATES))], "Add does not fit"),
        ([Node("s", State(np.zeros(3)), ("b",)), Node("b", affine(4, 3))], "State does not fit"),
        ([Node("s", State(np.zeros(3)), ("b",)), Node("b", Lag(2, np.zeros(3)))], "inside a loop"),
    ],
)
def test_a_graph_that_cannot_run_is_refused_by_cause(parts, cause):
    with pytest.raises(ModelError, match=cause):
        compile_graph(Graph(*parts), recording("counts")[:50], decoder="odd")
