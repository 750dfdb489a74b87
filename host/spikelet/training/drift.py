"""What the channels were like in training, how they have changed, and the correction that undoes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from sklearn.utils.extmath import randomized_svd

from spikelet.arrays import Array, Bools, Floats
from spikelet.compiler.graph import ONE, Affine, Function, Graph, History, Operation, Product, Smooth
from spikelet.decoders.scaling import Spread
from spikelet.recordings import Recording

_STRETCH_S = 60
_FACTORS = 16
_MOST_VALUES = 1 << 22  # from which the factors are estimated
_DEAD = 0.1  # of the variance in the channel's quietest stretch of training
_RUNAWAY = 8.0  # times the variance in its busiest, beyond what the typical channel has gained


@dataclass(frozen=True)
class Baseline:
    """Statistics of the channels as the decoder weighs them: after its square root, if it takes one."""

    mean: Floats
    variance: Floats
    wander: Floats  # the variance of the mean from one stretch of about a minute to another
    quietest: Floats  # the least and the greatest variance within a stretch
    busiest: Floats
    factors: Floats  # channels by factors: what the channels have in common

    @classmethod
    def of(cls, graph: Graph, recording: Recording) -> "Baseline":
        values = weighed(graph, recording.rates)
        spread = Spread.of(values)
        minutes = int(len(values) * (recording.bin_s or 0) / _STRETCH_S)
        stretches = [Spread.of(part) for part in np.array_split(values, min(len(values), max(4, minutes)))]
        variances = np.array([stretch.variance for stretch in stretches])
        sample = spread.scaled(values[:: values.size // _MOST_VALUES + 1])
        _, sizes, axes = randomized_svd(sample, min(_FACTORS, values.shape[1] // 4) + 1, random_state=0)
        shared = np.sqrt((sizes**2 - sizes[-1] ** 2) / len(sample))  # the last stands for the noise
        factors = (axes.T * shared * spread.soft_scale[:, None])[:, :-1]
        wander = np.var([stretch.mean for stretch in stretches], axis=0)
        return cls(
            spread.mean, spread.variance, wander, variances.min(axis=0), variances.max(axis=0), factors
        )

    @classmethod
    def stored(cls, arrays: Mapping[str, Array]) -> "Baseline":
        return cls(*(arrays[f"channel_{field.name}"] for field in fields(cls)))

    def arrays(self) -> dict[str, Array]:
        return {f"channel_{name}": values for name, values in vars(self).items()}

    def dead(self, now: Spread) -> Bools:
        return now.variance < _DEAD * self.quietest

    def runaway(self, now: Spread) -> Bools:
        growth = now.variance / (self.busiest + self.variance.mean() / 2)
        return np.asarray(growth > _RUNAWAY * max(1.0, float(np.median(growth))))

    def shift(self, now: Spread, frames: int) -> Floats:
        """How far each mean has moved, less the part that behaviour and chance would explain anyway."""
        moved = now.mean - self.mean
        usual = np.maximum(self.wander, self.variance / frames) + 1e-12 * self.variance.mean()
        # Empirical Bayes: drift is taken to be as large as this channel, or the typical one, shows it to be.
        drift = np.maximum(moved**2 / usual, np.median(moved**2 / usual) / 0.455) - 1
        shift: Floats = moved * np.maximum(drift, 0) / (np.maximum(drift, 0) + 1)
        return shift

    def stand_ins(self, lost: Bools, now: Spread) -> Floats:
        """Lost channels by all channels: the best linear guess at each from those that remain."""
        own = np.maximum(self.variance - (self.factors**2).sum(axis=1), 0.1 * self.variance)
        noise = own + np.maximum(now.variance - self.variance, 0)
        weighted = self.factors.T * np.divide(~lost, noise, out=np.zeros_like(noise), where=noise > 0)
        return self.factors[lost] @ np.linalg.solve(np.eye(len(weighted)) + weighted @ self.factors, weighted)


@dataclass(frozen=True)
class Correction:
    """Channels are moved back by `shift`, and `lost` ones are guessed from the others."""

    mean: Floats  # as in training
    shift: Floats
    lost: Bools
    stand_ins: Floats

    def applied_to(self, graph: Graph) -> Graph:
        """A graph of the same shape and cost that corrects its input first."""
        root = int(_takes_root(graph))
        return Graph(*graph.operations[:root], *self._absorbed(graph.operations[root:]))

    def _absorbed(self, operations: Sequence[Operation]) -> list[Operation]:
        match operations:
            case [Smooth() as smooth, *rest]:
                return [replace(smooth, initial=smooth.initial + self.shift), *self._absorbed(rest)]
            case [History() as history, Affine() as affine, *rest]:
                taps = [self._before(Affine(tap, 0 * affine.bias)) for tap in history.taps(affine)]
                bias = affine.bias + np.sum([tap.bias for tap in taps], axis=0)
                moved = replace(history, fill=history.fill + self.shift)
                return [moved, Affine(np.hstack([tap.weights for tap in taps]), bias), *rest]
            case [Affine() as affine, *rest]:
                return [self._before(affine), *rest]
            case [Product() as product, Affine() as affine, *rest] if _passes_all(product, len(self.mean)):
                return [product, self._after_product(product, affine), *rest]
        return [self._before(Affine(np.eye(len(self.mean)), np.zeros(len(self.mean)))), *operations]

    def _before(self, affine: Affine) -> Affine:
        weights = affine.weights * ~self.lost + affine.weights[:, self.lost] @ self.stand_ins
        return Affine(weights, affine.bias + affine.weights @ self.mean - weights @ (self.mean + self.shift))

    def _after_product(self, product: Product, affine: Affine) -> Affine:
        """Each factor becomes `kept * x + added`, multiplied out. A lost channel reads as its mean."""
        kept = np.append(~self.lost, 0.0)
        added = np.append(np.where(self.lost, self.mean, -self.shift), 1.0)
        left, right = product.left, product.right
        passed = np.zeros(len(kept), int)
        passed[left[right == ONE]] = np.flatnonzero(right == ONE)
        weights = affine.weights * kept[left] * kept[right]
        for one, other in ((left, right), (right, left)):
            np.add.at(weights.T, passed[one], (affine.weights * kept[one] * added[other]).T)
        return Affine(weights, affine.bias + affine.weights @ (added[left] * added[right]))


def weighed(graph: Graph, rates: Array) -> Array:
    return np.sqrt(np.maximum(rates, 0), dtype=np.float32) if _takes_root(graph) else rates


def _takes_root(graph: Graph) -> bool:
    return isinstance(first := graph.operations[0], Function) and first.name == "sqrt"


def _passes_all(product: Product, channels: int) -> bool:
    return len(set(product.left[product.right == ONE].tolist())) == channels
