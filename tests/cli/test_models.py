import json
import os
import re
import subprocess
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import spikelet
from populations import reaching
from rigs.repl import raw_repl
from spikelet import Model
from spikelet.cli import application
from spikelet.cli.output import printable


def run(command, exit_code=0):
    result = CliRunner().invoke(application(), command.split(), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.stdout


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    day2 = reaching(seed=1)
    np.savez("day2.npz", rates=day2.rates, targets=day2.targets, bin_s=0.05)
    model = spikelet.train(reaching(), "wiener", history=3)
    model.save("a.spk")
    return model


def test_predict_writes_a_frame_and_then_each_output_in_the_users_units(model):
    run("predict a.spk day2.npz --fixed -o out.csv")
    written = pd.read_csv("out.csv")
    assert written.columns[0] == "frame"
    np.testing.assert_allclose(written.iloc[:, 1:3], model.predict(reaching(seed=1), fixed=True), rtol=1e-8)
    np.testing.assert_allclose(written.iloc[:, 1:3].mean(), [30, -20], atol=3)


def test_verify_exits_with_1_when_fixed_point_is_off():
    assert json.loads(run("verify a.spk day2.npz --port sim --json"))["board_frames_differing"] == 0
    rates = reaching(seed=1).rates
    rates[::10, 0] = 3000
    np.savez("bursts.npz", rates=rates, bin_s=0.05)
    model = Model.load("a.spk")
    first, *rest = model.program.nodes
    crude = replace(first, operation=replace(first.operation, weights=first.operation.weights // 32 * 32))
    replace(model, program=replace(model.program, nodes=(crude, *rest))).save("crude.spk")
    text = run("verify crude.spk bursts.npz", exit_code=1)
    assert "Failed: the error is only" in text
    assert "Saturated: 0 " not in text


def test_profile_has_the_promised_keys():
    m0, m4 = (json.loads(run(f"profile a.spk day2.npz --cpu {cpu} --json")) for cpu in ("m0plus", "m4"))
    assert 72 < m4["cycles_mean"] < m0["cycles_mean"] < m0["cycles_worst"]  # there are 72 weights
    assert m0["ram_bytes"] > 1024


@pytest.mark.parametrize("cpu", ["m0plus", "m4", "xtensa", "rv32"])
def test_export_leaves_readable_source_beside_the_files(tmp_path, cpu):
    run(f"export a.spk --cpu {cpu} -o out")
    listing = tmp_path / "out" / "kernel.s"
    assert "Matrix, to 6 values" in listing.read_text()
    architecture = next(tmp_path.glob("out/board/spikelet_device/decoder_*")).read_bytes()[2] >> 2
    assert architecture == {"m0plus": 4, "m4": 7, "xtensa": 10, "rv32": 11}[cpu]


def test_exported_files_copied_by_hand_decode_at_power_up(tmp_path, pico, model):
    run("export a.spk -o out")
    with raw_repl(pico.port) as repl:
        for path in sorted((root := tmp_path / "out/board").rglob("*")):
            name = path.relative_to(root).as_posix()
            if path.is_dir():
                repl.run(f"import os; os.mkdir({name!r})")
            else:
                repl.write_file(name, path.read_bytes())
    pico.power_cycle()
    assert spikelet.boards(pico.port)[0]["digest"] == model.digest


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("predict a.spk wide.npz -o out.csv", "has 13 channels, but the decoder takes 12"),
        ("predict a.spk hertz.npz -o out.csv", "--unit hz"),
        ("predict a.spk day2.npz --rates spikes -o out.csv", "spikes"),
        ("predict day2.npz day2.npz -o out.csv", "not a Spikelet model"),
        ("predict none.spk day2.npz -o out.csv", "No such file"),
        ("predict a.spk day2.npz --gain 2 -o out.csv", "--fixed"),
        ("predict a.spk day2.npz -o day2.npz", "is an input"),
        ("predict a.spk day2.npz -o nowhere/out.csv", "Cannot write"),
        ("export a.spk -o .", "already in use"),
        ("export a.spk --cpu avr -o out", "Choose from m0plus"),
        ("demo --save day2.npz", "new name"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_no_file(tmp_path, command, cause):
    np.savez("wide.npz", rates=np.ones((50, 13), int), bin_s=0.05)
    np.savez("hertz.npz", rates=reaching().rates * 20.0)
    (tmp_path / "out.csv").write_text("yesterday")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = subprocess.run(
        [sys.executable, "-m", "spikelet", *command.split()], capture_output=True, text=True
    )
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)
    assert cause in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    "command", [command.callback.__name__ for command in application().registered_commands]
)
def test_every_commands_help_has_an_example(command):
    assert f"Example: spikelet {command}" in run(f"{command} --help")


def test_the_version_is_the_projects():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert run("--version").strip() == project["version"]


def test_names_reach_a_pipe_whatever_the_locale():
    spikelet.train(replace(reaching(), target_names=("左右", "上下")), "ole").save("a.spk")
    command = [sys.executable, "-m", "spikelet", "predict", "a.spk", "day2.npz"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert printed.decode().startswith("frame,左右,上下,")


def test_names_cannot_steer_a_terminal():
    assert printable("left\x1b]0;owned\x07\x9b\u202e²\n") == "left\\x1b]0;owned\\x07\\x9b\\u202e²\n"


@pytest.mark.parametrize("velocity", ["targets", "vel"])
def test_naming_the_clicks_labels_still_scores_a_combined_models_velocity(velocity):
    day = reaching(seed=1)
    np.savez("day.npz", rates=day.rates, bin_s=0.05, **{velocity: day.targets})
    np.save("clicks.npy", day.targets[:, 0] > 30)
    run(f"train day.npz {'--targets vel' * (velocity == 'vel')} --decoder ole -o cursor.spk")
    run("train day.npz --labels clicks.npy --decoder lda -o click.spk")
    run("combine cursor.spk click.spk -o mouse.spk")
    heads = json.loads(run("verify mouse.spk day.npz --labels clicks.npy --json"))["heads"]
    assert [head["metric"] for head in heads] == ["r2", "accuracy"]
    assert "Head 1, lda:\nNot scored" in run("verify mouse.spk day.npz")


def test_the_least_ram_that_profile_names_is_enough():
    least = re.search(r"With (--max-ram \d+K)", run("profile a.spk day2.npz --frames :20"))[1]
    assert "RAM:" in run(f"profile a.spk day2.npz --frames :20 {least}")


def test_a_boards_name_in_place_of_a_cpu_is_shown_beside_its_cpu(model):
    with pytest.raises(spikelet.SpikeletError, match=r"xtensa \(ESP32\)"):
        spikelet.profile(model, "day2.npz", cpu="esp32")


def test_verify_gives_the_simulator_a_kernel_within_max_ram():
    with pytest.raises(spikelet.SpikeletError, match="limited to 1,024"):
        run("verify a.spk day2.npz --port sim --max-ram 1K")
