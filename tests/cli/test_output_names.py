"""The outputs keep the targets' names and units, from the file to the CSV, the board and the report."""

from pathlib import Path

import pytest
from typer.testing import CliRunner

import spikelet
from lab_recordings import BINNED, SLOW, saved
from spikelet.cli import application


def run(line):
    result = CliRunner().invoke(application(), line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.fixture(autouse=True)
def trained(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved("day.npz", rates=BINNED, vel=SLOW, bin_s=0.05)
    run("train day.npz --targets vel --target-names vx,vy --target-units cm/s --decoder ole -o a.spk")


@pytest.mark.parametrize(
    "command", ["predict a.spk day.npz", "stream day.npz --port sim --model a.spk --fast"]
)
def test_the_csv_is_headed_by_them(command):
    run(f"{command} --frames :20 -o out.csv")
    assert Path("out.csv").read_text().startswith("frame,vx (cm/s),vy (cm/s),saturated,lost\n")


def test_a_board_stores_them_and_recalibration_keeps_them():
    run("recalibrate a.spk day.npz -o b.spk")
    with spikelet.connect("sim", "b.spk") as board:
        assert (board.interface.output_names, board.interface.output_units) == (
            ("vx", "vy"),
            ("cm/s", "cm/s"),
        )


def test_the_report_shows_them():
    run("report a.spk day.npz -o a.html")
    assert "vx (cm/s), vy (cm/s)" in Path("a.html").read_text(encoding="utf-8")
