"""Any fixed-point program as plain C loops over the same tables, at the same widths.

With `checks` on, it also judges and clamps its input, and limits its outputs, as a kernel does. It never has
restarts or run-time settings.
"""

from collections.abc import Callable

import numpy as np

from benchmarks import firmware
from benchmarks.firmware import c_type, table, variable
from benchmarks.network import WrongAnswer
from spikelet.arrays import Array
from spikelet.compiler import operations as layers
from spikelet.compiler.calibration import FULL_SCALE, UNIT_BITS
from spikelet.compiler.class_columns import CERTAIN
from spikelet.compiler.operations.softmax import RECIPROCAL_BITS
from spikelet.compiler.output_stages import ContinuousStage
from spikelet.compiler.program import Program
from spikelet.compiler.shaping import WEIGHT_BITS
from spikelet.compiler.steps import RATES
from spikelet.simulator.core import Cpu

Product = Callable[[layers.Matrix, str, str], str]  # C for a matrix, given its input's and its result's names
_INPUT_NAMES = "x", "second", "third"


def loop(layer: layers.Matrix, given: str, result: str) -> str:
    return rows(
        layer, result, f"for (int i = 0; i < {layer.weights.shape[1]}; i++) sum += w[i] * {given}[i];"
    )


def rows(layer: layers.Matrix, result: str, summing: str) -> str:
    """`summing` adds to `sum` the products of one row, `w`."""
    outputs, inputs = layer.weights.shape
    return f"""
        {table("weights", layer.weights, f"int{layer.bits}")} {table("bias", layer.bias, "int32")}
        const int{layer.bits}_t *w = weights;
        for (int o = 0; o < {outputs}; o++, w += {inputs}) {{
            int32_t sum = bias[o];
            {summing}
            {result}[o] = sum;
        }}"""


def cycles(cpu: Cpu, program: Program, frames: Array) -> tuple[int, int]:
    """For a frame without the checks, and then for one with them. Their time hardly depends on the input."""
    pairs = (frames[start : start + 2] for start in range(len(frames) - 1))
    ordinary = next(pair for pair in pairs if not program.run(pair)[1].any())  # so the checks change nothing
    built = firmware.build(cpu, source(program, checks="frames++"))
    (plain, checked), answers = built.measure(ordinary, program.outputs, "int32")
    if not np.array_equal(answers, program.run(ordinary)[0]):
        raise WrongAnswer("The plain C program differs from the interpreter.")
    return int(plain), int(checked)


def source(program: Program, checks: str = "0", product: Product = loop) -> str:
    """`checks` is a C expression, which may use the variable `frames`."""
    types = {name: c_type(values.cell.value) for name, values in program.ranges.items()}
    types[program.sources[0]] = "int32_t"
    arrays = {node.name: f"values{n}" for n, node in enumerate(program.nodes)}
    arrays |= {RATES: "input", program.sources[0]: "output"}
    functions, steps, updates = ["static int frames; int saturated;"], [], []
    for n, node in enumerate(program.nodes):
        layer, width = node.operation, len(program.ranges[node.name])
        first = layer.initial if isinstance(layer, layers.FixedState) else np.zeros(1)
        first = np.tile(layer.fill, layer.length) if isinstance(layer, layers.Delay) else first
        functions.append(variable(f"values{n}", first, types[node.name][:-2]).replace("[]", f"[{width}]"))
        if isinstance(layer, layers.FixedState):
            updates.append(f"memcpy(values{n}, {arrays[node.inputs[0]]}, sizeof values{n});")
            continue
        takes = [
            f"const {types[name]} *{letter}" for name, letter in zip(node.inputs, _INPUT_NAMES, strict=False)
        ]
        inputs = len(program.ranges[node.inputs[0]]) if node.inputs else 0
        functions.append(f"""
            __attribute__((noinline)) static void layer{n}({", ".join([*takes, f"{types[node.name]} *y"])}) {{
                enum {{ INPUTS = {inputs}, OUTPUTS = {width} }};
                {_body(layer, len(node.inputs), product)}
            }}""")
        steps.append(f"layer{n}({', '.join(arrays[name] for name in (*node.inputs, node.name))});")
    return f"""{"".join(functions)}
        __attribute__((noinline)) static void check_input({types[RATES]} *x) {{ {_input_checks(program)} }}
        __attribute__((noinline)) static void limit_output(int32_t *y) {{ {_output_limits(program)} }}
        void decode(const void *input, void *output) {{
            int checks = {checks};
            if (checks) check_input((void *)input);
            {" ".join(steps + updates)}
            if (checks) limit_output(output);
        }}"""


def _input_checks(program: Program) -> str:
    guard, each = program.guard, f"for (int i = 0; i < {program.channels}; i++)"
    clamping = f"{each} {{ int32_t value = x[i]; {_clamp(program.low, program.high)} x[i] = value; }}"
    text = "saturated = 0;"
    if guard:
        text += "".join(f"x[{channel}] = 0;" for channel in guard.unread)
        cell = program.inputs.cell.value
        text += f"""
            {table("ceilings", guard.ceilings, cell)} {table("stand_in", guard.stand_in, cell)}
            int32_t total = 0, wild = 0;
            {each} {{ int32_t size = x[i] ^ x[i] >> 15; total += size; if (size > ceilings[i]) wild = 1; }}
            if (wild || total < {guard.least_total} || total > {guard.greatest_total}) {{
                memcpy(x, stand_in, sizeof stand_in); saturated++;
            }}"""
    return text + ("" if (program.low, program.high) == program.inputs.cell.limits else clamping)


