"""spikelet predict, verify, profile and export"""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from spikelet.cli import options
from spikelet.cli.data_options import Picks, picking_data
from spikelet.cli.options import DataFile, ModelFile, load_model, load_with_data
from spikelet.cli.output import Json, show, working
from spikelet.files import check_output_path

if TYPE_CHECKING:
    from spikelet.evaluation.profile import Profile


@picking_data
@options.tuning
def predict(
    model_file: ModelFile,
    data: DataFile,
    picks: Picks,
    settings: options.Settings,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="OUT.csv", help="Default: standard output.")
    ] = None,
    fixed: Annotated[bool, typer.Option("--fixed", help="Compute what a board would, bit for bit.")] = False,
) -> None:
    """Decode a recording on the desktop, with the float reference or the integer interpreter.

    Example: spikelet predict cursor.spk day2.npz --fixed -o out.csv
    """
    from spikelet.compiler import Tuning
    from spikelet.live import write_answers
    from spikelet.recordings import files_named

    check_output_path(output, model_file, data, *files_named(picks))
    model, recording = load_with_data(model_file, data, picks, behaviour=False)
    outputs = model.run(recording, fixed, Tuning(**settings))
    write_answers(
        output, model.interface.headings, model.interface.class_columns, outputs.values, outputs.saturated
    )


@picking_data
def verify(
    model_file: ModelFile,
    data: DataFile,
    picks: Picks,
    port: Annotated[
        str | None,
        typer.Option("--port", metavar="PORT", help="Also check this board, or sim, frame by frame."),
    ] = None,
    cpu: options.Cpu = "m0plus",
    max_ram: options.MaxRam = None,
    as_json: Json = False,
) -> None:
    """Hold fixed point against float, and a board against fixed point. Exits with 1 if either is off.

    Example: spikelet verify cursor.spk day2.npz --port /dev/ttyACM0
    """
    from spikelet.board import connect
    from spikelet.evaluation import verification

    model, recording = load_with_data(model_file, data, picks, behaviour=True)
    if max_ram is not None:
        from spikelet.board.ram_budget import with_max_ram  # which loads the back ends

        model = with_max_ram(model, max_ram)
    with ExitStack() as stack:
        board = None if port is None else stack.enter_context(connect(port, model, cpu))
        advance = stack.enter_context(working("Verifying", len(recording)))
        found = verification.verify(model, recording, board, advance)
    show(found.as_json(), as_json, found.lines())
    if found.faults:
        raise typer.Exit(1)


@picking_data
def profile(
    model_file: ModelFile,
    data: DataFile,
    picks: Picks,
    cpu: options.Cpu = "m0plus",
    max_ram: options.MaxRam = None,
    as_json: Json = False,
) -> None:
    """Count a model's cycles or instructions, RAM and flash in an emulator, before flashing.

    Example: spikelet profile cursor.spk day1.npz --cpu m4
    """
    from spikelet.evaluation import profile

    cost = profile.profile(*load_with_data(model_file, data, picks, behaviour=False), cpu, max_ram)
    show({"cpu": cpu, **asdict(cost)}, as_json, profile_lines(cost, cpu))


def export(
    model_file: ModelFile,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new or empty folder.")],
    cpu: Annotated[
        str, typer.Option(metavar="m0plus|m4|rv32|xtensa|c", help="The board's CPU, or c for C source.")
    ] = "m0plus",
    max_ram: options.MaxRam = None,
    link: options.Link = "console",
    bin_ms: options.SlidingBins = None,
    as_json: Json = False,
) -> None:
    """Write the files that flash would install, or C source, and the tables for NumPy and MATLAB.

    Example: spikelet export cursor.spk --cpu m0plus -o cursor-files
    """
    from spikelet.board import bundle

    model = load_model(model_file, bin_ms)
    written = list(map(str, bundle.export(model, output, cpu, cast(Any, link), max_ram)))
    to_copy = f"Copy what is in {output / 'board'} to the board's root."
    show(
        {"files": written},
        as_json,
        [*written, "Add the two C files to your project." if cpu == "c" else to_copy],
    )


def profile_lines(cost: "Profile", cpu: str) -> Iterator[str]:
    yield (
        f"Kernel on {cpu} (emulated): {cost.cycles_mean:,.0f} {cost.unit} a frame on average, "
        f"and at most {cost.cycles_worst:,} for any input."
    )
    yield f"RAM: {cost.ram_bytes / 1024:.1f} KB beside the runtime."
    if cost.least_ram_bytes < cost.ram_bytes:
        yield f"With --max-ram {math.ceil(cost.least_ram_bytes / 1024)}K it takes less, and runs slower."
    yield f"Flash: {cost.flash_bytes / 1024:.1f} KB in all."
