"""`inspect` suggests what the file's owner would pick, as a command that works."""

import shlex

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from lab_recordings import (
    BINNED,
    CLOCK,
    FINE,
    SIDE,
    SLOW,
    TRAINS,
    VELOCITY,
    cells,
    saved,
    spike_table,
    structs,
)
from spikelet import inspect
from spikelet.cli import application

RANDOM = np.random.default_rng(0)
GROUP = np.repeat(np.arange(1, 5), 20)[:, None]
TRIALS = [counts.T for counts in np.split(FINE, 30)]
FILES = {
    "--rates spikes --targets cursor_pos --bin-ms 50": {
        "t": CLOCK,
        "cursor_pos": VELOCITY,
        "spikes": cells(TRAINS, (4, 2)),
        "wf": cells([RANDOM.normal(size=(len(times), 32)) for times in TRAINS], (4, 2)),
    },
    "--targets day.force --time day.timeframe": {
        "day": {
            "timeframe": CLOCK,
            "spikerates": FINE * 100,
            "emg": abs(VELOCITY[:, [0, 1, 0]]),
            "force": VELOCITY,
        }
    },
    "--rates Ytr --targets Xtr": {
        "Ytr": BINNED[:700],
        "Xtr": SLOW[:700],
        "Ttr": np.arange(700) // 100,
        "Yte": BINNED[700:],
        "Xte": SLOW[700:],
    },
    "--rates dat.spikes --decoder kmeans": {
        "dat": structs([{"trialId": n + 1, "spikes": counts} for n, counts in enumerate(TRIALS)])
    },
    "--rates spike_times --targets vels --time vel_times": {
        "spike_times": cells(TRAINS, (8, 1)),
        "vels": VELOCITY,
        "vel_times": CLOCK,
    },
    "--rates spikes --targets handVel": {
        "spikes": BINNED.T,
        "handVel": SLOW.T,
        "targets": np.c_[SIDE, SIDE].T,
    },
    "--rates '[:,1:9]' --targets '[:,9:]' --time '[:,0]'": {"all": np.c_[CLOCK[::5], BINNED, SLOW]},
    "--rates power --labels group --decoder lda": {
        "group": GROUP,
        "power": RANDOM.normal(size=(80, 12)) + 2 * (np.arange(12) % 4 == GROUP - 1),
    },
    "--rates D.data --labels D.condition": {
        "D": structs(
            [{"data": c, "type": "traj", "condition": "ab"[s]} for c, s in zip(TRIALS, SIDE, strict=True)]
        )
    },
    "--rates st,clu --targets vel --sample-rate 1000": {
        "st": np.concatenate(TRAINS) * 1000,
        "clu": np.arange(8).repeat(FINE.sum(axis=0)),
        "t": CLOCK,
        "vel": VELOCITY,
    },
}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("options", FILES)
def test_the_first_suggestion_is_the_owners_and_trains(options):
    command = inspect(saved("day.mat", **FILES[options])).command
    assert options in command
    assert CliRunner().invoke(application(), shlex.split(command)[1:], catch_exceptions=False).exit_code == 0


def test_suggestions_are_scored_and_the_rest_is_explained():
    noise = RANDOM.normal(size=(1200, 2))
    contents = inspect(
        saved("day.mat", spikes=BINNED, vel=SLOW, hum=noise, gain=np.ones(1200), speed=SLOW[:, :1])
    )
    assert [own.options["targets"] for own in contents.suggestions] == ["vel", "speed"]
    assert all(0.6 < own.score < 0.9 for own in contents.suggestions)
    assert "never changes" in contents.unusable["gain"]
    assert "no better than by guessing" in contents.unusable["hum"]


def test_a_sampling_rate_is_not_guessed_where_nothing_could_check_it():
    contents = inspect(
        saved("day.csv", spike_table(lambda n, t: {"sample": (t * 3e4).astype(int), "cluster": n}))
    )
    assert contents.command is None
    assert "Divide sample numbers by the sampling rate" in next(contents.remarks())


def test_a_file_of_many_variables_fits_one_screen():
    others = {f"<i>{'abcdefgh'[n % 8]}{'ijklmnop'[n // 8]}": n for n in range(64)}
    saved("day.csv", pd.DataFrame(np.tile(BINNED, 40)).add_prefix("unit_").assign(vx=SLOW[:, 0], **others))
    lines = (
        CliRunner().invoke(application(), ["inspect", "day.csv"], catch_exceptions=False).stdout.splitlines()
    )
    assert len(lines) <= 24
    assert max(map(len, lines)) < 120
    contents = inspect("day.csv")
    assert len(repr(contents)) < 200
    assert "320 variables" in contents._repr_html_()
    assert "<i>" not in contents._repr_html_()
