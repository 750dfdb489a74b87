"""A session cannot be repeated, so nothing that ends it loses it."""

import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from typer.testing import CliRunner

import spikelet
from spikelet.cli import application
from spikelet.errors import SpikeletError
from spikelet.live import Sample, open_recorder
from spikelet.recordings.synthetic import synthetic

RECORDING = synthetic(400, 24)
LINES = "".join(",".join(map(str, row)) + "\n" for row in RECORDING.rates)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spikelet.compile(np.ones((2, 24)), RECORDING).save("model.spk")


def start(record):
    command = f"-m spikelet stream - --port sim --model model.spk -o out.csv --record {record}"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, *command.split()], **pipes, text=True)


def wait_for_answers(path, frames):
    deadline = time.monotonic() + 120
    while not path.exists() or path.read_text().count("\n") <= frames:
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("ending", "recording", "answers"),
    [(signal.SIGHUP, "day.npz", "out.csv"), (signal.SIGKILL, "day.partial.csv", "out.partial.csv")],
)
def test_a_signal_leaves_every_frame(tmp_path, ending, recording, answers):
    with start("day.npz") as child:
        child.stdin.write(LINES)
        child.stdin.flush()
        wait_for_answers(tmp_path / "out.partial.csv", 400)
        child.send_signal(ending)
        child.wait(60)
    assert {path.name for path in tmp_path.iterdir()} == {"model.spk", recording, answers}
    kept = spikelet.read(recording)
    np.testing.assert_array_equal(kept.rates, RECORDING.rates)
    assert (kept.bin_s, kept.unit) == (0.05, "counts")


@pytest.mark.skipif(sys.platform != "linux", reason="limits a running process")
@pytest.mark.parametrize("record", ["day.npz", "day.csv"])
def test_a_full_disk_leaves_whole_rows_in_every_file(tmp_path, record):
    with start(record) as child:
        child.stdin.write(LINES.partition("\n")[0] + "\n")
        child.stdin.flush()
        wait_for_answers(tmp_path / "out.partial.csv", 1)
        resource.prlimit(child.pid, resource.RLIMIT_FSIZE, (30_000, 30_000))
        _, complaint = child.communicate(LINES.partition("\n")[2], 120)
    assert child.returncode == 1
    assert f"Cannot write {record}: File too large" in complaint
    (kept,) = tmp_path.glob("day.*")
    assert kept.name in complaint
    rates, answered = spikelet.read(kept).rates, (tmp_path / "out.csv").read_text().count("\n") - 1
    assert 100 < answered <= len(rates)
    np.testing.assert_array_equal(rates, RECORDING.rates[: len(rates)])


@pytest.mark.parametrize("name", ["day.npz", "day.csv"])
def test_no_earlier_session_is_overwritten(tmp_path, name):
    (crashed := tmp_path / "day.partial.csv").write_text("crashed")
    notes = []
    for frames in 30, 20, 10:
        with open_recorder(name, RECORDING.format, ("vx", "vy"), None, notes.append) as recorder:
            for frame in range(frames):
                recorder.write(Sample(frame, RECORDING.rates[frame], frame * 0.05), None)
    names = [name.replace(".", word) for word in (".earlier.", ".earlier-2.", ".")]
    assert [len(spikelet.read(name)) for name in names] == [30, 20, 10]
    assert names[0] in notes[0]
    assert crashed.read_text() == "crashed"


@pytest.mark.parametrize(
    "command",
    [
        "train no.npz --decoder ole",
        "compare no.npz",
        *(f"{name} no.spk no.npz" for name in ("predict", "recalibrate", "report")),
        "stream no.npz",
    ],
)
def test_an_unwritable_output_is_found_before_any_input_is_read(command):
    with pytest.raises(SpikeletError, match="Cannot write nowhere/out"):
        CliRunner().invoke(application(), [*command.split(), "-o", "nowhere/out"], catch_exceptions=False)
