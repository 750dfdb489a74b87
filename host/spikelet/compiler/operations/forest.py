"""Decision trees whose leaves add up: one tree, a random forest, or gradient boosting."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from spikelet.arrays import Array, Bools, Floats, Ints
from spikelet.compiler.accumulate import Accumulate
from spikelet.compiler.bounds import Cell, Range, require, require_at_most, require_table
from spikelet.compiler.builder import Builder, Signal, Site
from spikelet.compiler.operations.operation import BaseOperation
from spikelet.compiler.steps import BaseLayer
from spikelet.compiler.sums import Emit, Sums, Term, Wire
from spikelet.compiler.timeline import Timeline

MAX_TREES = 4096
MAX_DEPTH = 128
MAX_SPLITS = 1_000_000

_WALKS_AT_ONCE = 8192  # frames times trees, which stay in the cache
_SIMILAR_SPANS = 4  # outputs within this factor of each other share a scale, which keeps tied votes tied


@dataclass(frozen=True, eq=False)
class Trees:
    """The trees' shape. A link is a split's number or, as `~link`, a leaf's."""

    roots: Ints  # a link for each tree
    features: Ints  # for each split, the input that it looks at
    children: Ints  # splits by 2: the links for an input up to the threshold, and above it

    @property
    def leaf_count(self) -> int:
        return len(self.roots) + len(self.features)

    @cached_property
    def levels(self) -> list[tuple[Ints, Ints]]:
        """The links at each depth, and the tree that each is in."""
        links, trees = self.roots, np.arange(len(self.roots))
        levels: list[tuple[Ints, Ints]] = []
        while len(links):
            require_at_most(MAX_DEPTH, len(levels), "levels in a tree")
            levels.append((links, trees))
            links, trees = self.children[links[links >= 0]].ravel(), np.repeat(trees[links >= 0], 2)
        return levels

    @cached_property
    def depths(self) -> Ints:
        depths = np.zeros(len(self.roots), np.int64)
        for depth, (_, trees) in enumerate(self.levels):
            depths[trees] = depth
        return depths

    @cached_property
    def tree_of_leaf(self) -> Ints:
        owners = np.zeros(self.leaf_count, np.int64)
        for links, trees in self.levels:
            owners[~links[links < 0]] = trees[links < 0]
        return owners

    @cached_property
    def onward(self) -> Ints:
        """At `2 * link + side`, the next link. A leaf leads to itself, and its places count from the back."""
        return np.append(self.children, np.arange(-self.leaf_count, 0).repeat(2))

    def check(self, inputs: int) -> None:
        """Each split and each leaf is linked to just once, so every walk ends at a leaf."""
        splits = self.features.size
        require_at_most(MAX_TREES, self.roots.size, "trees")
        require_at_most(MAX_SPLITS, splits, "splits in its trees")
        require_table(self.features, (splits,), 0, inputs - 1, "the inputs that trees look at")
        require_table(self.roots, (max(1, self.roots.size),), -self.leaf_count, splits - 1, "trees' roots")
        require_table(self.children, (splits, 2), -self.leaf_count, splits - 1, "trees' links")
        links = np.append(self.roots, self.children)
        are_distinct = np.bincount(links + self.leaf_count).max() == 1
        is_reached = are_distinct and len(links) == sum(len(level) for level, _ in self.levels)
        require(is_reached, "the links form trees")

    def total(self, xp: Any, values: Array, thresholds: Array, leaves: Array) -> Array:
        """For each frame, the sum of the leaves that it reaches."""
        features, onward, thresholds, leaves = map(
            xp.asarray, (self.features, self.onward, thresholds, leaves)
        )
        flat, rows = values.ravel(), np.arange(len(values)) * values.shape[1]
        total: Array = xp.zeros((len(values), leaves.shape[1]), leaves.dtype)
        at_once = 1 + _WALKS_AT_ONCE // max(1, len(values))
        for first in range(0, len(self.roots), at_once):
            trees = slice(first, first + at_once)
            links = xp.asarray(self.roots[trees, None].repeat(len(values), axis=1))
            for _ in range(self.depths[trees].max()):
                # At a leaf, either side leads to the same place, so any split will do.
                inputs = flat.take(rows + features.take(links, mode="clip"))
                links = onward.take(2 * links + (inputs > thresholds.take(links, mode="clip")))
            total = sum(leaves.take(~links, axis=0), total)
        return total

    def extremes(self, leaves: Array) -> tuple[Array, Array]:
        """Trees by outputs: the least of each tree's leaves, and the greatest."""
        order = np.argsort(self.tree_of_leaf, kind="stable")
        starts = np.searchsorted(self.tree_of_leaf[order], np.arange(len(self.roots)))
        return np.minimum.reduceat(leaves[order], starts), np.maximum.reduceat(leaves[order], starts)


