"""Bayesian decoding of position: Poisson spikes over a grid of places, with a prior on movement."""

from typing import Annotated

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from spikelet.arrays import Array, Floats, Ints
from spikelet.compiler.graph import Graph, Node
from spikelet.compiler.operations import Add, Function, Softmax, State
from spikelet.compiler.operations.activation import LOG_REACH
from spikelet.compiler.steps import RATES
from spikelet.decoders.base import Regressor, affine, whole_number
from spikelet.decoders.classifier import class_means
from spikelet.decoders.likelihood import poisson_scores, require_counts
from spikelet.decoders.spread import Spread, blocks
from spikelet.recordings.recording import known

_MOST_PLACES = 512
_MOST_GRIDDED = 5000  # frames that lay out the grid
_CELL_WIDTHS = np.geomspace(20, 0.005, 80)  # in standard deviations of the targets, from the widest
_BLUR = 0.6  # cell widths, over which a frame counts towards the places around it
_TEMPERATURES = (2, 1, 4, 8)  # times the spikes' own dispersion; the usual first
_VALIDATED_SHARE = 0.2
_VALIDATED_FRAMES = (50, 4000)  # the fewest and the most


class PlaceFilter(Regressor):
    """The mean of the posterior over up to `places` cells of a grid, which is updated at every frame.

    The likelihood is Poisson, with the rates in `means_`. The prior is the last posterior, moved on by
    `transition_`, and a small chance of being anywhere. Real spikes are not independent from bin to bin or
    channel to channel, so their log-likelihood is divided by `temperature_`, which validation chooses.
    """

    memory = 20  # frames for which a bin goes on mattering, which validation leaves as a gap

    def __init__(self, places: Annotated[int, "For targets, the most cells in the grid."] = 64) -> None:
        self.places = places

    def _fit(self, rates: Array, targets: Floats, age: Ints) -> None:
        require_counts(rates, instead="wiener")
        frames, (fewest, most) = np.flatnonzero(known(targets)), _VALIDATED_FRAMES
        factor = _TEMPERATURES[0]
        if (validated := min(int(_VALIDATED_SHARE * len(frames)), most)) >= fewest:
            split, deviation = frames[-validated], Spread.of(targets[frames]).deviation
            dispersion = self._fit_places(rates[:split], targets[:split], age[:split])

            def error(factor: int) -> float:
                self.temperature_ = factor * dispersion
                outputs = self.to_graph().run(rates[split:], age[split:] == 0)
                return float(np.nanmean(((outputs - targets[split:]) / deviation) ** 2))

            factor = min(_TEMPERATURES, key=error)
        self.temperature_ = factor * self._fit_places(rates, targets, age)

    def _fit_places(self, rates: Array, targets: Floats, age: Ints) -> float:
        """Gives the variance of the rates about their place's mean, over that mean: 1 for Poisson counts."""
        usable = known(targets)
        spread = Spread.of(targets[usable])
        points = np.nan_to_num((targets - spread.mean) / spread.deviation)
        centres, width = _grid(points[usable], whole_number("places", self.places, 2, _MOST_PLACES))
        parts, places = blocks(len(rates), max(len(centres), rates.shape[1])), len(centres)

        def presence_in(part: slice) -> Floats:
            """Frames by places: the share of each frame that counts towards each place."""
            closeness = -cdist(points[part], centres, "sqeuclidean") / (2 * (_BLUR * width) ** 2)
            return np.asarray(softmax(closeness, axis=1) * usable[part, None])

        occupancy, moves, last = np.zeros(places), np.zeros((places, places)), np.zeros((1, places))
        target_sums, rate_sums = np.zeros((places, targets.shape[1])), np.zeros((places, rates.shape[1]))
        for part in parts:
            presence = presence_in(part)
            occupancy += presence.sum(axis=0)
            target_sums += presence.T @ np.nan_to_num(targets[part])
            rate_sums += presence.T @ rates[part].astype(float)
            moves += (presence * (age[part, None] > 0)).T @ np.vstack([last, presence[:-1]])
            last = presence[-1:]
        channels = Spread.of(rates[usable])
        overall, varying = channels.mean, channels.variance > 0
        self.places_, self.prior_ = target_sums / occupancy[:, None], occupancy / occupancy.sum()
        # Each place gets one more frame, at the overall mean, so that a single spike cannot rule it out.
        self.means_ = (rate_sums + overall) / (occupancy[:, None] + 1)
        moves += self.prior_[:, None]
        self.transition_ = moves / moves.sum(axis=0)
        squares = sum(
            usable[part] @ (rates[part] - presence_in(part) @ self.means_) ** 2 @ varying for part in parts
        )
        return float(squares / (usable.sum() * overall[varying].sum())) if squares else 1.0

    def _operations(self) -> list[Graph]:
        likelihood, centre = poisson_scores(self.means_), np.dot(self.prior_, self.places_)
        # What all places share decides nothing, and would use up the scores' fixed-point range.
        weights, bias = (
            likelihood.weights - likelihood.weights.mean(axis=0),
            likelihood.bias - likelihood.bias.mean(),
        )
        graph = Graph(
            Node("previous", State(np.array(self.prior_, dtype=float), limit=1.0), ("posterior",)),
            Node("prior", affine(np.multiply(LOG_REACH, self.transition_))),
            Node("log_prior", Function("capped_log1p")),  # the 1 is the chance of being anywhere
            Node("log_likelihood", affine(weights / self.temperature_, bias / self.temperature_), (RATES,)),
            Node("scores", Add(), ("log_prior", "log_likelihood")),
            Node("posterior", Softmax()),
            Node("position", affine((self.places_ - centre).T, centre)),
        )
        return [graph]


def _grid(points: Floats, most: int) -> tuple[Floats, float]:
    """The centres and the width of the cells visited, in the finest grid that has at most `most`."""
    points = points[:: len(points) // _MOST_GRIDDED + 1]
    cells, width = np.zeros(len(points), int), _CELL_WIDTHS[0]
    for finer in _CELL_WIDTHS:
        visited = np.unique((points - points.min(axis=0)) // finer, axis=0, return_inverse=True)[1].ravel()
        if visited.max() >= most:
            break
        cells, width = visited, finer
    return class_means(points, cells), float(width)
