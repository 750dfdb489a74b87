import os
import subprocess
import sys
from pathlib import Path

import pytest

from rigs.pico import firmware_image

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(("ci", "closing"), [("", "3 skipped"), ("true", "3 errors")])
def test_what_is_missing_skips_with_a_reason_but_fails_in_ci(tmp_path, ci, closing):
    (tmp_path / "test_a.py").write_text("def test_data(data): pass\ndef test_pico(pico): pass\n")
    (tmp_path / "test_b.py").write_text("import pytest\npytest.importorskip('no_such_module')\n")
    environment = os.environ | {
        "CI": ci,
        "SPIKELET_DATA": "",
        "XDG_CACHE_HOME": str(tmp_path),
        "PYTHONPATH": os.pathsep.join([str(ROOT / "tests"), str(ROOT / "tools")]),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_ADDOPTS": "",
    }
    command = [sys.executable, "-m", "pytest", "-p", "rig_fixtures", "-rs", "--continue-on-collection-errors"]
    printed = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout
    assert closing in printed.splitlines()[-1]
    assert "SPIKELET_DATA" in printed


def test_a_users_own_uf2_takes_the_place_of_the_build(pico_image, tmp_path, monkeypatch):
    block = bytearray(512)
    block[12:20] = (0x1000_0100).to_bytes(4, "little") + (256).to_bytes(4, "little")
    block[32:288] = range(256)
    (tmp_path / "own.uf2").write_bytes(block)
    monkeypatch.setenv("SPIKELET_PICO_UF2", str(tmp_path / "own.uf2"))
    assert firmware_image()[:768] == b"\xff" * 256 + bytes(range(256)) + b"\xff" * 256
