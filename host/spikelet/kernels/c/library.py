"""A model as one pair of C99 files, with no dependency and no heap."""

from collections.abc import Iterator
from dataclasses import dataclass

import jinja2
import numpy as np

from spikelet.compiler import Model
from spikelet.compiler.bounds import Cell
from spikelet.compiler.program import Program
from spikelet.kernels.arena import offset_of
from spikelet.kernels.c.matrix_functions import initializer
from spikelet.kernels.c.source import CSource, c_type, cell_at
from spikelet.kernels.control_words import HeadWords, lay_out
from spikelet.kernels.history_code import lower_restart
from spikelet.kernels.lowering import lower_step
from spikelet_wire import tables, tuning


@dataclass(frozen=True)
class _Setting:
    name: str
    rule: tuple[int, ...]  # the fields of `rules` in the C source


def c_files(model: Model) -> dict[str, str]:
    interface = model.interface
    return c_files_for(
        model.program,
        decoder=model.decoder,
        digest=model.digest,
        output_names=interface.output_names,
        classes=[(at, list(map(str, head.classes))) for at, head in enumerate(model.heads) if head.classes],
        scalings={"output": interface.outputs}
        | ({} if interface.inputs.is_identity else {"input": interface.inputs}),
        speed_units=[(at, head.speed_unit) for at, head in enumerate(model.heads) if not head.classes],
        bin_s=model.format.bin_s,
    )


def c_files_for(program: Program, **description: object) -> dict[str, str]:
    """`description` is what the templates add to the arithmetic: names, units and scales."""
    code = CSource()
    heads = lay_out(code.arena, program)
    inputs = code.arena.buffer(program.channels, program.inputs.cell)
    states = code.arena.blank(4).as_words()
    with code.function("restart"):
        lower_restart(code, states[0])
    with code.function("step"):
        lower_step(code, program, inputs, heads)
    code.arena.list_states(states)

    facts = description | {
        "program": program,
        "input_type": c_type(inputs.cell),
        "inputs": cell_at(inputs[0]),
        "image": initializer(np.frombuffer(code.arena.image, Cell.I32.value)),
        "memory_bytes": len(code.arena.image),
        "functions": code.functions,
        "settings": list(_settings(program, heads)),
        "first_setting": offset_of(heads[0].settings) // 4,
        "words": tables,
    }
    return {
        name: _TEMPLATES.get_template(f"{name}.jinja").render(facts) for name in ("decoder.h", "decoder.c")
    }


def _settings(program: Program, heads: list[HeadWords]) -> Iterator[_Setting]:
    for number, (stage, words) in enumerate(zip(program.stages, heads, strict=True)):
        first_estimate = offset_of(words.bias) // 4
        for name in tuning.NAMES[stage.kind]:
            neutral, least, greatest, _ = tuning.RULES[name]
            estimates = len(program.ranges[stage.source]) if name == "debias" else 0
            label = name.upper() + (f"_{number}" if len(heads) > 1 else "")
            yield _Setting(label, (neutral, least, greatest, first_estimate, estimates))


def _string(text: str) -> str:
    """A literal in which nothing of the user's text is code."""
    plain = (chr(byte) if chr(byte).isalnum() and byte < 128 else f"\\{byte:03o}" for byte in text.encode())
    return '"' + "".join(plain).replace("\\137", "_") + '"'


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("spikelet.kernels.c", "."), trim_blocks=True, keep_trailing_newline=True
)
_TEMPLATES.filters |= {"string_literal": _string, "initializer": initializer}
_TEMPLATES.tests["contains"] = str.__contains__