@dataclass(frozen=True, eq=False)
class Forest(BaseOperation):
    """`bias`, plus the leaf that the input reaches in each tree."""

    trees: Trees
    thresholds: Floats
    leaves: Floats  # leaves by outputs
    bias: Floats

    has_weights = True

    @property
    def weight_count(self) -> int:
        return self.leaves.size

    def run(self, timeline: Timeline, *inputs: Array) -> Array:
        return self.trees.total(timeline.xp, inputs[0], self.thresholds, self.leaves) + self.bias

    def width(self, *inputs: int) -> int:
        self.trees.check(inputs[0])
        self._require_fit(self.thresholds.shape == self.trees.features.shape and self.bias.ndim == 1)
        self._require_fit(self.leaves.shape == (self.trees.leaf_count, self.bias.size))
        return self.bias.size

    def inputs_read(self, outputs_read: Bools, width: int) -> Bools:
        return np.isin(range(width), self.trees.features)

    def quantize(self, builder: Builder, site: Site, *inputs: Signal) -> Sums:
        source, features = builder.narrow(inputs[0]), self.trees.features
        steps = (self.thresholds - source.scaling.offset[features]) / source.scaling.scale[features]
        thresholds = np.clip(np.floor(steps), *source.wire.range.cell.limits).astype(np.int64)
        # Leaves are stored above their tree's least, so that they need no sign.
        least, _ = self.trees.extremes(self.leaves)
        rises = self.leaves - least[self.trees.tree_of_leaf]
        term = _ForestTerm(source.wire, self.trees, thresholds, rises, site.bits)
        return Sums((term,), self.bias + least.sum(axis=0))

    def __str__(self) -> str:
        return f"{len(self.trees.roots)} trees"


@dataclass(frozen=True, eq=False)
class _ForestTerm(Term):
    source: Wire
    trees: Trees
    thresholds: Ints
    leaves: Floats
    bits: int

    def reach(self) -> Floats:
        reach: Floats = self.trees.extremes(self.leaves)[1].sum(axis=0)
        return reach

    def finest_scale(self) -> Floats:
        spans = self.leaves.max(axis=0)
        spans = np.where(_SIMILAR_SPANS * spans >= spans.max(), spans.max(), spans)
        scale: Floats = spans / (Cell.U8 if self.bits == 8 else Cell.I16).limits[1]
        return scale

    def start(self, emit: Emit, bias: Floats, scale: Floats) -> Wire:
        leaves, whole_bias = np.rint(self.leaves / scale), np.rint(bias)
        layer = FixedForest(self.trees, self.thresholds, leaves.astype(np.int64), whole_bias.astype(np.int64))
        return emit(layer, self.source)

    def add_to(self, emit: Emit, total: Wire, scale: Floats) -> Wire:
        own = self.start(emit, np.zeros(len(scale)), scale)
        return emit(Accumulate(np.ones(len(scale), np.int64), np.zeros(len(scale), np.int64)), total, own)


@dataclass(frozen=True, eq=False)
class FixedForest(BaseLayer):
    trees: Trees
    thresholds: Ints
    leaves: Ints
    bias: Ints

    @property
    def weight_count(self) -> int:
        return self.thresholds.size + self.leaves.size

    def run(self, timeline: Timeline, *inputs: Array) -> Array:
        return self.trees.total(np, inputs[0], self.thresholds, self.leaves) + self.bias

    def bound(self, *inputs: Range) -> Range:
        (values,) = inputs
        values.require_cell(Cell.U8, Cell.I16)
        self.trees.check(len(values))
        require_table(self.thresholds, self.trees.features.shape, *values.cell.limits, "thresholds")
        require_table(self.bias, (self.bias.size,), *Cell.I32.limits, "biases")
        require_table(self.leaves, (self.trees.leaf_count, self.bias.size), 0, Cell.I16.limits[1], "leaves")
        # No leaf is negative, so every partial sum is within these ends too.
        return Range(self.bias, self.bias + self.trees.extremes(self.leaves)[1].sum(axis=0), Cell.I32)
