import json

import numpy as np
import pytest
from typer.testing import CliRunner

from populations import choosing, reaching
from spikelet.cli import application
from spikelet.compiler import Model
from spikelet.errors import SpikeletError


def run(command):
    result = CliRunner().invoke(application(), command.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    day1, day2, trials = reaching(), reaching(seed=1), choosing(depth=0.3)
    np.savez("day1.npz", rates=day1.rates, targets=day1.targets, bin_s=0.05)
    np.savez("day2.npz", rates=day2.rates * (np.arange(12) != 4), targets=day2.targets, bin_s=0.05)
    np.savez("trials.npz", rates=trials.rates, labels=trials.labels, window_s=0.5)


def test_train_prints_the_score_that_it_saves():
    text = run("train day1.npz --decoder wiener --history 3 --drop-channels 1,3-4 --bits 16 -o a.spk")
    model = Model.load("a.spk")
    assert f"{model.facts['held_out']['fixed_score']:.4f} in fixed point (the last 20% of frames" in text
    assert "Dropped channels: 1, 3, 4" in text
    assert (model.bits, model.summary()["weights"]) == ((16,), 3 * 12 * 2)


def test_train_saves_a_sliding_classifier_that_can_answer_none():
    facts = json.loads(run("train trials.npz --decoder lda --reject 0.8 --step-ms 100 -o a.spk --json"))
    assert facts["bin_s"] == pytest.approx(0.1)
    assert 0.2 < facts["held_out"]["answered"] < 0.9


def test_compare_lists_the_decoders_and_saves_the_best():
    facts = json.loads(run("compare day1.npz --decoders ole,kalman --jobs 1 --max-ram 32K -o a.spk --json"))
    best = facts["candidates"][0]
    assert {one["options"] for one in facts["candidates"]} == {"ole", "ole --smooth 3", "kalman"}
    run(f"train day1.npz --decoder {best['options']} --folds 5 -o b.spk")
    assert Model.load("a.spk").digest == Model.load("b.spk").digest


def test_recalibrate_says_what_changed_and_uses_targets_unless_told_not_to():
    run("train day1.npz --decoder ole -o a.spk")
    text = run("recalibrate a.spk day2.npz --unlabelled -o b.spk")
    assert "Dead, now guessed from the rest: 4\n" in text
    assert "Not refitted" in text
    assert "refitted (cross-validated)" in run("recalibrate a.spk day2.npz -o b.spk")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train day1.npz --decoder mlp --hidden 32,x -o a.spk", "hidden layer must be a whole number"),
        ("train day1.npz --decoder ole --bits 12 -o a.spk", "--bits takes"),
        ("train day1.npz --decoder ole --folds many -o a.spk", "--folds"),
        ("train day1.npz --decoder ole --components 1.5 -o a.spk", "components"),
        ("train day1.npz --decoder ole --smooth nan -o a.spk", "Smoothing takes above 0"),
        ("train day1.npz --decoder ole --step-ms 10 -o a.spk", "cannot slide"),
        ("train day1.npz --decoder ole -o day1.npz", "is an input"),
        ("compare day1.npz --max-ram lots -o a.spk", "--max-ram takes"),
        ("compare day1.npz --decoders ole,lstm -o a.spk", "lstm"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(command, message, tmp_path):
    with pytest.raises(SpikeletError, match=message):
        run(command)
    assert not (tmp_path / "a.spk").exists()


def test_one_trial_is_too_little_to_decode_from(data, tmp_path):
    (tmp_path / "maze.csv").write_bytes((data / "maze_trial.csv").read_bytes())
    with pytest.raises(SpikeletError, match=r"one trial of 3\.2 s, which is too little"):
        run("train maze.csv --targets hand_vel_* --bin-ms 20 --decoder wiener -o a.spk")
