import numpy as np
import pytest
from sklearn.metrics import r2_score

from spikelet.evaluation.scores import accuracy, r2


def test_r2_agrees_with_scikit_learn_where_targets_are_known_and_vary():
    targets, noise = np.random.default_rng(0).normal(size=(2, 50, 3))
    outputs = targets + noise * [0.1, 1, 1]
    targets[:, 2], targets[:5, 0] = 0.1, np.nan
    assert r2(targets, outputs) == pytest.approx(r2_score(targets[5:, :2], outputs[5:, :2]))
    assert r2(targets[:, 2:], outputs[:, 2:]) is None


def test_no_answer_is_a_wrong_answer():
    assert accuracy(np.array(["a", "b", "b", "a"]), np.array(["a", None, "a", "a"])) == 0.5
