import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest
import serial

from rigs.flash import power_cuts
from rigs.pico import Pico, PicoFault
from rigs.repl import open_port, raw_repl
from spikelet.simulator.core import Core
from spikelet.simulator.cycles import CycleCounter

USB_ECHO = (Path(__file__).parent / "usb_echo.py").read_bytes()


def run(pico, source):
    with raw_repl(pico.port) as repl:
        return repl.run(source).strip()


def thumb_function(*halfwords):
    return f"@micropython.asm_thumb\ndef f(r0):\n data(2, {', '.join(map(str, halfwords))})\n"


def test_plain_mpremote_runs_code(pico):
    command = [sys.executable, "-m", "mpremote", "connect", pico.port, "eval", "6 * 7"]
    assert subprocess.run(command, capture_output=True, text=True, timeout=60).stdout.strip() == "42"


def test_files_outlive_the_power_and_travel_in_an_image(pico):
    blank = pico.flash_image()
    run(pico, "with open('note', 'w') as file: file.write('kept')")
    pico.power_cycle()
    assert run(pico, "print(open('note').read())") == "kept"
    with Pico(pico.flash_image()) as twin:
        assert run(twin, "print(open('note').read())") == "kept"
    pico.power_cycle(blank)
    assert run(pico, "import os; print(os.listdir())") == "[]"


def test_littlefs_keeps_the_old_file_or_the_new_at_every_power_cut(pico):
    run(pico, "with open('note', 'w') as file: file.write('a' * 2600)")
    before, _ = pico.flash_image(), pico.flash_journal()
    run(pico, "with open('note', 'w') as file: file.write('b' * 2700)")
    after, images = pico.flash_image(), list(power_cuts(before, pico.flash_journal()))
    assert images[-1] == after
    assert len(set(images)) == len(images) >= 9  # three writes and a commit, each torn and whole
    found = []
    for image in images:
        pico.power_cycle(image)
        found.append(run(pico, "print(open('note').read())"))
    assert found[0] == "a" * 2600
    assert found[-1] == "b" * 2700
    assert len(set(found)) == 2


def test_a_live_power_cut_drops_the_port_after_that_many_operations(pico):
    pico.flash_journal()
    pico.cut_power_after(2)
    with pytest.raises(serial.SerialException):
        run(pico, "with open('note', 'w') as file: file.write('a' * 5000)")
    assert len(pico.flash_journal()) == 2
    pico.power_cycle()
    assert run(pico, "print(1)") == "1"


def test_unplugging_drops_the_port_and_the_board_runs_on(pico):
    with raw_repl(pico.port) as repl:
        repl.run("kept = 7")
        pico.unplug()
        with pytest.raises(serial.SerialException):
            repl.port.read()
    with pytest.raises(serial.SerialException, match="refused"):
        run(pico, "")
    pico.plug_in()
    assert run(pico, "print(kept)") == "7"


def test_machine_reset_restarts_the_board(pico):
    with pytest.raises(serial.SerialException):
        run(pico, "import machine; lost = 1; machine.reset()")
    pico.wait_for_usb()
    assert run(pico, "print('lost' in dir())") == "False"


def test_a_held_port_turns_a_second_program_away(pico):
    with raw_repl(pico.port) as repl:
        with pytest.raises(serial.SerialException):
            run(pico, "")
        assert repl.run("print(1)") == "1\n"


def test_a_second_usb_interface_comes_and_goes_with_soft_resets(pico):
    with raw_repl(pico.port) as repl:
        repl.write_file("echo.py", USB_ECHO)
    for _ in range(2):
        with pytest.raises(serial.SerialException, match="refused"), open_port(pico.second_port):
            pass
        with pytest.raises(serial.SerialException):
            run(pico, "import echo")
        pico.wait_for_usb(ports=2)
        assert pico.usb_descriptor("configuration")[4] == 4  # interfaces
        with open_port(pico.second_port) as echo, raw_repl(pico.port) as repl:
            for size in (1, 63, 65, 200):
                message = bytes(97 + i % 26 for i in range(size))
                echo.write(message)
                assert echo.read(size) == message.upper()
            assert repl.run("print('console')") == "console\n"
            repl.port.write(b"\x04")
            with pytest.raises(serial.SerialException):
                echo.read()
        pico.wait_for_usb(ports=1)


