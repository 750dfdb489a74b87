"""The files that put a model on a board: the runtime, and one with the kernel, tables and description."""

import math
import struct
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

import mpy_cross

from spikelet.board import linker, slots
from spikelet.board.description import Description
from spikelet.board.pointer import Mouse
from spikelet.board.ram_budget import kernel_that_fits, with_max_ram
from spikelet.compiler import Model, as_model
from spikelet.compiler.storage import to_json
from spikelet.errors import ModelError, SpikeletError
from spikelet.files import PathLike, replacing
from spikelet.kernels import Kernel
from spikelet.kernels.generating import generate_feeder
from spikelet.kernels.targets import Target, target_named
from spikelet_wire import tables
from spikelet_wire.console import HOME

LinkName = Literal["console", "usb"]

LINKS: dict[LinkName, int] = {"console": tables.CONSOLE, "usb": tables.USB}
RUNTIME_RAM_BYTES = 12 * 1024
USB_LINK_RAM_BYTES = 5 * 1024
MOUSE_RAM_BYTES = 6 * 1024


@dataclass(frozen=True, eq=False)
class Bundle:
    target: Target
    link: LinkName
    kernel: Kernel
    decoder: bytes  # the file
    has_mouse: bool

    @property
    def runtime(self) -> bytes:
        return runtime_file(self.link, self.target.architecture, self.has_mouse)

    @property
    def ram_bytes(self) -> int:
        """What the model takes, beside the runtime."""
        return self.kernel.ram_bytes

    @property
    def flash_bytes(self) -> int:
        return sum(map(len, [self.decoder, self.runtime, loader(), slots.AUTOSTART]))


def build(
    model: Model,
    target: Target,
    link: LinkName = "console",
    room: float = math.inf,
    mouse: Mouse | None = None,
) -> Bundle:
    """Where the fast kernel would take more than `room` bytes of RAM, this has the compact one."""
    if link not in LINKS:
        raise SpikeletError(f"There is no link {link!r}. Choose {' or '.join(LINKS)}.")
    kernel, program = kernel_that_fits(model, target, room), model.program
    scaled = not model.interface.inputs.is_identity
    modules = kernel.module + generate_feeder(program, kernel.layout, target.backend, scaled)
    layout, arena = kernel.layout, kernel.arena + (mouse.words(model.interface) if mouse else b"")
    header = struct.pack(
        tables.HEADER,
        len(arena) // 4,
        *(layout.packets, layout.inbox, layout.answer, layout.inputs, layout.answer_bytes),
        *(program.channels, program.inputs.cell.size, scaled),
        *(len(model.heads), tables.MOUSE if mouse else LINKS[link]),
        model.format.bin_s or 0.0,
        model.digest.encode(),
    )
    header += b"".join(struct.pack(tables.HEAD, *head) for head in model.interface.wire_heads)
    content = modules + header + arena + to_json(Description.of(model, mouse)).encode()
    content += b" " * (-len(content) % 4)  # so that it can be sent as words
    content += struct.pack(tables.TRAILER, len(kernel.module), len(modules))
    return Bundle(target, link, kernel, content, bool(mouse))


def export(
    model: Model | PathLike,
    folder: PathLike,
    cpu: str = "m0plus",
    link: LinkName = "console",
    max_ram: int | str | None = None,
) -> list[Path]:
    """Write what a flash would install under `board/`, with the kernel's listing; for `cpu="c"`, C source.

    Either way, `tables.npz` and `tables.mat` hold each layer's integers, scales and float weights.
    """
    from spikelet.compiler.table_files import table_files
    from spikelet.kernels.c.library import c_files

    model, root = with_max_ram(as_model(model), max_ram), Path(folder)
    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise SpikeletError(f"{folder} is already in use. Export into a new or empty folder.")
    if cpu == "c":
        files = {name: text.encode() for name, text in c_files(model).items()}
    else:
        files = _board_files(build(model, target_named(cpu), link))
    files |= table_files(model)
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(root / name) as draft:
            draft.write_bytes(content)
    return sorted(root / name for name in files)


def _board_files(bundle: Bundle) -> dict[str, bytes]:
    return {
        "board/main.py": slots.AUTOSTART.encode(),
        f"board/{slots.LOADER}": loader(),
        f"board/{slots.runtime_path(bundle.runtime)}": bundle.runtime,
        f"board/{slots.decoder_path(1, bundle.runtime, bundle.decoder)}": bundle.decoder,
        "kernel.s": bundle.kernel.assembly.listing.encode(),
    }


def loader() -> bytes:
    """It stays source, so that it can say what is wrong with the rest on any firmware."""
    return linker.source_of(f"{HOME}.__init__").encode()


def compiled_loader() -> bytes:
    return cross_compile(loader().decode(), "__init__", "armv6m")  # bytecode alone suits any CPU


@cache
def runtime_file(link: LinkName, architecture: str, has_mouse: bool = False) -> bytes:
    wanted = "mouse" if has_mouse else link  # the mouse's part holds the USB link too
    leaving_out = [f"{HOME}.{part}" for part in ("usb", "mouse") if part != wanted]
    return linker.link(
        f"{HOME}.server", lambda source: cross_compile(source, "runtime", architecture), leaving_out
    )


@lru_cache(maxsize=32)
def cross_compile(source: str, name: str, architecture: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        written, compiled = Path(folder, "module.py"), Path(folder, "module.mpy")
        written.write_text(source, encoding="utf-8")
        # -O3 drops line numbers, which take RAM.
        options = f"-march={architecture}", "-O3", "-s", name.removesuffix(".mpy")
        process = mpy_cross.run(*options, "-o", compiled, written, stderr=subprocess.PIPE, text=True)
        if complaint := process.communicate()[1] or process.returncode:
            raise ModelError(f"mpy-cross cannot compile {name} for {architecture}: {complaint}")
        return compiled.read_bytes()
