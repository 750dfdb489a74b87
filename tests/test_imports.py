"""Imports point one way, and the quick commands never load the slow libraries."""

import ast
import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import spikelet
from populations import reaching

ROOT = Path(__file__).parents[1]
ORDER = [
    *("errors", "arrays", "files", "html_templates", "lazy", "notebooks", "user_text"),
    *("input_check", "recordings", "inspection", "live"),
    *("compiler", "decoders", "importing", "kernels", "simulator"),
    *("board", "closed_loop", "evaluation", "training", "reporting", "plot", "cli", "__init__", "__main__"),
]
ON_BOTH_SIDES = {"binascii", "spikelet_wire"}
ON_A_BOARD = {
    "array",
    "gc",
    "io",
    "json",
    "machine",
    "micropython",
    "os",
    "select",
    "struct",
    "sys",
    "time",
    "uctypes",
    "vfs",
}


def imports(node):
    """Of any depth, except those that only a type checker sees."""
    match node:
        case ast.If(test=ast.Name("TYPE_CHECKING")):
            return
        case ast.Import(names):
            yield from (name.name for name in names)
        case ast.ImportFrom(module, names):
            yield from (f"{module}.{name.name}" for name in names)
    for child in ast.iter_child_nodes(node):
        yield from imports(child)


def imported_by(folder):
    return {
        (path, name)
        for path in (ROOT / folder).rglob("*.py")
        for name in imports(ast.parse(path.read_bytes()))
    }


def test_the_host_imports_only_down_the_flow():
    found = [(path, name) for path, name in imported_by("host") if name.startswith("spikelet.")]
    assert len(found) > 100
    for path, name in found:
        own = Path(path.relative_to(ROOT / "host/spikelet").parts[0]).stem
        assert ORDER.index(name.split(".")[1]) <= ORDER.index(own), f"{path} imports {name}"


@pytest.mark.parametrize(
    ("folder", "allowed"),
    [("shared", ON_BOTH_SIDES), ("device", ON_BOTH_SIDES | ON_A_BOARD | {"spikelet_device"})],
)
def test_what_runs_on_a_board_imports_only_what_a_board_has(folder, allowed):
    assert {name.split(".")[0] for _, name in imported_by(folder)} <= allowed


@pytest.mark.parametrize(
    "command",
    [
        *("--help", "boards", "flash a.spk --port sim", "stream a.npz --port sim --model a.spk --fast"),
        *("predict a.spk a.npz", "verify a.spk a.npz", "recalibrate a.spk a.npz -o b.spk"),
    ],
)
def test_quick_commands_load_no_slow_library(tmp_path, command):
    spikelet.train(reaching(), "ole").save(tmp_path / "a.spk")
    np.savez(tmp_path / "a.npz", rates=reaching().rates[:400], bin_s=0.05)
    arguments = [sys.executable, "-X", "importtime", "-m", "spikelet", *command.split()]
    lines = subprocess.run(
        arguments, cwd=tmp_path, capture_output=True, text=True, check=True
    ).stderr.splitlines()
    loaded = {line.split("|")[-1].strip() for line in lines}
    assert "typer" in loaded
    assert not loaded & {"sklearn", "scipy", "pandas", "h5py", "matplotlib", "pynwb"}


def test_talking_to_a_board_does_not_load_the_compilers_operations():
    program = "import sys; from spikelet.board import connect, stream; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "spikelet.board.board" in loaded
    assert not {"spikelet.compiler.operations", "spikelet.kernels"} & set(loaded)


@pytest.mark.parametrize("package", ["", ".compiler", ".decoders", ".recordings", ".training"])
def test_every_public_name_loads(package):
    module = importlib.import_module(f"spikelet{package}")
    assert all(getattr(module, name) for name in (module.__all__ if package else dir(module)))
    assert not hasattr(module, "absent")