def test_uart0_carries_every_byte_both_ways(pico):
    with open_port(pico.uart_port) as uart, raw_repl(pico.port) as repl:
        repl.run("import machine; uart = machine.UART(0, 115200, timeout=30000, timeout_char=30000)")
        repl.start("uart.write(bytes(reversed(uart.read(256))))")
        uart.write(bytes(range(256)))
        assert uart.read(256) == bytes(range(255, -1, -1))


def test_pins_can_be_read_back(pico):
    run(pico, "from machine import *; Pin(2, Pin.OUT).on(); Pin(3, Pin.OUT).off(); Pin(4, Pin.IN)")
    run(pico, "PWM(Pin(15), freq=50, duty_ns=1_500_000); PWM(Pin(16), freq=1000, duty_u16=16384)")
    assert [pico.level(pin) for pin in (2, 3, 4)] == [True, False, None]
    assert (pico.pwm(15).hertz, pico.pwm(15).pulse_us) == pytest.approx((50, 1500), rel=1e-3)
    assert pico.pwm(16).duty == pytest.approx(0.25, rel=1e-3)
    assert pico.pwm(2) is None


@pytest.mark.parametrize(
    ("halfwords", "complaint"),
    [
        *(([access], "unaligned") for access in (0x6800, 0x6000, 0x8800, 0x8000)),  # ldr, str, ldrh, strh
        ([0xFB20, 0x2001], "lacks"),  # smlad
        ([0xB100, 0xBF00], "lacks"),  # cbz
    ],
)
def test_what_would_crash_a_real_pico_is_a_failure(pico, halfwords, complaint):
    with pytest.raises(serial.SerialException):
        run(pico, thumb_function(*halfwords) + "import uctypes; f(uctypes.addressof(bytearray(8)) + 1)")
    with pytest.raises(PicoFault, match=complaint):
        pico.cycles()


def test_a_sleeping_board_spends_no_cycles_and_keeps_real_time(pico):
    with raw_repl(pico.port) as repl:
        before, start = pico.cycles(), time.monotonic()
        repl.run("import time; time.sleep_ms(300)")
        assert time.monotonic() - start > 0.29
        assert pico.cycles() - before < 0.02 * 0.3 * 125e6


def test_the_fast_cpu_equals_rp2040js_in_results_and_cycles(pico_image):
    source = (
        "import hashlib, math, random; random.seed(1)\n"
        "values = [(random.getrandbits(32) ** 3 // -77, math.sin(i) / 3, -i >> 2) for i in range(60)]\n"
        "print(hashlib.sha256(repr(sorted(values))).digest())\n"
    )
    outcomes = []
    for stock in (False, True):
        with Pico(pico_image, stock=stock) as pico, raw_repl(pico.port) as repl:
            repl.run(f"import gc; gc.collect(); code = compile({source!r}, '', 'exec')")
            timed = "import time; a = time.ticks_us(); exec(code); print(time.ticks_us() - a)"
            outcomes.append(repl.run(timed).splitlines())
    (fast_digest, fast_us), (stock_digest, stock_us) = outcomes
    assert fast_digest == stock_digest
    assert int(fast_us) == pytest.approx(int(stock_us), rel=1e-3)  # USB interrupts fall as they may


def test_the_cycle_counter_agrees_with_the_picos_clock(pico):
    # push {r4, r5}; str r0, [sp]; ldr r1, [sp]; muls r1, r1; pop {r4, r5}; subs r0, #1; bne back
    loop = [0xB430, 0x9000, 0x9900, 0x4349, 0xBC30, 0x3801, 0xD1F8]
    counter = CycleCounter(Core("m0plus", struct.pack("<8H", *loop, 0x4770), 0))
    timed = "import time\ndef g():\n a = time.ticks_us(); f(100_000); print(time.ticks_us() - a)\ng()"
    microseconds = int(run(pico, thumb_function(*loop) + timed))
    assert 125 * microseconds == pytest.approx(counter.call(100_000), rel=0.005)


def test_a_profile_finds_where_the_cycles_go(pico):
    with raw_repl(pico.port) as repl:
        repl.run(thumb_function(0x3801, 0xD1FD))  # three cycles a turn
        with pico.profile() as cycles:
            repl.run("f(500_000); [i for i in range(2000)]")
    assert cycles["(native code)"] == pytest.approx(1_500_000, rel=0.01)
    assert cycles["mp_execute_bytecode"] > 50_000
