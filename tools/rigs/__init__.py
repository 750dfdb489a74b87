"""Test rigs: real MicroPython firmware on an emulated Raspberry Pi Pico, and MicroPython's unix port."""
