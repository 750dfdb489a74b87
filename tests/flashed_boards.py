"""Simulated boards whose filesystem remembers every state, and the decoders that tests flash to them."""

from reliability import decoders, installs, wires
from spikelet.simulator.filesystem import Filesystem

OLD, NEW, NEXT = (decoders.wiener(seed) for seed in range(3))
USERS = {"main.py": b"print('mine')\n", "lib": None, "lib/x.py": b"1", "spikelet_device/notes.txt": b"2"}


class Fat(Filesystem):
    """Keeps every state that a power cut could leave. As on FAT, renaming first deletes the target."""

    def __init__(self, entries=(), size=1 << 20):
        super().__init__(size)
        self.entries, self.states = dict(entries), []

    def change(self, changes, removed=()):
        super().change(changes, removed)
        self.states.append(self.entries)

    def rename(self, old, new):
        if new in self.entries:
            self.remove(new)
        super().rename(old, new)


def installed(model=OLD, **options):
    disk = Fat(**options)
    board, wire = wires.simulated(model, disk)
    return board, wire, disk


def comes_up_with(entries, *models, size=1 << 20):
    board, _, disk = installed(None, entries=entries, size=size)
    return installs.running(board, *models), board, disk
