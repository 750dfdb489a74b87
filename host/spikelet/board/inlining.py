"""Putting the wire's constants in place of their names, as MicroPython's `const` does within one module.

On a board each name costs about 50 bytes of RAM, and the runtime may take only 12 KB.
"""

import re
from functools import cache

from spikelet_wire import frames, tables, tuning

_SMALL_INT = range(-(1 << 30), 1 << 30)  # a larger one would be an object in each place
_CONSTANTS = {
    module.__name__.rpartition(".")[2]: {
        name: value
        for name, value in vars(module).items()
        if name.isupper()
        and (isinstance(value, str | bytes) or (isinstance(value, int) and value in _SMALL_INT))
    }
    for module in (frames, tables, tuning)
}


@cache
def inlined(source: str, module: str) -> str:
    """The edit is to the text: MicroPython would allocate for the brackets that `ast.unparse` adds."""
    for owner, constants in _CONSTANTS.items():
        for name, value in constants.items():
            source = _substitute(source, name if owner == module else rf"{owner}\.{name}", value)
    source = re.sub(r"(?m)^(from spikelet_wire import .*), tables\b", r"\1", source)  # nothing is left of it
    return _substitute(source, "TYPE_CHECKING", False)


def _substitute(source: str, name: str, value: object) -> str:
    undefined = re.sub(rf"^{name} = .*", "", source, flags=re.MULTILINE)
    return re.sub(rf"\b{name}\b", lambda _: repr(value), undefined)
