"""Builds MicroPython for the Raspberry Pi Pico from Debian 13's source packages.

The C source is unpatched. Of the frozen modules, the onewire, dht and neopixel drivers are left out.
"""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import mpy_cross

from rigs.cache import RigError, require, run

_RELEASE = "trixie"
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
_MANIFEST = 'freeze("$(PORT_DIR)/modules")\ninclude("$(MPY_DIR)/extmod/asyncio")\n'
_RP2040_FAMILY = "0xe48bff56"


def build(folder: Path) -> None:
    """Leaves `firmware.uf2`, and `symbols.txt` for profiles."""
    require("apt-get", "dpkg", "arm-none-eabi-gcc", "cmake", "make")
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        _download(work)
        source = _unpack(work)
        built = _compile(source, work)
        converter = [
            sys.executable,
            str(source / "tools/uf2conv.py"),
            "--convert",
            "--family",
            _RP2040_FAMILY,
        ]
        run(*converter, "--base", "0x10000000", "--output", folder / "firmware.uf2", built / "firmware.bin")
        symbols = run("arm-none-eabi-nm", "--numeric-sort", "--defined-only", built / "firmware.elf")
        (folder / "symbols.txt").write_text(symbols)


def _download(work: Path) -> None:
    """Uses the machine's own mirror through a private apt state, which leaves its sources as they are."""
    mirror = re.search(r"'(\S+)/dists/[a-z]+/InRelease'", run("apt-get", "update", "--print-uris"))
    if not mirror:
        raise RigError("apt names no Debian mirror.")
    state = work / "apt"
    for folder in ("lists/partial", "archives/partial"):
        (state / folder).mkdir(parents=True)
    entry = f"[signed-by={_KEYRING}] {mirror[1]} {_RELEASE} main\n"
    (state / "sources.list").write_text(f"deb {entry}deb-src {entry}")
    settings = {
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": state / "lists",
        "Dir::Cache": state,
        "Acquire::Languages": "none",
    }
    apt = ["apt-get", *(f"-o{name}={value}" for name, value in settings.items())]
    run(*apt, "update", "--error-on=any")
    run(*apt, "source", "--download-only", "micropython", "mbedtls", cwd=work)
    run(*apt, "download", "pico-sdk-source", "tinyusb-source", cwd=work)


def _unpack(work: Path) -> Path:
    """Debian ships MicroPython without its submodules, and packages those apart."""
    source = work / "micropython"
    for name, folder in (("micropython", source), ("mbedtls", source / "lib/mbedtls")):
        archive = next(path for path in work.glob(f"{name}_*.orig.tar.*") if path.suffix != ".asc")
        folder.mkdir(parents=True, exist_ok=True)
        run("tar", "-xf", archive, "-C", folder, "--strip-components=1")
    for name in ("pico-sdk", "tinyusb"):
        run("dpkg", "--extract", next(work.glob(f"{name}-source_*.deb")), work / "packages")
        packaged = work / "packages/usr/src" / name
        shutil.copytree(packaged, source / "lib" / name, symlinks=True, dirs_exist_ok=True)
    # The build looks for micropython-lib, though nothing is frozen from it.
    for library in ("micropython", "python-stdlib", "python-ecosys"):
        (source / "lib/micropython-lib" / library).mkdir(parents=True, exist_ok=True)
    (source / "lib/micropython-lib/README.md").touch()
    return source


def _compile(source: Path, work: Path) -> Path:
    (work / "manifest.py").write_text(_MANIFEST)
    # The firmware links libstdc++ and uses none of it. An empty one saves a download of 300 MB.
    run("arm-none-eabi-ar", "rc", work / "libstdc++.a")
    environment = {
        "MICROPY_MPYCROSS": mpy_cross.mpy_cross,
        "CXXFLAGS": "-DPICO_CXX_DISABLE_ALLOCATION_OVERRIDES=1",
        "LDFLAGS": f"-L{work}",
    }
    options = ["-DMICROPY_BOARD=RPI_PICO", "-DPICO_NO_PICOTOOL=1", "-DPICO_BUILD_DOCS=0"]
    options.append(f"-DMICROPY_FROZEN_MANIFEST={work / 'manifest.py'}")
    built = work / "build"
    run("cmake", "-S", source / "ports/rp2", "-B", built, *options, env=environment)
    run("cmake", "--build", built, f"-j{os.cpu_count() or 1}", env=environment)
    return built
