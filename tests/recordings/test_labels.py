from dataclasses import replace

import numpy as np
import pytest

import spikelet
from populations import choosing
from spikelet.recordings.labels import respelled


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        (["Lick left", "lick  left", "lick  left", "RIGHT"], ["lick  left"] * 3 + ["RIGHT"]),
        (["a", "A", "a", "b"], ["a", "A", "a", "b"]),
    ],
)
def test_letter_case_does_not_split_a_class(tmp_path, typed, read):
    np.savez(tmp_path / "day.npz", rates=np.arange(8).reshape(4, 2), labels=typed)
    assert spikelet.read(tmp_path / "day.npz").labels.tolist() == read


def test_numbers_match_their_text_but_not_other_text():
    assert respelled(np.array(["3", "-1", "03", "x"]), [3, -1]).tolist() == [3, -1, "03", "x"]


def test_a_new_file_in_capitals_scores_and_recalibrates_as_the_old_one():
    model, day2 = spikelet.train(choosing(), "lda"), choosing(seed=1)
    capitals = replace(day2, labels=np.char.upper(day2.labels))
    assert spikelet.verify(model, capitals).fixed_score == spikelet.verify(model, day2).fixed_score > 0.9
    assert spikelet.recalibrate(model, capitals).digest == spikelet.recalibrate(model, day2).digest
