"""Fitting a decoder on some frames and scoring it on the others, in float and in fixed point."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from spikelet.arrays import Bools, Floats, Ints
from spikelet.compiler import Model, compile_graph
from spikelet.compiler.compiling import Bits
from spikelet.compiler.findings import Task
from spikelet.compiler.operations import Affine
from spikelet.decoders import Kalman, Lagged, Poisson, SquareRoot
from spikelet.decoders.base import Estimator, Regressor, fit_given
from spikelet.decoders.ridge import usual_history
from spikelet.errors import DataError
from spikelet.importing.from_sklearn import graph_of, steps_of
from spikelet.recordings import Recording
from spikelet.recordings.recording import known
from spikelet.training.channel_lists import Channels, pick_channels
from spikelet.training.folds import Plan, behaviour_of, training_frames
from spikelet.training.lags import longest_lag, with_best_lag
from spikelet.training.recentring import absent_lately, latest, recentred
from spikelet.training.recipes import build, name_of
from spikelet.training.user_models import classes_of

_SETTLING_FRAMES = 400  # that a recurrent network runs before the held-out ones
_KALMAN_MEMORY = 10  # frames
_FRAMES_TO_JUDGE = 100  # among fewer, one near tie would break the precision budget


@dataclass(frozen=True)
class Experiment:
    """An unfitted estimator, and the data on which it is to be tried."""

    estimator: Any
    recording: Recording
    task: Task
    bits: Bits = "auto"
    dropped: list[int] = field(default_factory=list)
    chooses_lag: bool = False
    settings: dict[str, Any] = field(default_factory=dict)  # from which the estimator was built

    @classmethod
    def of(
        cls,
        decoder: Any,
        settings: dict[str, Any],
        recording: Recording,
        task: Task,
        bits: Bits,
        drop: Channels,
    ) -> "Experiment":
        """For a decoder's name with its settings, or for an estimator, which is taken as it is."""
        dropped = sorted({*pick_channels(drop, recording.format), *absent_lately(recording)})
        if not isinstance(decoder, str):
            return cls(decoder, recording, task, bits, dropped, settings=settings)
        return cls(
            build(decoder, task, **settings), recording, task, bits, dropped, "lag" not in settings, settings
        )

    def fit(self, frames: Ints | slice, recording: Recording | None = None) -> Any:
        """A copy of the estimator, of which every step has seen only these frames."""
        recording = self.recentred(frames) if recording is None else recording
        index = np.arange(len(recording))[frames]
        unbroken = index[-1] - index[0] == len(index) - 1
        part = recording[slice(index[0], index[-1] + 1) if unbroken else index]  # a slice is no copy
        restarts = recording.restarts[frames] | (np.diff(index, prepend=-2) != 1)
        values, wanted = part.rates, {"targets": part.targets, "labels": part.labels}.get(self.task)
        if self.dropped:
            values = values * self._kept  # every decoder of ours gives a constant channel no weight
        estimator = clone(self.estimator)
        *front, last = steps_of(estimator)
        if self.task == "targets" and wanted is not None and not isinstance(last, Estimator):
            usable = known(wanted)
            return estimator.fit(values[usable], np.squeeze(wanted[usable]))
        for step in front:
            fit_given(step, values, wanted, {"restarts": restarts})
            values = (
                step.transform(values, restarts) if isinstance(step, Estimator) else step.transform(values)
            )
        context = {"restarts": restarts, "position": part.position}
        if self._longest_lag and part.targets is not None:
            last = with_best_lag(last, values, part.targets, context, self._longest_lag)
            estimator = make_pipeline(*front, last)
        fit_given(last, values, wanted, context)
        return estimator

    def recentred(self, frames: Ints | slice) -> Recording:
        """The recording with its sessions re-centred, by the behaviour in these frames alone."""
        if self.recording.sessions is None:
            return self.recording
        if (behaviour := behaviour_of(self.recording, self.task)) is not None:
            seen = np.zeros(len(behaviour), bool)
            seen[frames] = True
            behaviour = np.where(seen[:, None], behaviour, np.nan)
        needs_counts = isinstance(steps_of(self.estimator)[0], SquareRoot | Poisson)
        return recentred(self.recording, behaviour, by_gain=needs_counts)

    def compile(
        self,
        fitted: Any,
        calibration: Recording,
        unseen: Bools | None,
        at_least: tuple[int, ...] | None = None,
    ) -> Model:
        graph = graph_of(fitted)
        if self.dropped and not all(isinstance(step, Estimator) for step in steps_of(fitted)):
            graph = graph.after(Affine(np.diag(1.0 * self._kept), np.zeros(len(self._kept))))
        if unseen is not None and unseen.sum() < _FRAMES_TO_JUDGE:
            unseen = None
        return compile_graph(
            graph,
            calibration,
            decoder=name_of(fitted),
            bits=self.bits,
            classes=classes_of(fitted),
            unseen=unseen,
            at_least=at_least,
        )

    def hold_out(self, held: Bools, planned: Plan) -> "Fold":
        """The model is run through the whole recording, from rest, as a board would run it."""
        frames = training_frames(held, self.recording.restarts, self._memory)
        frames = frames[np.isin(frames, training_frames(held, np.zeros_like(held), planned.gap))]
        if not len(frames):
            raise DataError("Too few frames are left to fit on. Hold out a smaller share.")
        recording = self.recentred(frames)
        fitted = self.fit(frames, recording)
        scored = held
        if len(planned.held_out) > 1 and graph_of(fitted).has_loops:
            # A loop through state runs frame by frame, which is too slow to repeat in full for each fold.
            near = np.convolve(held, np.ones(_SETTLING_FRAMES + 1))[_SETTLING_FRAMES:] > 0
            recording, scored = replace(recording, restart=recording.restarts)[near], held[near]
        model = self.compile(fitted, recording, scored)
        real, fixed = (model.run(recording, fixed).values[scored] for fixed in (False, True))
        return Fold(held, frames, fitted, model, real, fixed)

    def model_of(self, fold: "Fold") -> Model:
        """The fold's model, for frames as they were recorded."""
        if self.recording.sessions is None:
            return fold.model
        return self.compile(fold.fitted, latest(self.recording), None, fold.model.bits)

    @property
    def _longest_lag(self) -> int:
        return longest_lag(steps_of(self.estimator)[-1], self.recording) if self.chooses_lag else 0

    @property
    def _kept(self) -> Bools:
        return ~np.isin(np.arange(self.recording.rates.shape[1]), self.dropped)

    @property
    def _memory(self) -> int:
        """For how many frames a bin goes on affecting the outputs."""
        steps, targets, frames = steps_of(self.estimator), self.recording.targets, self._longest_lag
        for step in steps + [step.decoder for step in steps if isinstance(step, Lagged)]:
            history = _KALMAN_MEMORY if isinstance(step, Kalman) else getattr(step, "history", 1)
            frames += getattr(step, "memory", 0)  # of a recurrent network
            if history is None and targets is not None and isinstance(step, Regressor):
                history = usual_history(self.recording.rates, targets)
            frames += max(0, history - 1 + getattr(step, "lag", 0) + 3 * getattr(step, "bins", 0))
        return int(min(frames, len(self.recording) // 10))


@dataclass(frozen=True)
class Fold:
    held: Bools
    seen: Ints
    fitted: Any
    model: Model
    real: Floats  # the outputs at the held-out frames
    fixed: Floats


def least_bits(folds: Sequence[Fold]) -> tuple[int, ...]:
    """For each layer, the most bits that any fold needed."""
    layers = len(folds[0].model.bits)
    alike = [fold.model.bits for fold in folds if len(fold.model.bits) == layers]
    return tuple(map(max, zip(*alike, strict=True)))
