"""Plain HDF5: every dataset by its path, and attributes such as `bin_s` beside them."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np

from spikelet.recordings.variables import Variable, fields, held, list_of, refuse_many, unusable


def variables(path: Path, stack: ExitStack) -> Iterator[Variable]:
    file = stack.enter_context(h5py.File(path, "r"))
    nodes = [("", file)]
    file.visititems(lambda name, node: nodes.append((name, node)))
    for name, node in nodes:
        if isinstance(node, h5py.Dataset):
            yield from fields(dataset(name, node))
        for key, value in node.attrs.items():
            yield held(f"{name}/{key}".lstrip("/"), np.asarray(value), listed=not name)


def dataset(name: str, node: h5py.Dataset) -> Variable:
    shape = node.shape or ()
    if node.external or node.is_virtual:
        return unusable(name, shape, "keeps its values in other files. Save them in this one.")
    if node.shape is None or (node.size and not node.id.get_storage_size()):
        return unusable(
            name, shape, f"declares {node.size or 0:,} values, but none was written. Save it again."
        )
    if node.dtype.kind == "O" and not h5py.check_string_dtype(node.dtype):
        if h5py.check_vlen_dtype(node.dtype) is None or len(shape) != 1:
            return unusable(name, shape, "holds references. Pick what they refer to.")
        refuse_many(name, node.size)
        return list_of(name, [held(name, row) for row in node[()]])
    return Variable(name, shape, node.dtype, lambda: np.asarray(node[()]))
