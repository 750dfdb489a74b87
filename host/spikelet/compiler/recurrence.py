"""Finding a loop's states, of which each depends on the one before, in far fewer steps than there are frames.

A step costs NumPy much the same for one frame as for a hundred. So the frames are cut into pieces that
advance side by side, each from a guess at its first state. Then each piece is run again from the state that
the piece before it reached, until it merges with its earlier run. Most loops soon forget where they started.
One that does not is run frame by frame. Integer states are exact either way.
"""

from collections.abc import Callable, Sequence

import numpy as np

from spikelet.arrays import Array, Bools, Ints

# From the states before some frames, and those frames' inputs, to the states after them.
Update = Callable[[Sequence[Array], Sequence[Array]], Sequence[Array]]

_SHORTEST_PIECE = 256  # frames
_FEWEST_PIECES = 4  # in a stretch, for guessing to save steps
_MOST_PIECES = 32  # more would save few steps, and waste much on a loop that is slow to forget
_CHEAP_PIECES = 8  # so few side by side cost little more than one
_STRIDE = 32  # frames between looks at whether a piece has merged
_NARROWING = 4  # times, by which a round must narrow the gaps between pieces to earn another
_SAME_FLOAT = 1e-12  # of a value
_ROUNDING = 1e-15  # of the largest value in a state


def states_before(
    update: Update, initial: Sequence[Array], inputs: Sequence[Array], age: Ints, resumed: Sequence[Array]
) -> list[Array]:
    """The states before each frame, and after the last. They start as `resumed`, but for a restart."""
    run, restarts = _Run(update, initial, inputs, age), np.flatnonzero(age == 0)
    for history, first in zip(run.histories, resumed, strict=True):
        history[0] = first
    edges = np.union1d(restarts, [0, len(age)])
    piece = max(_SHORTEST_PIECE, len(age) // _MOST_PIECES)
    if np.diff(edges).max(initial=0) < _FEWEST_PIECES * piece:
        run.advance(edges[:-1], edges[1:])
    else:
        wrong = _guess_and_mend(run, piece)
        stops, first_wrong = np.unique(edges[np.searchsorted(edges, wrong)], return_index=True)
        run.advance(wrong[first_wrong], stops)
    for history, first in zip(run.histories, initial, strict=True):
        history[restarts] = first
    return run.histories


class _Run:
    def __init__(self, update: Update, initial: Sequence[Array], inputs: Sequence[Array], age: Ints) -> None:
        self.update, self.initial, self.inputs, self.age = update, initial, inputs, age
        # A row holds what the frame before left, even where a restart then discards that.
        self.histories = [np.zeros((len(age) + 1, len(first)), first.dtype) for first in initial]

    def advance(self, frames: Ints, stops: Ints, until_merged: bool = False) -> None:
        """Run from each of `frames` to its stop, all side by side."""
        restarts = self.age[frames, None] == 0
        states: Sequence[Array] = [
            np.where(restarts, first, history[frames])
            for first, history in zip(self.initial, self.histories, strict=True)
        ]
        while len(frames):
            stride = frames + np.arange(min(_STRIDE, (stops - frames).min()))[:, None]
            gathered = [values[stride] for values in self.inputs]
            steps = [
                states := self.update(states, [values[step] for values in gathered])
                for step in range(len(stride))
            ]
            frames = stride[-1] + 1
            going = frames < stops
            if until_merged:
                going &= self.differ(states, frames)
            for history, rows in zip(self.histories, zip(*steps, strict=True), strict=True):
                history[stride + 1] = rows
            frames, stops, states = frames[going], stops[going], [state[going] for state in states]

    def differ(self, states: Sequence[Array], frames: Ints) -> Bools:
        """For each of `frames`, whether these states are other than those on record."""
        differs = np.zeros(len(frames), bool)
        for state, history in zip(states, self.histories, strict=True):
            sizes = np.abs(state)
            slack = _SAME_FLOAT * sizes + _ROUNDING * sizes.max(axis=1, keepdims=True)  # under one integer
            differs |= ~(np.abs(state - history[frames]) <= slack).all(axis=1)
        return differs


def _guess_and_mend(run: _Run, piece: int) -> Ints:
    """Gives the first frames of the pieces that still started from a wrong state."""
    edges = np.union1d(np.flatnonzero(run.age % piece == 0), [0, len(run.age)])
    starts, stops = edges[:-1], edges[1:]
    follows = (run.age[starts] > 0) & (starts > 0)
    for history, first in zip(run.histories, run.initial, strict=True):
        history[starts[follows]] = first
    wrong, gap = np.ones(len(starts), bool), np.inf
    for _ in starts:  # a round mends at least one piece, unless its floats have overflowed
        assumed = [history[starts] for history in run.histories]
        run.advance(starts[wrong], stops[wrong], until_merged=not wrong.all())
        wrong = follows & run.differ(assumed, starts)
        pairs = zip(assumed, run.histories, strict=True)
        gap, earlier_gap = sum(np.abs(old - history[starts])[wrong].sum() for old, history in pairs), gap
        if not wrong.any() or not (_NARROWING * gap < earlier_gap or wrong.sum() <= _CHEAP_PIECES):
            break
    return starts[wrong]
