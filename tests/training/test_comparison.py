from dataclasses import replace

import numpy as np
import pytest

from populations import choosing, reaching
from spikelet.errors import DataError, ModelError
from spikelet.evaluation.profile import profile
from spikelet.recordings import Recording
from spikelet.training import compare, train

REACHING = reaching()


@pytest.fixture(scope="module")
def comparison():
    return compare(REACHING, ["population-vector", "wiener", "ole"], folds=3)


def test_each_row_is_what_training_that_decoder_gives(comparison):
    scores = [one.held_out.fixed_score for one in comparison.candidates]
    assert scores == sorted(scores, reverse=True)
    for one in comparison.candidates:
        alone = train(REACHING, one.decoder, folds=3, **one.settings)
        assert alone.facts["held_out"]["fixed_score"] == one.held_out.fixed_score


def test_the_saved_model_is_the_best_that_fits(comparison):
    first, ram = comparison.candidates[0], [one.cost.ram_bytes for one in comparison.candidates]
    assert comparison.best().facts["held_out"]["fixed_score"] == first.held_out.fixed_score
    smaller = comparison.best(max_ram=ram[0] - 100)
    assert profile(smaller, REACHING[:5]).ram_bytes <= ram[0] - 100
    with pytest.raises(ModelError, match="No useful decoder fits 100 bytes"):
        comparison.best(max_ram=100)


def test_a_decoder_that_cannot_train_is_a_row_with_the_reason():
    separate = replace(REACHING, trial=np.arange(600))
    ole, *_, kalman = compare(separate, ["kalman", "ole"]).candidates
    assert (ole.decoder, ole.error) == ("ole", None)
    assert "consecutive frames" in kalman.error


def test_two_processes_give_what_one_does():
    one, two = (compare(choosing(), ["poisson", "svm"], jobs=jobs) for jobs in (1, 2))
    assert one.candidates == two.candidates
    assert one.best().digest == two.best().digest


def test_a_file_without_behaviour_is_told_so():
    with pytest.raises(DataError, match="--targets"):
        compare(Recording(REACHING.rates))
