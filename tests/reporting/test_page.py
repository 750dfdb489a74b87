import html
import json
import os
import re
import subprocess
from dataclasses import replace
from datetime import date

import matplotlib
import numpy as np
import pytest
from sklearn.metrics import confusion_matrix
from typer.testing import CliRunner

import spikelet
from populations import choosing, reaching
from spikelet.cli import application
from spikelet.compiler.findings import Findings
from spikelet.decoders import CLASSIFIERS, REGRESSORS
from spikelet.errors import SpikeletError
from spikelet.kernels.targets import CPUS
from spikelet.recordings import Recording
from spikelet.reporting import assessment
from spikelet.reporting import page as page_module

AWKWARD = ("<script>alert(1)</script>", r"$\nonsense{$ & 5$", "_左手")


def run(*words):
    return CliRunner().invoke(application(), ["report", *map(str, words)], catch_exceptions=False).stdout


@pytest.fixture
def only_decoding(monkeypatch):
    """Drawing takes most of the time."""
    drawn = dict.fromkeys(page_module.SECTIONS, ()) | {"decoding": page_module.SECTIONS["decoding"][:3]}
    monkeypatch.setattr(page_module, "SECTIONS", drawn)


@pytest.fixture(scope="module")
def awkward():
    trials = choosing()
    labels = np.array(AWKWARD)[np.arange(len(trials)) % 3]
    names = ("</dd><img src=x>\0", *(f"unit {index}" for index in range(11)))
    trials = replace(trials, rates=trials.rates * (np.arange(12) > 0), labels=labels, channel_names=names)
    return spikelet.train(trials, "kmeans"), replace(trials, source="/home/someone/<b>day&1.npz")


@pytest.mark.parametrize("decoder", REGRESSORS)
def test_every_regressor_gets_traces(decoder, page_of, only_decoding):
    page = page_of(spikelet.train(reaching(200), decoder, force=True, refit=False), reaching(100, seed=1))
    assert {"true", "decoded"} <= {*page.figures["Decoded against true"]}
    assert "layer 1" in page.text


@pytest.mark.parametrize("decoder", [name for name in CLASSIFIERS if name != "gru"])
def test_every_classifier_gets_its_confusion_matrix(decoder, page_of, only_decoding):
    model, trials = (
        spikelet.train(choosing(depth=0.2), decoder, holdout=0.3, force=True),
        choosing(depth=0.2, seed=1),
    )
    counts = confusion_matrix(trials.labels, model.predict(trials, fixed=True))
    shown = [int(text) for text in page_of(model, trials).figures["Confusion matrix"] if text.isdigit()]
    assert shown == counts[counts > 0].tolist()


def test_clusters_without_labels_show_the_chosen_d_and_k(page_of):
    unlabelled = replace(choosing(depth=1), labels=None)
    figures = page_of(spikelet.train(unlabelled, "kmeans", components=4), unlabelled).figures
    assert "D = 4" in figures["Scree plot"]
    assert "K = 3" in figures["Score against K"]
    assert "(centroid)" in figures["Clusters"]
    assert figures["Answers"].count("30") == 3


def test_names_stay_text_in_the_page_and_its_figures(awkward, page_of):
    with matplotlib.rc_context({"text.usetex": True}):  # as a user's own matplotlibrc may have it
        page = page_of(*awkward, name=r"C:\Users\someone\<i>.spk")
    for figure in ("Confusion matrix", "Clusters"):
        assert {"<script>ale…)</script>", *AWKWARD[1:]} <= {*page.figures[figure]}
    for name in (*AWKWARD, r"</dd><img src=x>\x00", "<i>.spk on <b>day&1.npz"):
        assert name in page.text
    assert "someone" not in page.html


def test_names_of_outputs_and_channels_stay_text(page_of):
    names = tuple(f"${index}^$" for index in range(3))
    recording = replace(reaching(channels=3), channel_names=names, target_names=AWKWARD[:2])
    figures = page_of(spikelet.train(recording, "ole"), recording).figures
    assert any(text.startswith(AWKWARD[1]) for text in figures["Decoded against true"])
    assert {text.split()[0] for text in figures["Tuning curves"]} >= {*names}


