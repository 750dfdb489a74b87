"""The wheel alone is enough: installed outside the checkout, it runs the demo and flashes a board."""

import json
import os
import subprocess
import sys
from pathlib import Path

import spikelet
from populations import reaching

ROOT = Path(__file__).parents[1]


def test_a_built_wheel_runs_the_demo_and_flashes(tmp_path, pico):
    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, env=environment, text=True)

    python("-m", "build", "--no-isolation", "--outdir", "dist", ROOT)  # through an sdist
    (wheel,) = tmp_path.glob("dist/*.whl")
    python("-m", "pip", "install", "--quiet", "--no-deps", "--no-index", "--target", "site", wheel)
    for package in "spikelet", "spikelet_device", "spikelet_wire":
        assert python("-c", f"import {package}; print({package}.__file__)").startswith(str(tmp_path))

    found = json.loads(python("-m", "spikelet", "demo", "--json", "--save", "reach.npz"))["verify"]
    assert (found["board_frames_differing"], found["fixed_score"] > 0.8) == (0, True)
    spikelet.train(reaching(), "ole").save(tmp_path / "a.spk")
    assert "decodes from power-up" in python("-m", "spikelet", "flash", "a.spk", "--port", pico.port)
    assert list(tmp_path.glob("site/spikelet/reporting/**/*.html*"))
