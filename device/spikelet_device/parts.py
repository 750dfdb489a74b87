"""Importing a part of the runtime only when it is needed, so that until then it takes no RAM.

The parts are compiled modules that follow the main one in the runtime's file. MicroPython imports only
files, so a filesystem is mounted for a moment, whose every file is that one, opened at the part's start.
The linker puts a call to `import_part` in place of each import inside a function.
"""

import sys

import vfs
from micropython import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FROM_END = const(2)
_MOUNT_POINT = const("/_")
_MODULE = const("/_/part")


class _PartAsFile:
    def __init__(self, path: str, offset: int) -> None:
        self._path, self._offset = path, offset

    def mount(self, *_: object) -> None:
        pass

    umount = mount

    def stat(self, path: str) -> "tuple[int, ...]":
        if not path.endswith(".mpy"):
            raise OSError
        return (0,) * 10

    def open(self, *_: object) -> "Any":
        file = open(self._path, "rb")  # noqa: SIM115
        file.seek(self._offset, _FROM_END if self._offset < 0 else 0)
        return file


def import_part(bytes_from_end: int) -> "Any":
    return import_within(__name__ + ".mpy", -bytes_from_end)


def import_within(path: str, offset: int) -> "Any":
    """The module that starts so far into a file, or so far before its end."""
    vfs.mount(_PartAsFile(path, offset), _MOUNT_POINT)
    try:
        return __import__(_MODULE)
    finally:
        sys.modules.pop(_MODULE, None)
        vfs.umount(_MOUNT_POINT)
