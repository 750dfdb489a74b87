"""A board on the desktop: the runtime's own source and the flashed kernel, behind the same protocol."""

from spikelet.simulator.serial import SimulatedSerial
from spikelet.simulator.serving import virtual_port

__all__ = ["SimulatedSerial", "virtual_port"]
