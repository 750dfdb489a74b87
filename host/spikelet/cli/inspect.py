"""spikelet inspect"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from spikelet.cli.data_options import Picks, picking_data
from spikelet.cli.output import Json, show, table


@picking_data
def inspect(
    file: Annotated[Path, typer.Argument(help="A recording, or a .spk model.")],
    picks: Picks,
    as_json: Json = False,
) -> None:
    """List what a recording or a model holds, and suggest a train command.

    Example: spikelet inspect day1.mat
    """
    if file.suffix.lower() == ".spk":
        from spikelet.compiler import Model

        summary = Model.load(file).summary()
        rows = [
            (name, ", ".join(map(str, value)) if isinstance(value, list) else value)
            for name, value in summary.items()
            if value is not None
        ]
        show(summary, as_json, table(("model", str(file)), rows))
        return

    from spikelet import recordings
    from spikelet.recordings.variables import shape_text

    contents = recordings.inspect(file, **picks)
    entries = ((entry.name, shape_text(entry.shape), entry.type) for entry in contents.variables)
    lines = [*table(("variable", "shape", "type"), entries), "", *contents.notes]
    if contents.command:
        width = f" of {contents.bin_s * 1000:g} ms" if contents.bin_s else ""
        unit = f", in {contents.unit}" if contents.unit else ""
        lines += [
            f"This command reads {contents.frames:,} frames{width} by {contents.channels} channels{unit}:",
            f"  {contents.command}",
        ]
    show(asdict(contents), as_json, lines)
