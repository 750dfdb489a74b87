"""The population vector, which is built on directional tuning curves."""

from typing import Annotated

from spikelet.arrays import Array, Floats, Ints
from spikelet.compiler import series
from spikelet.compiler.operations import Operation
from spikelet.decoders.base import Regressor, affine
from spikelet.decoders.spread import Spread
from spikelet.decoders.tuning_curves import Shape, as_movements, fit_tuning
from spikelet.recordings.recording import known


class PopulationVector(Regressor):
    """Each channel votes along its preferred direction, by its rate's rise over its depth of tuning.

    Votes are weighted by how far that depth stands above the channel's noise, and a gain and an offset for
    each output bring their sum into the targets' units.
    """

    def __init__(self, tuning: Annotated[Shape, "The tuning curves."] = "cosine") -> None:
        self.tuning = tuning

    def _fit(self, rates: Array, targets: Floats, age: Ints) -> None:
        self.tuning_ = curves = fit_tuning(rates, as_movements(targets), self.tuning)
        for values in vars(curves).values():
            if values is not None:
                values.flags.writeable = False  # a record: `coef_` decodes, so an edit here would be lost
        votes = curves.preferred.T * curves.depth * Spread.of(rates).soft_gain ** 2
        usable = known(targets)
        sums, targets = series.multiply(rates, votes)[usable], targets[usable]
        spread = Spread.of(sums)
        gain = ((sums - spread.mean) * targets).mean(axis=0) / spread.deviation**2
        self.coef_, self.intercept_ = gain[:, None] * votes, targets.mean(axis=0) - gain * spread.mean

    def _operations(self) -> list[Operation]:
        return [affine(self.coef_, self.intercept_)]
