"""Making a closed-loop recording into one that any decoder can be fitted to."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spikelet.arrays import Array, Floats
from spikelet.compiler import Model
from spikelet.compiler.clicks import click_class
from spikelet.decoders.spread import Spread
from spikelet.errors import DataError
from spikelet.recordings import Label, Recording
from spikelet.recordings.recording import known
from spikelet.training.intention import Intention
from spikelet.user_text import listing

_AXES = "vx", "vy", "vz"
_BRISK = 1.5  # times the root mean square speed: about the 90th percentile of natural movement
_REACH_S = 0.6  # in which a long reach would be covered at full speed, where nothing else gives a speed
_MOST_REMOVED = 0.8  # of a channel's spikes, so that it is never taken for dead
_AT_REST = 0.15  # of the usual speed: what walls and missed goals leave of a mean velocity in closed loop


def has_goals(recording: Recording) -> bool:
    """Whether to infer the subject's intention. Targets that the user named count for more than a guess."""
    named = recording.selection.keys()
    if recording.targets is not None and "targets" in named and not named & {"cursor", "goal"}:
        return False
    has_behaviour = recording.targets is not None or recording.labels is not None
    if (recording.cursor is None) != (recording.goal is None) and not has_behaviour:
        has, lacks = ("goal", "cursor") if recording.cursor is None else ("cursor", "goal")
        raise DataError(
            f"{recording.source} has a {has} but no {lacks}. Pick it with --{lacks}, or leave both out "
            f"with --{has} ''."
        )
    return recording.cursor is not None and recording.goal is not None


def relabelled_for_training(recording: Recording, decoder: Any) -> Recording:
    """With the intended velocity for a decoder that can take one, and else with the intended clicks."""
    from spikelet.training.recipes import task_of  # which loads scikit-learn, as recalibrating need not

    if not has_goals(recording):
        return recording
    anything = np.zeros(len(recording))
    if task_of(replace(recording, targets=anything, labels=anything), decoder) == "targets":
        return _with_intended_velocity(recording)
    return _with_intended_clicks(recording)


def relabelled_for(model: Model, recording: Recording) -> Recording | None:
    """For a model with one head; None if there is no intention to infer for it."""
    (head,) = model.heads
    if not has_goals(recording):
        return None
    if head.classes is not None:
        return _with_intended_clicks(recording, head.classes)
    if not head.is_velocity:
        return None
    relabelled = _with_intended_velocity(recording, _usual_targets(model, recording))
    return replace(relabelled, target_names=head.names)


def hides_drift(model: Model, recording: Recording) -> bool:
    """Whether a velocity's mean is where it was in training, so that re-centring has nothing to go by.

    A subject in closed loop keeps it there by pushing against any bias, which hides the drift in the rates.
    """
    (head,) = model.heads
    if not head.is_velocity or head.truth(recording) is not None:
        return False
    usual, outputs = _usual_targets(model, recording), model.run(recording).values
    return bool(np.linalg.norm(outputs.mean(axis=0) - usual.mean) < _AT_REST * np.sqrt(usual.variance.sum()))


def _usual_targets(model: Model, recording: Recording) -> Spread:
    """Training's. Where the model has no record of them, its own outputs are a little narrower."""
    if usual := model.findings.targets:
        return Spread(usual.mean, usual.variance)
    variance = Spread.of(model.run(recording).values).variance
    return Spread(np.zeros_like(variance), variance)


def _with_intended_velocity(recording: Recording, usual: Spread | None = None) -> Recording:
    """The targets become what the subject meant, at the speeds of `usual` targets or else of its own."""
    intention, rates = _inferred(recording)
    heading, names = intention.heading, None
    dimensions = heading.shape[1]
    if usual is not None and len(usual.mean) != dimensions:
        raise DataError(
            f"The cursor of {recording.source} has {dimensions} dimensions, but the model decodes "
            f"{len(usual.mean)}. Pick them with --cursor and --goal."
        )
    if recording.targets is not None and recording.targets.shape[1] == dimensions:
        usual, names = usual or Spread.of(recording.targets[known(recording.targets)]), recording.target_names
    full_speed = _BRISK * np.sqrt(usual.variance.sum()) if usual else intention.long_reach / _REACH_S
    return replace(
        recording,
        rates=rates,
        targets=full_speed * (heading - np.nanmean(heading, axis=0)),
        target_names=names or (_AXES[:dimensions] if dimensions <= len(_AXES) else None),
        target_units=recording.target_units if names else None,
        position=None,
    )


def _with_intended_clicks(recording: Recording, classes: Sequence[Label] = (0, 1)) -> Recording:
    """The labels become a click wherever the subject saw the cursor on the goal, unless there are labels."""
    intention, rates = _inferred(recording)
    if recording.labels is not None:
        return replace(recording, rates=rates)
    if (click := click_class(classes)) is None:
        raise DataError(
            f"A goal only shows when to click, and the model's classes are {listing(classes)}. Give each "
            "frame's class with --labels, or train with two classes of which one is 1 or click."
        )
    (other,) = (label for label in classes if label != click)
    labels = np.array([other, click], dtype=object)[(intention.on_goal == 1).astype(int)]
    return replace(recording, rates=rates, labels=np.array(labels.tolist()))


def _inferred(recording: Recording) -> tuple[Intention, Array]:
    assert recording.cursor is not None
    assert recording.goal is not None
    intention = Intention.infer(recording, recording.cursor, recording.goal)
    return intention, _without_push(recording, intention.heading)


def _without_push(recording: Recording, heading: Floats) -> Array:
    """The rates as they would be without the subject's steady push against the decoder's bias.

    A least-squares decoder leans towards the mean of its targets, so it would learn the push as a new bias.
    """
    usable, rates = known(heading), recording.rates
    push = heading[usable].mean(axis=0)
    tuning = np.linalg.pinv(heading[usable] - push) @ rates[usable]
    if rates.min() < 0:
        return np.asarray(rates - push @ tuning)
    removed = np.minimum(push @ tuning, _MOST_REMOVED * rates.mean(axis=0))
    # Taken from the running total, so that counts stay whole and no rate falls below zero.
    totals = np.cumsum(rates - removed, axis=0).clip(min=0)
    totals = np.maximum.accumulate(np.rint(totals) if recording.unit == "counts" else totals)
    return np.diff(totals, axis=0, prepend=0)
