"""One boot of a simulated board: the runtime's own source under CPython, and its kernel in unicorn."""

import builtins
import importlib
import struct
from collections.abc import Callable
from functools import lru_cache
from importlib import resources
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any
from weakref import WeakValueDictionary

from spikelet.kernels.native_module import machine_code
from spikelet.simulator.core import MEMORY_ADDRESS, Core, Cpu
from spikelet.simulator.filesystem import Filesystem
from spikelet_wire import tables
from spikelet_wire.console import HOME

# What `sys.implementation._mpy` reports: .mpy version 6.3, and the architecture.
_PICO_MPY, _PICO_2_MPY = 4 << 10 | 0x306, 7 << 10 | 0x306
# For a model and the runtime. A Pico reports some 10 KB more as free, but not in one stretch.
PICO_RAM_BYTES, _PICO_2_RAM_BYTES = 220 * 1024, 480 * 1024
_LOADERS = {f"{HOME}/__init__.py", f"{HOME}/__init__.mpy"}
_LOADER_ON_TRIAL = f"{HOME}/{HOME}.py"
_ADDRESS_SPACE = 1 << 32  # each kernel has a core of its own, which sees only the low bits of an address
_RUNTIME_BYTES = 12 * 1024
_VERSION = 1, 25, 0
_SHARED_WITH_CPYTHON = "json", "struct", "binascii", "io", "spikelet_wire"


def device_source(name: str) -> str:
    return (resources.files(HOME) / f"{name}.py").read_text(encoding="utf-8")


class _Kernel:
    def __init__(self, core: Core, code_bytes: int) -> None:
        self.core, self.ram_bytes = core, code_bytes

    def __call__(self, *arguments: int) -> int:
        return self.core.call(*arguments)


def _bind_feeder(context: tuple[Any, ...]) -> Callable[..., Any]:
    """The feeder's machine code reads MicroPython's own objects, so here every call takes its fallback."""

    def feed(*arguments: Any) -> Any:
        clamped = context[tables.FEED_FALLBACK](*arguments)
        kernel = context[tables.FEED_KERNEL]
        kernel(MEMORY_ADDRESS, tables.STEP, 0)
        kernel.core.memory.cast("i")[tables.SATURATED] += clamped or 0
        return context[tables.FEED_OUTPUTS]

    return feed


class MicroPython:
    def __init__(
        self,
        cpu: Cpu,
        machine: str,
        filesystem: Filesystem,
        readinto: Callable[[Any, int], int],
        write: Callable[[bytes], object],
    ) -> None:
        self._cpu, self._filesystem = cpu, filesystem
        mpy, self._ram = (_PICO_MPY, PICO_RAM_BYTES) if cpu == "m0plus" else (_PICO_2_MPY, _PICO_2_RAM_BYTES)
        self._kernels: WeakValueDictionary[int, _Kernel] = WeakValueDictionary()  # by order of loading
        self._kernels_loaded = 0
        self._builtins = vars(builtins) | {
            "__import__": self._import,
            "open": filesystem.open,
            "print": lambda *values: write(" ".join(map(str, values)).encode() + b"\r\n"),
        }
        self._modules: dict[str, Any] = {
            "os": filesystem,
            "gc": SimpleNamespace(collect=lambda: None, mem_free=self._free_ram),
            "machine": SimpleNamespace(),
            "vfs": SimpleNamespace(),
            f"{HOME}.parts": SimpleNamespace(import_within=lambda *_: SimpleNamespace(kernel=_bind_feeder)),
            "micropython": SimpleNamespace(const=int),
            "builtins": SimpleNamespace(execfile=NotImplemented, memoryview=memoryview),
            "array": SimpleNamespace(array=self._array),
            "uctypes": SimpleNamespace(
                ARRAY=0,
                INT16=0,
                addressof=lambda _arena: MEMORY_ADDRESS + self._kernels_loaded * _ADDRESS_SPACE,
                bytearray_at=self._bytes_at,
                struct=lambda address, layout: SimpleNamespace(
                    values=self._bytes_at(address, 2 * layout["values"][1]).cast("h")
                ),
            ),
            "sys": SimpleNamespace(
                path=[],
                platform="simulator",
                implementation=SimpleNamespace(_mpy=mpy, _machine=machine, version=_VERSION),
                stdin=SimpleNamespace(buffer=SimpleNamespace(readinto=readinto)),
                stdout=SimpleNamespace(buffer=SimpleNamespace(write=write)),
            ),
        }
        self._modules["sys"].modules = self._modules
        self.main = ModuleType("__main__")
        vars(self.main)["__builtins__"] = self._builtins

    def define(self, script: str) -> None:
        """Run one of the device's scripts, as if it had been typed at the REPL."""
        exec(_compiled(script), vars(self.main))

    def module(self, name: str) -> Any:
        """The flashed runtime is joined from these very sources, so they are run in its place."""
        if name.startswith(f"{HOME}/runtime_"):
            return self.module(f"{HOME}.server")
        if name.startswith(f"{HOME}/"):
            self._modules[name] = self._load_kernel(f"{name}.mpy")
        if name not in self._modules:
            package, _, inner = name.partition(".")
            loaders = _LOADERS | {_LOADER_ON_TRIAL} if HOME in self._modules["sys"].path else _LOADERS
            if package != HOME or not (inner or loaders & self._filesystem.entries.keys()):
                raise ImportError(f"no module named {name!r}")
            module = self._modules[name] = ModuleType(name)
            vars(module)["__builtins__"] = self._builtins
            exec(_compiled(inner or "__init__"), vars(module))
        return self._modules[name]

    def _import(
        self, name: str, _globals: Any = None, _locals: Any = None, names: Any = (), _level: int = 0
    ) -> Any:
        if name.partition(".")[0] in _SHARED_WITH_CPYTHON:
            return importlib.__import__(name, fromlist=names or ())
        return self.module(name)

    def _load_kernel(self, path: str) -> SimpleNamespace:
        """Runs the very bytes of the flashed `.mpy`."""
        with self._filesystem.open(path, "rb") as file:
            content = file.read()
        end, _ = struct.unpack(tables.TRAILER, content[-struct.calcsize(tables.TRAILER) :])
        core = Core(self._cpu, machine_code(content[:end]), self._ram)
        self._kernels_loaded += 1
        kernel = self._kernels[self._kernels_loaded] = _Kernel(core, end)
        return SimpleNamespace(kernel=kernel)

    def _free_ram(self) -> int:
        held = [kernel.ram_bytes for kernel in self._kernels.values()]
        return self._ram - sum(held) - _RUNTIME_BYTES * bool(held)

    def _array(self, code: str, items: Any) -> memoryview:
        """The one array that is made from a range is the arena, which has to lie in the core's memory."""
        if isinstance(items, range):
            kernel = self._kernels[self._kernels_loaded]
            kernel.ram_bytes += 4 * len(items)
            return kernel.core.memory[: 4 * len(items)].cast("i")
        return memoryview(struct.pack(f"{len(items)}{code}", *items)).cast("i")

    def _bytes_at(self, address: int, size: int) -> memoryview:
        number, offset = divmod(address - MEMORY_ADDRESS, _ADDRESS_SPACE)
        return self._kernels[number].core.memory[offset:][:size]


@lru_cache
def _compiled(name: str) -> CodeType:
    return compile(device_source(name), f"{HOME}/{name}.py", "exec")
