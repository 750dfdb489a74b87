import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.covariance import ledoit_wolf
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import PolynomialFeatures

from populations import lagged, reaching
from spikelet.compiler import series
from spikelet.decoders import (
    MLP,
    OLE,
    RBF,
    Kalman,
    Lagged,
    Perceptron,
    Polynomial,
    PopulationVector,
    Wiener,
    fit_tuning,
    ridge,
)
from spikelet.decoders.covariance import noise_covariance
from spikelet.decoders.ridge import Design
from spikelet.errors import ModelError
from spikelet.training import compile

REACHING = reaching()
RATES, TARGETS = REACHING.rates, REACHING.targets
ANGLES = np.linspace(-np.pi, np.pi, 720, endpoint=False)
DIRECTIONS = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])


def test_four_points_give_the_least_squares_line():
    x, y = np.array([1, 2, 3.1, 0.7]), [8.1, 11.4, 13.7, 7]
    line = OLE().fit(x[:, None], y)
    assert [line.coef_.item(), line.intercept_.item()] == pytest.approx(np.polyfit(x, y, 1))


def test_wiener_is_ridge_regression_on_lagged_channels():
    soft = np.sqrt(RATES.var(axis=0) + RATES.var(axis=0).mean() / 2)
    design = lagged(RATES / np.sqrt(soft * np.sqrt(np.mean(soft**2))), 4)
    expected = Ridge(0.2 * len(RATES)).fit(design, TARGETS).predict(design)
    assert Wiener(4, penalty=0.2).fit(RATES, TARGETS).predict(RATES) == pytest.approx(expected)


def test_frames_with_missing_targets_still_serve_as_history():
    targets, design = TARGETS.copy(), lagged(RATES, 3)
    targets[::7, 0] = np.nan
    known = ~np.isnan(targets[:, 0])
    expected = LinearRegression().fit(design[known], targets[known]).predict(design)
    assert Wiener(3, penalty=0).fit(RATES, targets).predict(RATES) == pytest.approx(expected)


def test_iterating_on_a_wide_array_finds_what_factoring_does(monkeypatch):
    restarts = np.arange(len(RATES)) % 25 == 0
    factored = Wiener(5, penalty=0.05).fit(RATES, TARGETS, restarts)
    monkeypatch.setattr(ridge, "_MOST_FACTORED", 0)
    assert Wiener(5, penalty=0.05).fit(RATES, TARGETS, restarts).coef_ == pytest.approx(
        factored.coef_, abs=1e-3
    )


def test_the_penalty_is_strong_for_noise_and_weak_for_an_exact_map():
    noise = np.random.default_rng(0).normal(size=len(RATES))
    assert OLE().fit(RATES, noise).penalty_ > 1
    assert OLE().fit(RATES, RATES @ np.arange(12)).penalty_ < 1e-5


@pytest.mark.parametrize(
    "decoder",
    [Wiener(), Kalman(), MLP(projection=4, dropout=0, bin_dropout=0, decay=1), Lagged(OLE(), 2)],
    ids=repr,
)
def test_nothing_before_a_restart_reaches_the_outputs(decoder):
    decoder.fit(RATES, TARGETS)
    after = decoder.predict(RATES, restarts=np.arange(len(RATES)) == 300)[300:]
    assert after == pytest.approx(decoder.predict(RATES[300:]))
    assert after != pytest.approx(decoder.predict(RATES)[300:])


def test_the_steady_kalman_filter_joins_the_full_recursion():
    position = lfilter([1], [1, -0.98], TARGETS - TARGETS.mean(axis=0), axis=0)
    kalman = Kalman().fit(RATES, TARGETS, position=position)
    a, w = kalman.transition_, kalman.transition_covariance_
    h, q = kalman.observation_, kalman.observation_covariance_
    state, covariance, states = np.zeros(4), w, []
    for observed in RATES - RATES.mean(axis=0):
        state, covariance = a @ state, a @ covariance @ a.T + w
        gain = covariance @ h.T @ np.linalg.inv(h @ covariance @ h.T + q)
        state, covariance = state + gain @ (observed - h @ state), covariance - gain @ h @ covariance
        states.append(state[:2] + TARGETS.mean(axis=0))
    assert kalman.gain_ == pytest.approx(gain, rel=1e-3, abs=1e-3)
    assert kalman.predict(RATES)[400:] == pytest.approx(np.array(states)[400:], abs=0.05)


def test_the_kalman_filter_finds_the_dynamics_that_made_the_data():
    assert Kalman().fit(RATES, TARGETS).transition_ == pytest.approx(0.9 * np.eye(2), abs=0.05)


