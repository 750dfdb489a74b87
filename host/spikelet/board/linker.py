"""Joins the runtime's modules into one file, which takes little of a board's flash and RAM.

A module and all that it imports at its top become one module. What a function imports becomes a part of its
own, further on in the file, which `spikelet_device.parts` loads when the function runs.

On a board every function and name has its price. So constants are put in place, functions that nothing calls
are left out, and private names are shortened. The edits are to the text, because MicroPython would allocate
a tuple for the brackets that `ast.unparse` adds to `a, b = c, d`.
"""

import ast
import importlib
import itertools
import re
import string
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import cache
from importlib import resources

from spikelet_wire.console import HOME

_WIRE = "spikelet_wire"
_SMALL_INT = range(-(1 << 30), 1 << 30)  # a larger one would be an object in each place
_FIRMWARE_NAMES = {"_machine", "_mpy"}
_IMPORT_IN_FUNCTION = re.compile(rf"^( +)from ((?:{HOME}|{_WIRE})\.\w+) import (\w+)$", re.MULTILINE)
# A string or a comment, which stay as they are, or else a name with what it is an attribute of.
_WORD = re.compile(
    r"(?P<text>[bf]?\"\"\".*?\"\"\"|[bf]?\"(?:\\.|[^\"\\])*\"|#[^\n]*)"
    r"|(?<!\w)(?P<name>\.?[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*)",
    re.DOTALL,
)


def source_of(module: str) -> str:
    package, name = module.split(".")
    return (resources.files(package) / f"{name}.py").read_text(encoding="utf-8")


def link(root: str, compile_module: Callable[[str], bytes], leaving_out: Collection[str] = ()) -> bytes:
    """The runtime's file, from the module `root`. Parts named in `leaving_out` must never be imported."""
    parts = b""

    def add_part(found: re.Match[str]) -> str:
        nonlocal parts
        indent, module, name = found.groups()
        if module in leaving_out:
            return f"{indent}pass"
        exported = _wire_name(module.split(".")[1], name) if module.startswith(_WIRE) else name
        source = f"{_joined(module)}\n{name} = {exported}"
        assert not _IMPORT_IN_FUNCTION.search(source), "only the main module may import a part"
        parts = compile_module(_trimmed(source)) + parts
        return f"{indent}{name} = import_part({len(parts)}).{name}"

    main = _IMPORT_IN_FUNCTION.sub(add_part, _joined(f"{HOME}.parts", root))
    return compile_module(_trimmed(main)) + parts


@cache
def _trimmed(source: str) -> str:
    return _shorten(_without_unused(source))


def _joined(*modules: str) -> str:
    sources: dict[str, str] = {}
    for module in modules:
        _gather(module, sources)
    return "\n".join(_merged(module, source) for module, source in sources.items())


def _gather(module: str, sources: dict[str, str]) -> None:
    """Add a module's source after those of ours that it imports at its top, with those imports blanked."""
    if module in sources:
        return
    lines = source_of(module).splitlines()
    for statement in ast.parse("\n".join(lines)).body:
        match statement:
            case ast.ImportFrom(module=str(origin), names=names) if origin == _WIRE:
                for name in names:
                    _gather(f"{_WIRE}.{name.name}", sources)
            case ast.ImportFrom(module=str(origin)) if origin.startswith(HOME):
                _gather(origin, sources)
            case ast.If(test=ast.Name("TYPE_CHECKING")) | ast.Assign(targets=[ast.Name("TYPE_CHECKING")]):
                pass
            case _:
                continue
        _blank(lines, statement)
    sources[module] = "\n".join(lines)


@cache
def _merged(module: str, source: str) -> str:
    """The module's text with its own names, and the wire's, spelled as the joined module has them."""
    package, own_name = module.split(".")
    lines, own = source.splitlines(), {}
    for statement in ast.parse(source).body:
        match statement:
            case ast.FunctionDef(name) | ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                if package == _WIRE:
                    own[name] = _wire_name(own_name, name)
                    if not own[name].startswith("_"):
                        _blank(lines, statement)
                elif name.startswith("_"):
                    own[name] = f"_{own_name}_{name}"
    imports = re.findall(rf"from {_WIRE} import (.*)", source_of(module))
    imported = {name for names in imports for name in names.split(", ")}

    def respell(parts: list[str]) -> list[str]:
        if parts[0] in imported and len(parts) > 1:
            return [_wire_name(parts[0], parts[1]), *parts[2:]]
        return [own.get(parts[0], parts[0]), *parts[1:]]

    return _with_names("\n".join(lines), respell)


def _wire_name(module: str, name: str) -> str:
    """A constant's literal, or else a name that is private to the joined module."""
    value = getattr(importlib.import_module(f"{_WIRE}.{module}"), name)
    if isinstance(value, str | bytes) or (isinstance(value, int) and value in _SMALL_INT):
        return repr(value).replace("'", '"')
    return f"_{module}_{name}"


def _without_unused(source: str) -> str:
    lines = source.splitlines()
    reads = {statement: _names_read(statement) for statement in ast.parse(source).body}
    while True:
        read = set[str]().union(*reads.values())
        unused = [one for one in reads if (name := _private_name(one)) and name not in read]
        if not unused:
            return "\n".join(lines)
        for statement in unused:
            _blank(lines, statement)
            del reads[statement]


def _names_read(statement: ast.stmt) -> set[str]:
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Load)}


def _private_name(statement: ast.stmt) -> str | None:
    match statement:
        case ast.FunctionDef(name) | ast.Assign([ast.Name(name)]) if name.startswith("_"):
            return name
    return None


def _shorten(source: str) -> str:
    letters = string.ascii_letters
    fresh = ("_" + "".join(word) for size in (1, 2) for word in itertools.product(letters, repeat=size))
    short: dict[str, str] = defaultdict(lambda: next(fresh))

    def shortened(name: str) -> str:
        is_private = name.startswith("_") and not name.endswith("_") and name not in _FIRMWARE_NAMES
        return short[name] if is_private else name

    return _with_names(source, lambda parts: list(map(shortened, parts)))


def _with_names(source: str, respell: Callable[[list[str]], list[str]]) -> str:
    """Pass each dotted name through `respell`. One that follows a bracket begins with an empty part."""

    def replace(found: re.Match[str]) -> str:
        if text := found["text"]:
            assert not text.startswith("f"), "the names in an f-string would be missed"
            return text
        return ".".join(respell(found["name"].split(".")))

    return _WORD.sub(replace, source)


def _blank(lines: list[str], statement: ast.stmt) -> None:
    first, last = statement.lineno - 1, statement.end_lineno or statement.lineno
    lines[first:last] = [" " * statement.col_offset + "pass"] + [""] * (last - first - 1)
