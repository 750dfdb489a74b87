"""Trees as code. `FixedForest` is the definition.

Shallow trees are filled out to one depth, and so need no links. Others keep theirs.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from spikelet.arrays import Ints
from spikelet.compiler.bounds import Cell
from spikelet.compiler.operations import FixedForest
from spikelet.kernels.code import Code, cell_for
from spikelet.kernels.expressions import Memory, Vector
from spikelet.kernels.filled_trees import SUMS_IN_REGISTERS, AddLeaf, FilledTrees

_FILLED_ALLOWANCE = 1.25  # times the linked trees' bytes, which the filled trees' speed is worth
_MAX_FILLED_DEPTH = 12


def lower_forest(code: Code, forest: FixedForest, source: Vector) -> Vector:
    trees, outputs = forest.trees, len(forest.bias)
    places = trees.features * source.cell.size  # of each split's input, in bytes
    leaf_bytes = outputs * cell_for(forest.leaves).size
    split_bytes = cell_for(places).size + source.cell.size
    depth = max(1, int(trees.depths.max()))
    filled_bytes = len(trees.roots) * 2**depth * (split_bytes + leaf_bytes)
    distinct, stored_as = _distinct_rows(forest.leaves)
    linked_bytes = len(places) * (split_bytes + 2 * Cell.I16.size) + len(distinct) * leaf_bytes
    target = code.arena.buffer(outputs, Cell.I32)
    is_shallow = depth <= _MAX_FILLED_DEPTH and filled_bytes <= _FILLED_ALLOWANCE * linked_bytes
    with _summing(code, forest.bias, target) as add_leaf:
        if is_shallow or not len(places):
            FilledTrees(code, forest, source, depth, add_leaf).walk()
        else:
            _walk_links(code, forest, source, distinct, stored_as, add_leaf)
    return target


@contextmanager
def _summing(code: Code, bias: Ints, target: Vector) -> Iterator[AddLeaf]:
    """Gives what adds a leaf. After the block, `target` holds the bias and all that was added."""
    if len(bias) > SUMS_IN_REGISTERS:

        def add_in_memory(leaf: Vector) -> None:
            for total, value in code.sweep(len(bias), target, leaf):
                code.set(total, total + value)

        code.copy(len(bias), bias, target)
        yield add_in_memory
        return
    with code.holding(*bias.tolist(), cold=True) as sums:

        def add_in_registers(leaf: Vector) -> None:
            for output, total in enumerate(sums):
                code.set(total, total + leaf[output])

        yield add_in_registers
        for output, total in enumerate(sums):
            code.set(target[output], total)


def _walk_links(
    code: Code, forest: FixedForest, source: Vector, distinct: Ints, stored_as: Ints, add_leaf: AddLeaf
) -> None:
    """Only the `distinct` leaves are stored, of which a classifier's forest has very few."""
    trees, arena = forest.trees, code.arena
    links = np.append(trees.children, trees.roots)
    links = np.where(links < 0, ~stored_as[~np.minimum(links, -1)], links)
    link_cell = (
        Cell.I16 if len(links) <= 2 * Cell.I16.limits[1] and len(distinct) <= Cell.I16.limits[1] else Cell.I32
    )
    places = trees.features * source.cell.size
    place_table, leaves = (
        arena.constant(places, cell_for(places)),
        arena.constant(distinct, cell_for(distinct)),
    )
    thresholds, children = arena.constant(forest.thresholds, source.cell), arena.constant(links, link_cell)
    roots = children.after(trees.children.size)
    with (
        code.holding(roots.address, cold=False) as (root,),
        code.repeat(root.differs(roots[len(trees.roots)].address), len(trees.roots)),
        code.holding(Memory(link_cell, root)) as (link,),
    ):
        with (
            code.when(link >= 0),
            code.holding(place_table.address, thresholds.address, children.address) as (at, limits, below),
            code.repeat(link >= 0, int(trees.depths.max())),
            code.holding(Vector(place_table.cell, at)[link]) as (value,),
        ):
            code.set(value, Memory(source.cell, source.address + value))
            code.set(value, (Vector(source.cell, limits)[link] - value).shifted_down(31))  # 1 if above
            code.set(link, Vector(link_cell, below)[(link << 1) + value])
        code.set(link, leaves.address + (link ^ -1) * (distinct.shape[1] * leaves.cell.size))
        add_leaf(Vector(leaves.cell, link))
        code.set(root, root + link_cell.size)


def _distinct_rows(leaves: Ints) -> tuple[Ints, Ints]:
    """And each leaf's place among them. `np.unique` takes ten times as long along an axis."""
    order = np.lexsort(leaves.T)
    is_new = np.append(True, np.diff(leaves[order], axis=0).any(axis=1))
    places = np.empty(len(leaves), np.int64)
    places[order] = np.cumsum(is_new) - 1
    return leaves[order[is_new]], places
