"""For the board: a second USB serial interface, beside the console, that answers in upper case."""

import machine

usb = machine.USBDevice()
builtin = usb.BUILTIN_DEFAULT
control, data = builtin.itf_max, builtin.itf_max + 1
NOTIFY, OUT, IN = 0x80 | builtin.ep_max, builtin.ep_max + 1, 0x81 + builtin.ep_max
received = bytearray(256)

configuration = bytearray(builtin.desc_cfg)
for descriptor in (
    (11, control, 2, 2, 2, 0, 0),  # interface association
    (4, control, 0, 1, 2, 2, 0, 0),
    (0x24, 0, 0x20, 1),  # CDC header
    (0x24, 2, 2),  # abstract control
    (0x24, 6, control, data),  # union
    (5, NOTIFY, 3, 8, 0, 16),
    (4, data, 0, 2, 10, 0, 0, 0),
    (5, OUT, 2, 64, 0, 0),
    (5, IN, 2, 64, 0, 0),
):
    configuration.append(len(descriptor) + 1)
    configuration.extend(bytes(descriptor))
configuration[2] = len(configuration)
configuration[4] += 2


def opened(descriptors):
    usb.submit_xfer(OUT, received)


def transferred(endpoint, result, count):
    if endpoint == OUT:
        usb.submit_xfer(IN, bytes(received[:count]).upper())
    else:
        usb.submit_xfer(OUT, received)


usb.builtin_driver = builtin
usb.config(builtin.desc_dev, configuration, {}, open_itf_cb=opened, xfer_cb=transferred)
usb.active(False)
usb.active(True)
