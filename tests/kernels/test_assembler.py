import random
import re
import shutil
import subprocess

import pytest

from spikelet.kernels.assembler import Assembler, Label
from spikelet.kernels.backends import BACKENDS
from spikelet.kernels.encoding import Register
from spikelet.kernels.risc.rv32 import RV32
from spikelet.kernels.risc.xtensa import XTENSA
from spikelet.kernels.targets import CPUS
from spikelet.kernels.thumb.branches import ThumbAssembler
from spikelet.kernels.thumb.instructions import PC, SP, THUMB_1, THUMB_2
from spikelet.simulator.core import Core
from spikelet.simulator.cycles import disassemble

R0, R1, R2, R8 = map(Register, (0, 1, 2, 8))
ALIASES = {"sb": "r9", "sl": "r10", "fp": "r11", "ip": "r12"}
# Debian's Xtensa assembler is the ESP8266's, which lacks these. Kernels run them in QEMU instead.
NOT_ON_THE_ESP8266 = {"entry", "retw", "callx8", "sext", "quou"}


def random_instructions(form, count):
    rng = random.Random(form.syntax)
    while count:
        operands = [field.kind[rng.randrange(1 << field.width)] for field in form.fields]
        if None not in operands:
            count -= 1
            yield operands, form.encode(operands)


def is_branch(form):
    return re.fullmatch("j|jal|cbz|b(?!ic|lx).*", form.mnemonic)


def words(text):
    found = re.findall(r"-?\w+", text.replace(".w", ""))
    return [int(word, 0) if word.lstrip("-")[0].isdigit() else ALIASES.get(word, word) for word in found]


@pytest.mark.parametrize("form", THUMB_2.forms, ids=lambda form: form.syntax)
def test_every_thumb_form_reads_back_through_capstone(form):
    address = 0x1000_0000
    for operands, instruction in random_instructions(form, 40):
        listed = set(operands[-1]) if isinstance(operands[-1], tuple) else set()
        undefined = listed & {operands[0], SP, PC} if form.size == 4 or "!" in form.syntax else set()
        if undefined or operands[-1] == 0:
            continue  # capstone leaves out an offset of 0, and a shift by 0 is another instruction
        (read,) = disassemble(instruction.code, address)
        expected = words(instruction.text)
        if is_branch(form):
            expected[-1] += address + 4
        if read.mnemonic == "muls":
            expected.append(expected[1])
        assert words(f"{read.mnemonic} {read.op_str}") == expected


@pytest.mark.parametrize(
    ("instructions", "tools", "options"),
    [
        (RV32, "riscv64-unknown-elf", ["-march=rv32imc", "-mno-relax"]),
        (XTENSA, "xtensa-lx106-elf", ["--no-transform"]),
    ],
    ids=["rv32", "xtensa"],
)
def test_every_form_equals_the_gnu_assemblers(instructions, tools, options, tmp_path):
    if not shutil.which(f"{tools}-as"):
        pytest.skip(f"{tools}-as is not installed")
    lines, ours = [], []
    for form in instructions.forms:
        if form.mnemonic in NOT_ON_THE_ESP8266:
            continue
        if instructions is RV32:  # or it would compress what it can
            lines.append(".option rvc" if form.size == 2 else ".option norvc")
        for operands, instruction in random_instructions(form, 40):
            text = instruction.text
            if form.mnemonic == "extui" and sum(operands[2:]) > 32:
                continue  # a field past the end of the word
            if is_branch(form):
                text = f"{text.rpartition(' ')[0]} . + ({operands[-1] + instructions.branch_origin})"
            lines.append(text)
            ours.append((text, instruction.code))
    (tmp_path / "forms.s").write_text("\n".join(lines) + "\n")
    emulation = ["-melf32lriscv"] if instructions is RV32 else []
    for command in (
        [f"{tools}-as", *options, "forms.s", "-o", "forms.o"],
        [f"{tools}-ld", *emulation, "--no-relax", "-Ttext=0x400000", "-e0", "forms.o", "-o", "forms.elf"],
        [f"{tools}-objcopy", "-O", "binary", "-j", ".text", "forms.elf", "forms.bin"],
    ):
        subprocess.run(command, cwd=tmp_path, check=True)
    with (tmp_path / "forms.bin").open("rb") as theirs:
        assert [(text, theirs.read(len(code))) for text, code in ours] == ours


@pytest.mark.parametrize(
    ("instructions", "instruction"),
    [
        (THUMB_1, ("smlad", R0, R1, R2, R0)),
        (THUMB_1, ("cbz", R0, 4)),
        (THUMB_1, ("movw", R0, 300)),
        (THUMB_1, ("adds", R8, 1)),
        (THUMB_1, ("ldr", R0, R1, 128)),
        (XTENSA, ("loop", R2, 4)),  # which the ESP32 and S3 have, and the S2 lacks
        (XTENSA, ("mula.aa.ll", R2, R8)),  # likewise
        (XTENSA, ("salt", R2, R2, R8)),  # which the ESP32 lacks
        (XTENSA, ("l32i", R2, R8, 2)),
        (RV32, ("sh2add", R8, R8, R8)),  # which the RP2350 has, and the ESP32-C3 lacks
        (RV32, ("addi", R8, R8, 2048)),
    ],
)
def test_what_a_chip_lacks_is_refused(instructions, instruction):
    with pytest.raises(ValueError, match="This CPU has no"):
        Assembler(instructions)(*instruction)


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("skipped", [0, 63, 64, 65, 127, 128, 129, 1023, 1024, 1025, 2046, 2047, 20000])
def test_branches_reach_any_distance(cpu, skipped):
    code = BACKENDS[CPUS[cpu].backend](compact=False)
    with code.arguments() as (count, limit):
        with code.when(count.differs(0)), code.when(count < limit):
            for _ in range(skipped):
                code.set(count, count + 1)
        code.leave(count)
    core = Core(cpu, code.finish().code, 4)
    assert [core.call(0, count, 5) for count in (0, 1, 5)] == [0, 1 + skipped, 5]


@pytest.mark.parametrize("cpu", CPUS)
def test_constants_on_both_sides_of_every_fields_limit(cpu):
    edges = {sign * (1 << bits) + step for bits in range(32) for sign in (1, -1) for step in (-129, -1, 0, 1)}
    numbers = sorted({(edge + 2**31) % 2**32 - 2**31 for edge in edges} | {0x12345678, -0x12345678})
    code = BACKENDS[CPUS[cpu].backend](compact=False)
    with code.arguments() as (index, given):
        for place, number in enumerate(numbers):
            with code.when(index.equals(place)):
                with code.when(given.equals(0)):
                    code.leave(number)
                code.leave(given + number)
    core = Core(cpu, code.finish().code, 4)
    for given in 0, 1:
        found = [core.call(0, place, given) % 2**32 for place in range(len(numbers))]
        assert found == [(number + given) % 2**32 for number in numbers]


def test_a_far_branch_is_refused_while_lr_holds_a_sum():
    asm, end = ThumbAssembler(dsp=False), Label()
    asm.may_use_lr = False
    asm.branch(end)
    for _ in range(2000):
        asm("adds", R0, 1)
    asm.place(end)
    with pytest.raises(ValueError, match="cannot reach"):
        asm.finish()
