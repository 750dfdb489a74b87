import random
import re

import pytest

from spikelet.kernels.thumb.assembler import LR, PC, SP, Assembler, Label, Register, forms
from spikelet.simulator.core import Core
from spikelet.simulator.cycles import disassemble

R0, R1, R2, R8 = map(Register, (0, 1, 2, 8))
ALIASES = {"sb": "r9", "sl": "r10", "fp": "r11", "ip": "r12"}
ALL_FORMS = [form for group in forms(dsp=True).values() for form in group]


def random_operand(rng, kind, width):
    if kind == "sp":
        return SP
    if kind in "rR":
        return Register(rng.randrange(8 if width == 3 else 13))
    if kind[0] == "n":
        return rng.randrange(1, 1 << width) * int(kind[1:] or 1)
    if kind[0] == "l":
        extra = {"l14": [LR], "l15": [PC]}.get(kind, [])
        return tuple(sorted(rng.sample([*map(Register, range(8 if width < 16 else 13)), *extra], 3)))
    return 2 * (rng.randrange(1 << width) - (1 << width - 1) * (kind == "d"))


def words(text):
    found = re.findall(r"-?\w+", text.replace(".w", ""))
    return [int(word, 0) if word.lstrip("-")[0].isdigit() else ALIASES.get(word, word) for word in found]


@pytest.mark.parametrize("form", ALL_FORMS, ids=lambda form: form.syntax)
def test_every_form_reads_back_through_capstone(form):
    rng, address = random.Random(form.syntax), 0x1000_0000
    for _ in range(40):
        operands = [
            random_operand(rng, *field) for field in zip(form.kinds, map(len, form.fields), strict=True)
        ]
        if "!" in form.syntax and operands[0] in operands[1]:
            continue  # Arm leaves this undefined
        instruction = form.encode(operands)
        (read,) = disassemble(instruction.code, address)
        expected = words(instruction.text)
        if form.kinds[-1] in "df":
            expected[-1] += address + 4
        if read.mnemonic == "muls":
            expected.append(expected[1])
        assert words(f"{read.mnemonic} {read.op_str}") == expected


@pytest.mark.parametrize(
    "instruction",
    [("smlad", R0, R1, R2, R0), ("cbz", R0, 4), ("movw", R0, 300), ("adds", R8, 1), ("ldr", R0, R1, 128)],
)
def test_what_the_m0_lacks_is_refused(instruction):
    with pytest.raises(ValueError, match="This CPU has no"):
        Assembler(dsp=False)(*instruction)


@pytest.mark.parametrize(("cpu", "dsp"), [("m0plus", False), ("m4", True)])
@pytest.mark.parametrize("skipped", [0, 63, 64, 65, 127, 128, 129, 1023, 1024, 1025, 20000])
def test_branches_reach_any_distance(cpu, dsp, skipped):
    asm, end = Assembler(dsp), Label()
    asm("push", (LR,))
    asm.branch_if_zero(R0, end)
    for _ in range(skipped):
        asm("adds", R0, 1)
    asm.place(end)
    asm("pop", (PC,))
    core = Core(cpu, asm.finish().code, 4)
    assert (core.call(0), core.call(1)) == (0, 1 + skipped)


def test_a_far_branch_is_refused_while_lr_holds_a_sum():
    asm, end = Assembler(dsp=False), Label()
    asm.may_use_lr = False
    asm.branch(end)
    for _ in range(2000):
        asm("adds", R0, 1)
    asm.place(end)
    with pytest.raises(ValueError, match="cannot reach"):
        asm.finish()