def test_the_kalman_filter_learns_no_transition_across_a_restart():
    trials = np.random.default_rng(0).permutation(120)
    frames = (5 * trials[:, None] + np.arange(5)).ravel()
    kalman = Kalman().fit(RATES[frames], TARGETS[frames], restarts=np.arange(600) % 5 == 0)
    assert kalman.transition_ == pytest.approx(0.9 * np.eye(2), abs=0.05)  # 0.72 across them


def test_the_kalman_filters_matrices_are_in_the_users_units():
    tuning = LinearRegression().fit(TARGETS, RATES)
    kalman = Kalman().fit(RATES, TARGETS)
    assert kalman.observation_ == pytest.approx(tuning.coef_)
    assert np.diag(kalman.transition_covariance_) == pytest.approx([4.4**2] * 2, rel=0.15)


def labs_filter():
    """Position, velocity and a constant 1, as in ReFIT. The rates do not show the position."""
    a = np.block(
        [[np.eye(2), 0.05 * np.eye(2), np.zeros((2, 1))], [np.zeros((3, 2)), np.diag([0.9, 0.9, 1])]]
    )
    tuning = LinearRegression().fit(TARGETS, RATES)
    c = np.column_stack([np.zeros((12, 2)), tuning.coef_, tuning.intercept_])
    return a, np.diag([0, 0, 20.0, 20, 0]), c, np.cov((RATES - tuning.predict(TARGETS)).T)


def test_a_labs_own_matrices_give_the_filter_that_the_lab_runs():
    (a, w, c, q), first = labs_filter(), [0, 0, 0, 0, 1]
    state, covariance, velocities = np.array(first), 0 * w, []
    for observed in RATES:
        state, covariance = a @ state, a @ covariance @ a.T + w
        gain = covariance @ c.T @ np.linalg.inv(c @ covariance @ c.T + q)
        state, covariance = state + gain @ (observed - c @ state), covariance - gain @ c @ covariance
        velocities.append(state[2:4])
    model = compile(Kalman.from_matrices(a, w, c, q, initial_state=first, outputs=[2, 3]), REACHING)
    assert model.predict(REACHING)[50:] == pytest.approx(np.array(velocities)[50:], abs=1e-3)
    assert model.predict(REACHING, fixed=True)[50:] == pytest.approx(np.array(velocities)[50:], abs=0.3)


def test_a_position_that_feeds_no_output_cannot_saturate():
    kalman = Kalman.from_matrices(*labs_filter(), initial_state=[0, 0, 0, 0, 1], outputs=[2, 3])
    assert compile(kalman, REACHING).run(reaching(6000, seed=1), fixed=True).saturated[3000:].mean() < 0.01


def test_a_labs_matrices_may_be_for_centred_values_and_have_silent_and_duplicate_channels():
    fitted, order = Kalman().fit(RATES, TARGETS), [*range(12), 0, 0]
    alive = np.arange(14) < 13
    c, q = fitted.observation_[order], fitted.observation_covariance_[np.ix_(order, order)]
    own = Kalman.from_matrices(
        fitted.transition_,
        fitted.transition_covariance_,
        c * alive[:, None],
        q * np.outer(alive, alive),
        mean=fitted.mean_[order, None],
        state_mean=TARGETS.mean(axis=0),
    )
    assert own.predict(RATES[:, order] * alive) == pytest.approx(fitted.predict(RATES), abs=1e-3)


def test_matrices_that_cannot_be_a_filter_are_refused_by_name():
    a, w, c, q = labs_filter()
    with pytest.raises(ModelError, match="Give its value in initial_state"):
        Kalman.from_matrices(a, w, c, q)
    with pytest.raises(ModelError, match="C is channels by states"):
        Kalman.from_matrices(a, w, c.T, q)
    with pytest.raises(ModelError, match="observation covariance must be symmetric"):
        Kalman.from_matrices(a, w, c, -q, initial_state=1)


def test_a_lag_pairs_rates_with_later_movement():
    later = np.roll(RATES[:, 0] - RATES[:, 1], 3)
    assert Lagged(OLE(penalty=0), 3).fit(RATES, later).predict(RATES)[3:] == pytest.approx(
        later[3:], abs=1e-6
    )


def test_cosine_tuning_is_recovered_and_a_silent_channel_has_none():
    rates = np.column_stack([20 + 8 * np.cos(ANGLES - 1), 0 * ANGLES])
    curves = fit_tuning(rates, DIRECTIONS)
    assert np.array([curves.baseline, curves.depth, curves.quality]) == pytest.approx(
        np.array([[20, 0], [8, 0], [1, 0]])
    )
    assert curves.preferred[0] == pytest.approx([np.cos(1), np.sin(1)])