def _output_limits(program: Program) -> str:
    """Of a speed past its limit, this only takes note. An ordinary frame would not get further."""
    (stage,) = program.stages
    if not isinstance(stage, ContinuousStage) or not stage.envelope:
        return ""
    return f"""
        {table("limits", stage.envelope.limits, "int16")} {table("weights", stage.speed_weights, "int32")}
        int32_t squares = 0;
        for (int o = 0; o < {program.outputs}; o++) {{
            int32_t value = y[o]; {_clamp("-limits[o]", "limits[o]")} y[o] = value;
            value = value * weights[o] >> {WEIGHT_BITS}; squares += value * value;
        }}
        saturated += squares > {stage.envelope.speed_limit**2};"""


def _clamp(low: int | str, high: int | str) -> str:
    below = f"if (value < {low}) value = {low}, saturated++;"
    return f"{below} else if (value > {high}) value = {high}, saturated++;"


def _body(layer: layers.Layer, inputs: int, product: Product) -> str:
    each = "for (int o = 0; o < OUTPUTS; o++)"
    match layer:
        case layers.Matrix():
            return product(layer, "x", "y")
        case layers.Rescale():
            return _rescale(layer, "x")
        case layers.Taps(fill):
            pending = np.cumsum(fill[:0:-1], axis=0)[::-1]
            return f"""
                {variable("pending", np.vstack([pending, 0 * fill[0]]), "int32")}
                {each} y[o] = x[o] + pending[o];
                for (int i = OUTPUTS; i < INPUTS; i++) pending[i - OUTPUTS] = x[i] + pending[i];"""
        case layers.Delay():
            return """
                for (int o = OUTPUTS - 1; o >= INPUTS; o--) y[o] = y[o - INPUTS];
                for (int i = 0; i < INPUTS; i++) y[i] = x[i];"""
        case layers.FixedFeedback(matrix, rescale, initial):
            both = np.append(np.zeros(matrix.weights.shape[1] - len(initial)), initial)
            return f"""
                {variable("both", both, "int16")}
                int32_t sums[OUTPUTS];
                for (int i = 0; i < INPUTS; i++) both[i] = x[i];
                {{ {product(matrix, "both", "sums")} }} {_rescale(rescale, "sums")}
                {each} both[INPUTS + o] = y[o];"""
        case layers.Lookup(entries, start, bits):
            return f"""
                {table("entries", entries, "int16")}
                {each} {{
                    int32_t place = x[o] - ({start}), i = place >> {bits};
                    int32_t rise = (entries[i + 1] - entries[i]) * (place & {(1 << bits) - 1});
                    y[o] = entries[i] + ((rise + {1 << bits >> 1}) >> {bits});
                }}"""
        case layers.FixedProduct(left, right):
            return f"""
                {table("left", left, "int16")} {table("right", right, "int16")}
                {each} y[o] = x[left[o]] * (right[o] < 0 ? 1 : x[right[o]]);"""
        case layers.Constant(values):
            return f"{table('values', values, 'int32')} {each} y[o] = values[o];"
        case layers.Accumulate(gain, shift, product_shift):
            term = f"(second[o] * third[o] >> {product_shift})" if inputs > 2 else "second[o]"
            scaled = term if (gain == 1).all() else f"{term} * gains[o]"
            tables = table("gains", gain, "int32") + table("shifts", shift, "uint8")
            return f"{tables} {each} y[o] = x[o] + ({scaled} >> shifts[o]);"
        case layers.FixedBlend():
            change = f"(second[o] - third[o]) * x[o] + {1 << UNIT_BITS >> 1}"
            return f"{each} y[o] = third[o] + (({change}) >> {UNIT_BITS});"
        case layers.Gaps(bits, widest):
            return f"""
                int32_t best = x[0];
                {each} if (x[o] > best) best = x[o];
                {each} {{ int32_t gap = (best - x[o]) >> {bits}; y[o] = gap < {widest} ? gap : {widest}; }}"""
        case layers.Shares():
            bits = RECIPROCAL_BITS - UNIT_BITS
            return f"""
                uint32_t total = 0;
                {each} total += x[o];
                int32_t reciprocal = {1 << RECIPROCAL_BITS} / (total < {FULL_SCALE} ? {FULL_SCALE} : total);
                {each} y[o] = (x[o] * reciprocal + {1 << bits >> 1}) >> {bits};"""
        case layers.FixedSelect(indices):
            return f"{table('indices', indices, 'int16')} {each} y[o] = x[indices[o]];"
        case layers.FixedChoose(classes, odds, shift, reject):
            return f"""
                {table("classes", classes, "int16")} {table("odds", odds, "int16")}
                int best = 0; uint32_t own = 0, all = 0;
                for (int i = 1; i < INPUTS; i++) if (x[i] > x[best]) best = i;
                for (int i = 0; i < INPUTS; i++) {{
                    int32_t gap = (x[best] - x[i]) >> {shift}, weight = gap < {len(odds)} ? odds[gap] : 0;
                    all += weight;
                    if (classes[i] == classes[best]) own += weight;
                }}
                y[1] = own * {CERTAIN} / all;
                y[0] = y[1] >= {reject} ? classes[best] : -1;"""
    raise ValueError(f"There is no plain C for a {type(layer).__name__} layer.")


def _rescale(layer: layers.Rescale, given: str) -> str:
    return f"""
        {table("offsets", layer.bias, "int32")} {table("shifts", layer.shift, "uint8")}
        for (int o = 0; o < OUTPUTS; o++) {{
            int32_t value = ({given}[o] + offsets[o]) >> shifts[o];
            y[o] = value < {layer.low} ? {layer.low} : value > {layer.high} ? {layer.high} : value;
        }}"""
