"""Decode with no host: read a byte for each channel from UART 0, and light the LED while the first output is
positive. Copy this to the board as main.py. It takes a decoder of spike counts up to 255.
"""

from machine import UART, Pin

import spikelet_device

decoder = spikelet_device.load()
description = decoder.describe()
zero = round(-description["output_offset"][0] / description["output_scale"][0])

# The counter pauses between bins, so a read that is cut short starts afresh with the next.
counter = UART(0, 115200, timeout=500, timeout_char=10)
led = Pin(25, Pin.OUT)

while True:
    if counter.readinto(decoder.inputs) == decoder.channels:
        led.value(decoder.step()[0] > zero)
    else:
        led.off()
        decoder.restart()
