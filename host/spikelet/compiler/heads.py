"""A model's outputs as users meet them. Each head knows its own columns, units, score and precision."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from spikelet.arrays import Array, Floats
from spikelet.compiler import precision
from spikelet.compiler.bounds import require
from spikelet.compiler.class_columns import NO_CLASS, choice_scaling
from spikelet.compiler.scaling import Scaling
from spikelet.recordings import Label, Recording
from spikelet.recordings.labels import respelled
from spikelet.user_text import name_key
from spikelet_wire import tuning as wire


@dataclass(frozen=True, eq=False)
class ContinuousHead:
    """Real values, such as a velocity or a position."""

    names: tuple[str, ...]
    scaling: Scaling
    speed_unit: float
    debiases: bool = False  # whether it is a velocity, whose bias a board can track
    units: tuple[str, ...] | None = None  # "" where one is not known

    classes: ClassVar[None] = None
    score_name: ClassVar[str] = "R²"
    frames_to_judge: ClassVar[int] = precision.FRAMES_TO_JUDGE_ERROR

    def __post_init__(self) -> None:
        require(len(self.scaling.scale) == len(self.names), "every output has one name")
        require(self.units is None or len(self.units) == len(self.names), "every output has one unit")
        require(0 < self.speed_unit < np.inf, "units are positive")

    @property
    def kind(self) -> int:
        return wire.VELOCITY if self.debiases else wire.CONTINUOUS

    @property
    def is_velocity(self) -> bool:
        """Whether it rests at zero. Format 1 models do too, though they cannot debias."""
        return not self.scaling.offset.any()

    def predictions(self, values: Floats) -> Array:
        return values

    def answer(self, values: Floats) -> Floats:
        """One frame's prediction."""
        return values

    def truth(self, recording: Recording) -> Array | None:
        """What the subject did, if the recording has it in this head's form."""
        targets = self.in_own_terms(recording).targets
        return targets if targets is not None and targets.shape[1] == len(self.names) else None

    def in_own_terms(self, recording: Recording) -> Recording:
        """The recording with the targets that this head names, in its order."""
        given = [name_key(name) for name in recording.target_names or ()]
        own = [name_key(name) for name in self.names]
        if recording.targets is None or given == own or any(given.count(name) != 1 for name in own):
            return recording
        return replace(recording.with_targets([given.index(name) for name in own]), target_names=self.names)

    def precision(self, reference: Floats, fixed: Floats, truth: Array | None) -> precision.Precision:
        return precision.of_values(reference, fixed, truth)


@dataclass(frozen=True, eq=False)
class ClassHead:
    """A class's index or `NO_CLASS`, the confidence in it, and then perhaps every class's probability."""

    classes: tuple[Label, ...]
    probabilities: bool = False

    kind: ClassVar[int] = wire.CLASSES
    is_velocity: ClassVar[bool] = False
    speed_unit: ClassVar[float] = 1.0
    units: ClassVar[None] = None
    score_name: ClassVar[str] = "accuracy"
    frames_to_judge: ClassVar[int] = precision.FRAMES_TO_JUDGE_CLASSES

    @cached_property
    def names(self) -> tuple[str, ...]:
        return ("label", "confidence", *(f"p_{label}" for label in self.classes if self.probabilities))

    @cached_property
    def scaling(self) -> Scaling:
        return choice_scaling(len(self.names))

    def predictions(self, values: Floats) -> Array:
        return self.labels(values[:, 0])

    def answer(self, values: Floats) -> Label | None:
        return None if values[0] == NO_CLASS else self.classes[int(values[0])]

    def labels(self, indices: Array) -> Array:
        """The user's own classes for class indices. Where any answer is "none", an object array with None."""
        picked = indices.astype(np.int64)
        if (picked == NO_CLASS).any():
            return np.array([*self.classes, None], dtype=object)[picked]
        return np.array(self.classes)[picked]

    def truth(self, recording: Recording) -> Array | None:
        return self.in_own_terms(recording).labels

    def in_own_terms(self, recording: Recording) -> Recording:
        """The recording with its labels spelled as the classes are."""
        if recording.labels is None or set(recording.labels) <= set(self.classes):
            return recording
        return replace(recording, labels=respelled(recording.labels, self.classes))

    def precision(self, reference: Floats, fixed: Floats, truth: Array | None) -> precision.Precision:
        return precision.of_classes(reference, fixed)


Head = ContinuousHead | ClassHead
