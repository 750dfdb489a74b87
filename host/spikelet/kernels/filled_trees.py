"""Trees that are filled out to one depth. Their top levels are instructions, and the rest are a table.

In the table, a subtree is its split, then the subtree for inputs up to the threshold, then the other. So each
level costs a comparison, and at most one addition to step over the first subtree.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from spikelet.arrays import Array, Ints
from spikelet.compiler.bounds import Cell
from spikelet.compiler.operations import FixedForest
from spikelet.kernels.code import Code, cell_for
from spikelet.kernels.expressions import Expression, Memory, Variable, Vector

AddLeaf = Callable[[Vector], None]

SUMS_IN_REGISTERS = 3  # with more outputs, leaves are added up in memory

# The code that follows each tree's top, measured in splits: for each level of the table, and each output.
_SPLITS_A_LEVEL, _SPLITS_AN_OUTPUT = 2, 1.5
_WORKING_REGISTERS = 3  # to compare two values, or to add a leaf to sums in registers


class FilledTrees:
    def __init__(
        self, code: Code, forest: FixedForest, source: Vector, depth: int, add_leaf: AddLeaf
    ) -> None:
        self._code, self._forest, self._source, self._add_leaf = code, forest, source, add_leaf
        trees = forest.trees
        # A leaf above the last level becomes a split on any input, with itself on both sides.
        self._links = [trees.roots[:, None]]  # for each level, trees by nodes
        children = np.vstack([trees.children, [0, 0]])
        for _ in range(depth):
            links = self._links[-1][..., None]
            below = np.where(links < 0, links, children[np.maximum(links[..., 0], -1)])
            self._links.append(below.reshape(len(links), -1))
        self._places = np.append(trees.features, 0) * source.cell.size
        self._split_cell = max(cell_for(self._places), source.cell, key=lambda cell: cell.size)
        self._leaf_cell = cell_for(forest.leaves)
        self._depth, self._top = depth, self._levels_in_code(depth)

    def walk(self) -> None:
        code, subtrees = self._code, self._subtrees(self._top)
        table = code.arena.constant(subtrees, Cell.U8).address
        with code.holding(table, self._source.address) as (start, inputs), code.variables(1) as (node,):
            walk_trees = self._each_written_out if self._top else self._in_a_loop
            walk_trees(start, node, inputs)

    def _in_a_loop(self, start: Variable, node: Variable, inputs: Variable) -> None:
        code, count, stride = self._code, len(self._links[0]), self._subtree_bytes(0)
        with (
            code.holding(start + count * stride, cold=True) as (end,),
            code.repeat(start.differs(end), count),
        ):
            code.set(node, start)
            self._walk_table(node, inputs)
            code.set(start, start + stride)

    def _each_written_out(self, start: Variable, node: Variable, inputs: Variable) -> None:
        code, popular, size = self._code, self._popular_inputs(), self._subtree_bytes(self._top)
        with code.holding(*(Vector(self._source.cell, inputs)[at] for at in popular)) as registers:
            held = dict(zip(popular, registers, strict=True))
            offsets = np.arange(1 << self._top) * size  # of the tree's subtrees, from `start`
            for root in self._forest.trees.roots.tolist():
                if offsets[-1] > code.largest_immediate:
                    code.set(start, start + int(offsets[0]))
                    offsets = offsets - offsets[0]
                self._walk_code(root, offsets, node, inputs, held)
                code.set(node, node + start)
                self._walk_table(node, inputs)
                offsets = offsets + (size << self._top)

    def _levels_in_code(self, depth: int) -> int:
        """The back end's allowance is for all of a model's forests together."""

        def splits(top: int) -> float:
            rest = _SPLITS_A_LEVEL * (depth - top) + _SPLITS_AN_OUTPUT * len(self._forest.bias)
            return len(self._links[0]) * ((1 << top) - 1 + rest)

        room = 0 if self._code.compact else self._code.tree_splits
        levels = max((top for top in range(depth + 1) if splits(top) <= room), default=0)
        self._code.tree_splits -= int(splits(levels)) if levels else 0
        return levels

    def _popular_inputs(self) -> list[int]:
        """Those that the top levels look at most often, as many as there are registers to spare."""
        if len(self._forest.bias) > SUMS_IN_REGISTERS:
            return []
        visits = Counter[int]()
        for level, links in enumerate(self._links[: self._top]):
            for feature in self._forest.trees.features[links[links >= 0]].tolist():
                visits[feature] += 1 << self._top - level
        popular = [feature for feature, count in visits.most_common() if count > 1 << self._top]
        while popular and not self._code.has_registers(len(popular) + _WORKING_REGISTERS, cold=0):
            popular.pop()
        return popular

    def _walk_code(
        self, link: int, offsets: Ints, node: Variable, inputs: Variable, held: Mapping[int, Expression]
    ) -> None:
        """Set `node` to the offset of the subtree that the frame reaches, out of those under `link`."""
        if link < 0 or len(offsets) == 1:
            self._code.set(node, int(offsets[0]))
            return
        trees, feature = self._forest.trees, int(self._forest.trees.features[link])
        value = held.get(feature, Vector(self._source.cell, inputs)[feature])
        up_to, above = (
            partial(self._walk_code, int(child), half, node, inputs, held)
            for child, half in zip(trees.children[link], np.split(offsets, 2), strict=True)
        )
        # Counts are mostly low, so that way is the one that falls through.
        self._code.either([value > int(self._forest.thresholds[link])], above, up_to)

    def _walk_table(self, node: Variable, inputs: Variable) -> None:
        code, passed = self._code, 0
        for level in range(self._top, self._depth):
            place, threshold = (Vector(self._split_cell, node + passed)[field] for field in range(2))
            with code.holding(place, threshold) as (value, limit):
                code.set(value, Memory(self._source.cell, inputs + value))
                with code.when(value > limit):
                    code.set(node, node + self._subtree_bytes(level + 1))
            passed += self._aligned(2 * self._split_cell.size)
        self._add_leaf(Vector(self._leaf_cell, node + passed))

    def _subtrees(self, level: int) -> Array:
        """The bytes of each subtree that starts at this level: trees by nodes by bytes."""
        links = self._links[level]
        if level == self._depth:
            return self._bytes(self._forest.leaves[~links], self._leaf_cell)
        splits = np.maximum(links, -1)
        fields = np.stack([self._places[splits], np.append(self._forest.thresholds, 0)[splits]], axis=-1)
        below = self._subtrees(level + 1).reshape(*links.shape, -1)
        return np.concatenate([self._bytes(fields, self._split_cell), below], axis=-1)

    def _subtree_bytes(self, level: int) -> int:
        leaves = 1 << self._depth - level
        leaf_bytes = self._aligned(len(self._forest.bias) * self._leaf_cell.size)
        return leaves * leaf_bytes + (leaves - 1) * self._aligned(2 * self._split_cell.size)

    def _bytes(self, fields: Ints, cell: Cell) -> Array:
        stored = fields.astype(cell.value).view(np.uint8)
        return np.pad(stored, [(0, 0), (0, 0), (0, self._aligned(stored.shape[2]) - stored.shape[2])])

    def _aligned(self, size: int) -> int:
        return size + -size % max(self._split_cell.size, self._leaf_cell.size)
