"""The manual's commands and programs run as written, with an emulated Pico on the port that they name."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from spikelet.cli import application
from spikelet.recordings.synthetic import synthetic

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def follow(page, port):
    """Run a page's `spikelet` commands and Python blocks in order. Gives the commands' output."""
    text, printed, names = (ROOT / page).read_text(encoding="utf-8").replace("/dev/ttyACM0", port), "", {}
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if language == "python":
            exec(block, names)
        for line in re.findall(r"^spikelet (.*)", block, re.MULTILINE):
            result = CliRunner().invoke(
                application(), shlex.split(line, comments=True), catch_exceptions=False
            )
            assert result.exit_code == 0, f"spikelet {line}\n{result.output}"
            printed += result.stdout
    return printed, names


def now_and_as_released(page):
    return pytest.mark.parametrize("page", [page, f"tests/first_release/{Path(page).name}"])


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def two_days():
    recording = synthetic(6400)
    for name, day in ("day1", recording[:6000]), ("day2", recording[6000:]):
        np.savez(name, rates=day.rates, targets=day.targets, bin_s=day.bin_s)


@now_and_as_released("README.md")
def test_the_readme(pico, two_days, page):
    printed, names = follow(page, pico.port)
    assert "Board: 0 of 400 frames differ" in printed
    assert names["velocity"].shape == (2,)


@now_and_as_released("docs/tutorial.md")
def test_the_tutorial(pico, page):
    printed, _ = follow(page, pico.port)
    assert (
        printed.count("Board: 0 of 1,200 frames differ") == 3
    )  # the demo's, the board's and the simulator's
    assert Path("tuned.csv").read_text() == Path("offline.csv").read_text() != Path("out.csv").read_text()


@now_and_as_released("docs/api.md")
def test_the_api_page(two_days, page):
    _, names = follow(page, "sim")
    assert names["fixed"].shape == names["reference"].shape == (1200, 2)
    assert len(Path("out.csv").read_text().splitlines()) == 6001


def test_the_session_page(pico):
    printed, names = follow("docs/session.md", pico.port)
    times_s = [float(line.split()[-2]) for line in printed.splitlines() if line.startswith("Time to target")]
    _assisted, refitted, _on_the_pico, drifted, debiased, corrected = times_s
    assert drifted > 2 * refitted
    assert max(debiased, corrected) < 1.3 * refitted
    assert printed.count("The subject is simulated") == 6
    assert Path("refit.html").read_text().count("<polyline") > 10
    assert names["run"].success_rate == 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = (page.parent / name if name else page).read_text(encoding="utf-8")
        headings = re.findall(r"^#+ (.*)", target, re.MULTILINE)
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings
        ]
