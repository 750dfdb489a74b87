"""From scores to a class, with the confidence in it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spikelet.arrays import Array, Floats, Ints
from spikelet.compiler.bounds import Cell, Range, require, require_at_most, require_table
from spikelet.compiler.builder import Builder, Signal, Site
from spikelet.compiler.class_columns import CERTAIN, NO_CLASS, choice_scaling
from spikelet.compiler.operations.activation import MAX_TABLE, TABLE_STEPS
from spikelet.compiler.operations.affine import MatrixTerm
from spikelet.compiler.operations.operation import BaseOperation
from spikelet.compiler.series import MAX_LAGS
from spikelet.compiler.steps import BaseLayer
from spikelet.compiler.sums import SUM_LIMIT, Fixed, Sums
from spikelet.compiler.timeline import Timeline

MAX_SCORES = 1024
EVEN_ODDS = 4096  # the odds of the winner against itself

_SCORE_LIMIT = SUM_LIMIT / 2  # the gap between two scores needs a bit of its own
_ODDS_STEP = 1 / 16  # in log-odds, at most
_ODDS_REACH = 8.0


@dataclass(frozen=True, eq=False)
class Choose(BaseOperation):
    """The class of the highest score, the first on a tie, and the confidence in it.

    Scores are log-probabilities up to a constant, and score i counts for `classes[i]`. The confidence is
    the winning class's share of the softmax. Below `reject`, and for `warmup` frames after a restart,
    the class is `NO_CLASS`. With `probabilities`, every class's share follows.
    """

    classes: Ints
    reject: float = 0.0
    warmup: int = 0
    probabilities: bool = False

    is_final = True

    def run(self, timeline: Timeline, *inputs: Array) -> Array:
        (scores,), xp = inputs, timeline.xp
        winner = xp.asarray(self.classes)[scores.argmax(axis=1)]
        odds = xp.exp(scores - scores.max(axis=1, keepdims=True))
        total = odds.sum(axis=1)
        confidence = (odds * (self.classes == winner[:, None])).sum(axis=1) / total
        answered = (confidence >= self.reject) & (timeline.age >= self.warmup)
        shares = [odds @ _membership(self.classes) / total[:, None]] if self.probabilities else []
        columns: Array = xp.column_stack([xp.where(answered, winner, NO_CLASS), confidence, *shares])
        return columns

    def width(self, *inputs: int) -> int:
        classes = self.classes
        self._require_fit(classes.shape == inputs and classes.dtype.kind in "iu" and classes.min() >= 0)
        require_at_most(MAX_SCORES, len(classes), "scores")
        require_at_most(MAX_SCORES, int(classes.max()) + 1, "classes")
        return 2 + (int(classes.max()) + 1 if self.probabilities else 0)

    def quantize(self, builder: Builder, site: Site, *inputs: Signal) -> Fixed:
        sums = _without_what_all_share(builder.sums(inputs[0]))
        scale = float(sums.finest_scale(limit=_SCORE_LIMIT).max())
        scores = sums.emit(builder.emit, np.full(len(sums.bias), scale))
        reject = int(np.clip(round(self.reject * CERTAIN), 0, CERTAIN))
        classes = self.classes.astype(np.int64)
        wire = builder.emit(
            FixedChoose(classes, *_odds(scale), reject, self.warmup, self.probabilities), scores
        )
        return Fixed(wire, choice_scaling(len(wire.range)))


@dataclass(frozen=True, eq=False)
class FixedChoose(BaseLayer):
    """The class of the first highest score, and a confidence from 0 to `CERTAIN`.

    `odds[gap >> shift]` is the softmax weight of a score that far below the best; past the table it is 0.
    """

    classes: Ints
    odds: Ints
    shift: int
    reject: int = 0
    warmup: int = 0
    probabilities: bool = False

    is_final = True

    @cached_property
    def class_count(self) -> int:
        return int(self.classes.max()) + 1

    def run(self, timeline: Timeline, *inputs: Array) -> Array:
        (scores,) = inputs
        winner = self.classes[scores.argmax(axis=1)]
        gaps = (scores.max(axis=1, keepdims=True) - scores) >> self.shift
        odds = np.append(self.odds, 0)[np.minimum(gaps, len(self.odds))]
        total = odds.sum(axis=1)
        confidence = (odds * (self.classes == winner[:, None])).sum(axis=1) * CERTAIN // total
        answered = (confidence >= self.reject) & (timeline.age >= self.warmup)
        columns = [np.where(answered, winner, NO_CLASS), confidence]
        if self.probabilities:
            columns.append((odds @ _membership(self.classes)).astype(np.int64) * CERTAIN // total[:, None])
        return np.column_stack(columns)

    def bound(self, *inputs: Range) -> Range:
        (scores,) = inputs
        scores.require_cell(Cell.I32)
        require_at_most(MAX_SCORES, len(scores), "scores")
        require(scores.high.max() - scores.low.min() < 1 << 31, "no gap between scores wraps")
        require_table(self.classes, (len(scores),), 0, MAX_SCORES - 1, "classes")
        require_table(self.odds, (self.odds.size,), 0, EVEN_ODDS, "odds")
        require(0 < len(self.odds) <= MAX_TABLE and self.odds[0] == EVEN_ODDS, "the winner has even odds")
        require(0 <= self.shift <= 31 and 0 <= self.reject <= CERTAIN, "a classifier's settings are sane")
        require(0 <= self.warmup < MAX_LAGS, "a classifier's warm-up ends")
        shares = 1 + (self.class_count if self.probabilities else 0)
        low, high = [NO_CLASS, *[0] * shares], [self.class_count - 1, *[CERTAIN] * shares]
        return Range(np.array(low), np.array(high), Cell.I32)


def _membership(classes: Ints) -> Floats:
    """Scores by classes: 1 where the score counts for the class."""
    membership: Floats = np.eye(classes.max() + 1)[classes]
    return membership


def _without_what_all_share(sums: Sums) -> Sums:
    """What all scores share decides nothing, and would only use up the weights' range."""
    terms = [
        replace(
            term, taps=term.taps - (term.taps.max(1, keepdims=True) + term.taps.min(1, keepdims=True)) / 2
        )
        if isinstance(term, MatrixTerm)
        else term
        for term in sums.terms
    ]
    # One of the biases, unlike their mean, leaves whole votes whole, and so their ties as they are.
    middle = np.sort(sums.bias)[len(sums.bias) // 2]
    return Sums(tuple(terms), sums.bias - middle)


def _odds(scale: float) -> tuple[Ints, int]:
    """For scores at `scale`: the odds by the gap to the best score, and the shift from a gap to its entry."""
    shift = int(np.clip(np.floor(np.log2(_ODDS_STEP / scale)), 0, 31))
    steps = np.arange(min(_ODDS_REACH / (scale * 2**shift), TABLE_STEPS - 1))
    gaps = np.where(steps > 0, (steps + 0.5) * 2**shift - 0.5, 0)  # the middle of what each entry serves
    return np.rint(EVEN_ODDS * np.exp(-gaps * scale)).astype(np.int64), shift
