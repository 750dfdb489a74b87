import numpy as np
import pytest
from scipy.signal import lfilter
from sklearn import decomposition

from populations import reaching
from spikelet.decoders import PCA, PPCA, FactorAnalysis, Smoothing, SoftScale, SquareRoot
from spikelet.errors import DataError, ModelError

RATES = reaching().rates


@pytest.mark.parametrize("components", [3, 0.9, 0.5])
def test_pca_agrees_with_scikit_learns(components):
    expected = decomposition.PCA(components).fit_transform(RATES)
    assert PCA(components).fit_transform(RATES) == pytest.approx(expected)


def test_the_elbow_finds_the_two_directions_of_movement():
    assert PCA("elbow").fit(RATES).n_components_ == 2


def test_ppca_gives_the_posterior_mean():
    pca = decomposition.PCA(3).fit(RATES)
    loadings = pca.components_.T * np.sqrt(pca.explained_variance_ - pca.noise_variance_)
    expected = (RATES - pca.mean_) @ pca.get_precision() @ loadings
    assert PPCA(3).fit_transform(RATES) == pytest.approx(expected)


def test_factor_analysis_is_not_misled_by_silent_or_duplicate_channels():
    expected = decomposition.FactorAnalysis(2, svd_method="lapack").fit_transform(RATES)
    padded = np.column_stack([RATES, RATES[:, 0], 0 * RATES[:, 0]])
    assert FactorAnalysis(2).fit_transform(padded) == pytest.approx(expected, abs=0.05)


def test_a_stray_spike_on_a_quiet_channel_stays_small():
    rates = np.column_stack([RATES, np.arange(len(RATES)) == 5])
    assert SoftScale().fit_transform(rates)[5, -1] < 1  # a z-score would be 24


def test_smoothing_is_a_first_order_filter_that_starts_at_its_own_mean():
    keep, mean = np.exp(-1 / 4), Smoothing(4).fit_transform(RATES).mean(axis=0)
    expected = lfilter([1 - keep], [1, -keep], RATES - mean, axis=0) + mean
    assert Smoothing(4).fit_transform(RATES) == pytest.approx(expected)


def test_features_refuse_what_they_cannot_do():
    with pytest.raises(DataError, match="negative"):
        SquareRoot().fit(-RATES)
    with pytest.raises(ModelError, match="vary in 12 directions"):
        PCA(13).fit(RATES)