def test_chromium_draws_every_figure_and_fetches_nothing(awkward, chromium, parse, tmp_path):
    spikelet.report(*awkward, tmp_path / "report.html")
    written = parse((tmp_path / "report.html").read_text(encoding="utf-8"))
    links = [value for _, found in written.tags for name, value in found.items() if name in ("src", "href")]
    assert all(link.startswith("data:") for link in links)
    assert "script" not in dict(written.tags)
    # The page forbids scripts, so it is measured from a frame around it.
    frame = f'<meta charset="utf-8"><iframe srcdoc="{html.escape(written.html)}" width="400"'
    frame += """ onload="
        const page = this.contentDocument, root = page.documentElement;
        document.body.textContent = JSON.stringify({
            drawn: [...page.images].filter(image => image.naturalWidth).map(image => image.alt),
            overflow: root.scrollWidth - root.clientWidth,
            fetched: this.contentWindow.performance.getEntriesByType('resource').length,
        })"></iframe>"""
    (tmp_path / "frame.html").write_text(frame, encoding="utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync dump-dom"
    flags += " no-sandbox" * (os.name == "posix" and os.geteuid() == 0)
    command = [chromium, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    shown = subprocess.run(
        [*command, (tmp_path / "frame.html").as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    )
    assert json.loads(parse(shown.stdout).text) == {"drawn": [*written.figures], "overflow": 0, "fetched": 0}
    assert len(written.figures) == 8


def test_a_model_that_remembers_little_says_what_is_left_out(cursor, page_of, only_decoding):
    page = page_of(replace(cursor, head_findings=(Findings(damaged=("chosen", "scree")),)), reaching())
    assert "malformed: chosen, scree." in page.text
    assert "keeps no record of its training frames" in page.text


def test_one_frame_is_enough_for_a_page(cursor, chooser, page_of):
    assert "Decoded outputs" in page_of(cursor, reaching().rates[0]).figures
    too_short = Recording(np.ones((1, 12), int), labels=np.array(["up"]), bin_s=0.05, unit="counts")
    assert "as long as the classifier's window" in page_of(chooser, too_short).text


def test_labels_that_the_model_lacks_are_pooled(chooser, page_of, only_decoding):
    trials = replace(choosing(900), labels=np.arange(900))
    assert "(others)" in page_of(chooser, trials).figures["Confusion matrix"]


def test_a_vast_recording_makes_a_small_page(page_of):
    some = reaching(500, 1024)
    model = spikelet.compile(np.random.default_rng(0).normal(size=(2, 1024)), some)
    page = page_of(model, np.tile(some.rates.astype(np.uint8), (200, 1)))
    assert "100,000 frames" in page.text
    assert "in 20 evenly spread stretches" in page.text
    assert len(page.html) < 1_000_000


def test_a_failure_leaves_the_old_page(cursor, tmp_path, monkeypatch):
    (tmp_path / "report.html").write_text("old")
    monkeypatch.setattr(page_module, "_render", lambda *_: "half\ud800")  # which cannot be encoded
    with pytest.raises(UnicodeError):
        spikelet.report(cursor, reaching(), tmp_path / "report.html")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_the_command_reports_on_a_real_recording(data, parse, tmp_path, monkeypatch):
    monkeypatch.setattr(assessment, "CPUS", CPUS)
    source, output = data / "s1_reaching.npz", tmp_path / "report.html"
    spikelet.train(spikelet.read(source)[:8000], "wiener", history=10).save(model := tmp_path / "cursor.spk")
    result = json.loads(run(model, source, "--frames", "8000:10000", "-o", output, "--json"))
    page = parse(output.read_text(encoding="utf-8"))
    assert (result["verdict"]["status"], result["frames"]) == ("pass", 2000)
    assert "cursor.spk on s1_reaching.npz" in page.text
    assert str(data) not in page.html
    assert str(tmp_path) not in page.html
    assert [cost["unit"] for cost in result["costs"].values()] == 2 * ["cycles"] + 2 * ["instructions"]
    assert all(cost["ram_bytes"] > 1040 for cost in result["costs"].values())  # a byte for each weight


def test_no_input_is_overwritten(cursor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cursor.save("cursor.spk")
    np.save("rates.npy", reaching().rates)
    np.save("targets.npy", reaching().targets)
    for name in ("cursor.spk", "rates.npy", "targets.npy"):
        with pytest.raises(SpikeletError, match="is an input"):
            run("cursor.spk", "rates.npy", "--targets", "targets.npy", "-o", tmp_path / name)
    with pytest.raises(SpikeletError, match="is an input"):
        spikelet.report(cursor, spikelet.read("rates.npy"), "rates.npy")


def test_the_page_says_where_the_model_came_from_and_what_it_beat(page_of, only_decoding):
    data = replace(reaching(600), source="/home/someone/day1.npz")
    page = page_of(spikelet.compare(data, decoders=["ole", "wiener"]).best(), reaching(seed=1))
    assert f"Trained {date.today().isoformat()}, on 600 frames" in page.text
    assert "spikelet train day1.npz --decoder wiener" in page.text
    assert re.search(r"The comparison that chose it .* wiener[^(]* \(chosen\) 0\.\d{4} .* ole 0\.", page.text)
    assert "someone" not in page.html


def test_each_head_of_a_combined_model_has_its_own_part(cursor, page_of):
    def with_labels(recording):
        return replace(recording, labels=np.where(recording.targets[:, 0] > 30, "right", "left"))

    side = spikelet.train(replace(with_labels(reaching(1000)), targets=None), "lda")
    page = page_of(spikelet.combine(cursor, side), with_labels(reaching(seed=1)))
    assert {"Decoded against true", "Trajectories", "Confusion matrix"} <= {*page.figures}
    assert page.text.count("Cost on a board") == 1
    assert "in head 0 (wiener), it beats guessing" in page.text
    assert "in head 1 (lda), it beats guessing" in page.text


def test_the_page_counts_in_an_esp32s_uart_console(cursor, page_of, only_decoding):
    text = page_of(cursor, reaching(1000)).text
    milliseconds = int(text.partition("the console adds up to ")[2].split()[0])
    assert 12 <= milliseconds <= 16  # a tick of 10 ms, and 23 to 70 bytes at 115,200 baud
    assert "such a board cannot keep pace" not in text