def test_gaussian_tuning_is_recovered_across_the_wrap_of_the_angle():
    rates = 5 + 30 * np.exp(-0.5 * (np.angle(np.exp(1j * (ANGLES - 3))) / 0.6) ** 2)[:, None]
    curves = fit_tuning(rates, DIRECTIONS, "gaussian")
    assert [*curves.baseline, *curves.depth, *curves.width] == pytest.approx([5, 30, 0.6], rel=0.08)
    assert curves.rates(DIRECTIONS) == pytest.approx(rates, abs=1.2)


def test_the_population_vector_is_exact_for_evenly_spread_cosines():
    rates = 20 + 10 * DIRECTIONS @ DIRECTIONS[::90].T
    assert PopulationVector().fit(rates, DIRECTIONS).predict(rates) == pytest.approx(DIRECTIONS, abs=1e-9)


@pytest.mark.parametrize("degree", [1, 2, 3, 5])
def test_the_polynomial_is_least_squares_on_every_cross_term(degree):
    terms = PolynomialFeatures(degree).fit_transform(RATES[:, :3] / 5)
    expected = terms @ np.linalg.lstsq(terms, TARGETS)[0]
    fitted = Polynomial(degree, penalty=0).fit(RATES[:, :3], TARGETS)
    assert fitted.predict(RATES[:, :3]) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("degree", [2, 3])
def test_a_burst_throws_the_polynomial_less_far_than_a_linear_decoder(degree):
    burst = RATES[:200] * 30.0
    linear, curved = (decoder.fit(RATES, TARGETS) for decoder in (Wiener(), Polynomial(degree)))
    assert np.abs(curved.predict(burst)).max() < np.abs(linear.predict(burst)).max()


def test_the_rbf_network_is_a_sum_of_gaussians_that_follows_a_curve():
    x = np.random.default_rng(0).uniform(-3, 3, (300, 1))
    network = RBF(centres=12).fit(x, np.sin(2 * x[:, 0]))
    scaled = (x - x.mean()) / np.sqrt(1.5 * x.var())
    bumps = np.exp(-0.5 * (cdist(scaled, network.centres_) / network.widths_) ** 2)
    assert LinearRegression().fit(bumps, network.predict(x)).score(bumps, network.predict(x)) > 1 - 1e-9
    assert network.score(x, np.sin(2 * x[:, 0])) > 0.99


def test_the_perceptron_recovers_a_sigmoid_that_a_line_cannot():
    x = np.random.default_rng(0).normal(size=(400, 2))
    y = 7 * expit(x @ [6, -3] + 1) + 2
    assert Perceptron().fit(x, y).predict(x) == pytest.approx(y, abs=0.05)
    assert OLE().fit(x, y).score(x, y) < 0.85


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_mlp_does_as_well_as_scikit_learns_on_new_data():
    new = reaching(seed=1)
    theirs = MLPRegressor(hidden_layer_sizes=(32, 16), alpha=10, learning_rate_init=0.01, random_state=0)
    theirs.fit(lagged(RATES, 5), TARGETS)
    ours = MLP(history=5, projection=4).fit(RATES, TARGETS)
    assert (
        ours.score(new.rates, new.targets)
        > r2_score(new.targets, theirs.predict(lagged(new.rates, 5))) - 0.01
    )


@pytest.mark.parametrize("history", [1, 2, 7])
@pytest.mark.parametrize(("restarts_a_frame", "known_share"), [(0, 1), (0.2, 1), (0.05, 0.6), (1, 0.5)])
def test_ridge_moments_are_those_of_the_whole_lagged_matrix(
    history, restarts_a_frame, known_share, monkeypatch
):
    monkeypatch.setattr("spikelet.decoders.spread._BLOCK_VALUES", 100)
    rng = np.random.default_rng(0)
    rates, targets = rng.poisson(2, (300, 3)), rng.normal(size=(300, 2))
    age = series.ages(300, rng.random(300) < restarts_a_frame)
    frames = np.flatnonzero(rng.random(300) < known_share)[3:]
    design = Design(rates, age, history)
    scaled = design.spread.scaled(rates)
    lags = [np.roll(scaled, lag, axis=0) * (age >= lag)[:, None] for lag in range(history)]
    whole = np.column_stack([*lags, np.ones(300), targets])[frames]
    np.testing.assert_allclose(design.moments(targets, frames), whole.T @ whole, atol=1e-9)


@pytest.mark.parametrize("shape", [(500, 12), (8, 30), (50, 1), (3, 2)])
def test_the_noise_covariance_is_ledoit_and_wolfs(shape):
    residuals = np.random.default_rng(0).normal(size=shape).cumsum(axis=1)
    np.testing.assert_allclose(
        noise_covariance(np.array_split(residuals, 3)), ledoit_wolf(residuals, assume_centered=True)[0]
    )
