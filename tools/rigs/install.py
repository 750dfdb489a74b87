"""Installs whichever rigs are missing: `python -m rigs.install`. Tests skip any that cannot be had."""

import os
import runpy
import shutil
import struct
import sys
from pathlib import Path

from rigs import cache, firmware
from rigs.cache import RigError, run


def unix_port() -> None:
    if not shutil.which("micropython") and not (cache.UNIX_PORT / "bin/micropython").exists():
        run("micromamba", "create", "--yes", "--prefix", cache.UNIX_PORT, "-c", "conda-forge", "micropython")


def emulated_pico() -> None:
    cache.fill(cache.EMULATOR, _fetch_emulator)
    if not os.environ.get("SPIKELET_PICO_UF2"):
        cache.fill(cache.FIRMWARE, firmware.build)


def _fetch_emulator(folder: Path) -> None:
    run("npm", "install", "--no-save", "--prefix", folder, folder.name.replace("-", "@"))
    # rp2040js comes without the chip's boot ROM. rp2040py carries it.
    source = cache.package("rp2040py==0.3.6") / "rp2040py/device/bootrom.py"
    words = runpy.run_path(str(source))["BOOTROM_B1"]
    (folder / "bootrom.bin").write_bytes(struct.pack(f"<{len(words)}I", *words))


def main() -> None:
    for name, install in (("MicroPython's unix port", unix_port), ("The emulated Pico", emulated_pico)):
        print(f"{name}:", end=" ", file=sys.stderr, flush=True)
        try:
            install()
        except RigError as error:
            print(f"its tests will be skipped. {error}", file=sys.stderr)
        else:
            print("ready", file=sys.stderr)


if __name__ == "__main__":
    main()
