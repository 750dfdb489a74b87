"""Figures of the channels, and of the structure that training found in them."""

from collections.abc import Callable
from dataclasses import replace

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.ticker import MaxNLocator, PercentFormatter

from spikelet.arrays import Floats
from spikelet.compiler.findings import Baseline
from spikelet.decoders.spread import Spread
from spikelet.decoders.tuning_curves import TuningCurves, as_movements
from spikelet.errors import SpikeletError
from spikelet.recordings.recording import known
from spikelet.reporting.assessment import Assessment
from spikelet.reporting.drawing import (
    BLUE,
    GREY,
    HALF,
    INK,
    ORANGE,
    RED,
    WIDE,
    Caption,
    NothingToDraw,
    legend_above,
)
from spikelet.reporting.importance import channel_importance
from spikelet.reporting.names import channel_name
from spikelet.reporting.output_figures import NO_ANSWER, answers_of, grouped, spread_over

_SCREE_SHOWN = 20  # components, or twice those kept
_MOST_COLOURS = 16
_MOST_IMPORTANT = 15
_SECTORS = 12
_UNITS = {"counts": "counts", "hz": "Hz", None: "input"}


def scree(found: Assessment, axes: Axes) -> Caption:
    if (components := found.model.findings.components) is None:
        raise NothingToDraw("This model keeps no principal components.")
    shares = components.scree / components.scree.sum()
    kept = int(np.clip(found.model.findings.chosen.get("components", 0), 0, len(shares)))
    shown = shares[: max(_SCREE_SHOWN, 2 * kept)]
    axes.plot(np.arange(len(shown)) + 1, shown, ".-" if len(shown) <= 100 else "-", color=BLUE)
    axes.set(xlabel="component", ylabel="share of variance", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=int(shares.max() < 0.1)))
    caption = f"The first {len(shown)} of {len(shares)} components of the training data."
    if kept:
        axes.axvline(kept, color=ORANGE, linestyle="--", label=f"D = {kept}")
        axes.legend(loc="upper right")
        caption += f" Those kept hold {shares[:kept].sum():.0%} of the variance."
    return Caption("Scree plot", caption, (HALF, 3))


def score_against_k(found: Assessment, axes: Axes) -> Caption:
    findings = found.model.findings
    if findings.clusters is None or len(rows := findings.clusters.scores) < 2:
        raise NothingToDraw("This model did not try several numbers of clusters.")
    axes.plot(*rows.T, "o-", color=BLUE, markersize=4)
    metric = {"labels": "accuracy", "clusters": "silhouette"}.get(findings.task or "", "score")
    axes.set(xlabel="clusters, K", ylabel=f"held-out {metric}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if chosen := findings.chosen.get("clusters"):
        axes.axvline(chosen, color=ORANGE, linestyle="--", label=f"K = {chosen:g}")
        axes.legend()
    return Caption("Score against K", "Each number of clusters that training tried.", (HALF, 3))


def clusters(found: Assessment, axes: Axes) -> Caption:
    model, components, fitted = found.model, found.model.findings.components, found.model.findings.clusters
    if model.classes is None or min(found.windows.shape) < 2:
        raise NothingToDraw("This figure needs a classifier, two channels and two frames.")
    shown = spread_over(len(found.windows))
    frames, centroids = found.windows[shown].astype(float), np.empty((0, 2))
    if components and components.weights is not None and len(components.weights) == 2:
        points, whose = frames @ components.weights.T + components.bias, "the model's"
        if fitted and fitted.centroids.shape[1] >= 2:
            centroids = fitted.centroids[:, :2]
    else:
        from sklearn.utils.extmath import randomized_svd  # slow to load, and only this figure needs it

        directions, sizes, _ = randomized_svd(frames - frames.mean(axis=0), 2, random_state=0)
        points, whose = directions * sizes, "their own"
    labels = found.recording.labels if found.score else None
    names, codes = grouped(
        answers_of(found) if labels is None else labels[found.ready], model.classes, _MOST_COLOURS
    )

    palette = matplotlib.colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)])
    size = np.clip(6000 / len(shown), 8, 26)
    marks: list[Artist] = []
    for code, colour in enumerate(palette[: len(names)]):
        x, y = points[codes[shown] == code].T
        shade, depth = ("lightgrey", 0) if names[code] == NO_ANSWER else (colour, 1)
        marks.append(axes.scatter(x, y, size, color=shade, alpha=0.75, lw=0, zorder=depth, rasterized=True))
    if len(centroids):
        marks.append(axes.plot(*centroids.T, "X", ms=10, color=INK, mec="white", rasterized=True)[0])
        names.append("(centroid)")
    title = "decoded as" if labels is None else "true class"
    legend = axes.legend(
        marks, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, title=title, labelspacing=0.35
    )
    for mark in legend.legend_handles:
        if isinstance(mark, PathCollection):
            mark.set_sizes([40])
    axes.set(xlabel="component 1", ylabel="component 2")
    which = "These frames" if len(shown) == len(codes) else "A sample of these frames"
    caption = f"{which} in {whose} first two components. Classes that overlap here may part in others."
    return Caption("Clusters" if len(centroids) else "Classes", caption, (WIDE, 4.2))


def best_tuned(found: Assessment) -> list[int]:
    """The channels, by how well their tuning curves fit."""
    if (tuning := found.model.findings.tuning) is None:
        raise NothingToDraw(
            "Tuning curves are kept by models that were trained on a movement in 2 or 3 dimensions."
        )
    order: list[int] = np.argsort(-tuning.quality, kind="stable").tolist()
    return order


def tuning_curve(found: Assessment, axes: Axes, channel: int | None = None) -> Caption:
    model, channels = found.model, best_tuned(found)
    channel = channels[0] if channel is None else channel
    if channel not in channels:
        raise SpikeletError(f"There is no channel {channel}: they count from 0 to {len(channels) - 1}.")
    fields = vars(model.findings.tuning).items()
    curve = TuningCurves(**{name: values[[channel]] for name, values in fields if values is not None})
    (preferred,), text = curve.preferred, "A line is the curve that training fitted."
    planar = len(preferred) == 2
    if not planar:  # the angles are from the preferred direction
        curve = replace(curve, preferred=np.array([[1.0, 0.0]]))
    angles = np.linspace(-np.pi if planar else 0, np.pi, 73)
    axes.plot(np.degrees(angles), curve.rates(np.column_stack([np.cos(angles), np.sin(angles)])), color=BLUE)
    if found.targets is not None:
        movements = np.where(known(found.targets)[:, None], as_movements(found.targets), 0)
        means = _by_direction(found.recording.rates[:, channel].astype(float), movements, preferred)
        axes.plot(*means, "o", color=INK, markersize=3)
        text += " Dots are these data, with each frame weighted by its speed."
    axes.set_title(f"{_titled(found, channel)}  (R² {curve.quality[0]:.2g})", loc="left")
    axes.set_xticks([-180, -90, 0, 90, 180] if planar else [0, 90, 180])
    axes.set_xlabel("direction, degrees" if planar else "degrees from the preferred direction")
    axes.set_ylabel(_UNITS[model.format.unit])
    return Caption("Tuning curve", text, (HALF, 3))


def importance(found: Assessment, axes: Axes) -> Caption:
    if len(found.windows) < 2:
        raise NothingToDraw("Telling which channels matter takes at least two frames.")
    restarts = found.recording.restarts[found.ready]
    shares = channel_importance(found.model.window_graph, found.windows, restarts)
    most = np.argsort(-shares, kind="stable")[:_MOST_IMPORTANT]
    axes.barh(range(len(most)), shares[most], 0.6, color=BLUE, tick_label=[_titled(found, at) for at in most])
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="change in the outputs, as a share of their variance", ylim=(len(most) - 0.5, -0.5))
    text = "What holding one channel at its mean does to the outputs, or to a classifier's scores."
    return Caption("The channels that matter most", text, (HALF, 4))


def _titled(found: Assessment, channel: int) -> str:
    name = channel_name(channel, found.model.format, 16)
    return name if found.model.format.names else f"channel {name}"


def _by_direction(rates: Floats, movements: Floats, preferred: Floats) -> tuple[Floats, Floats]:
    """The middle of each sector that was visited, in degrees, and the mean rate in it."""
    speed = np.linalg.norm(movements, axis=1)
    if len(preferred) == 2:
        least, angles = -180, np.arctan2(movements[:, 1], movements[:, 0])
    else:
        least, angles = 0, np.arccos(np.clip(movements @ preferred / np.where(speed, speed, 1), -1, 1))
    edges = np.linspace(least, 180, _SECTORS + 1)
    time, total = (np.histogram(np.degrees(angles), edges, weights=w)[0] for w in (speed, speed * rates))
    return ((edges[:-1] + edges[1:]) / 2)[time > 0], total[time > 0] / time[time > 0]


def channel_means(found: Assessment, axes: Axes) -> Caption:
    return _levels(found, axes, "mean", lambda spread: spread.mean)


def channel_deviations(found: Assessment, axes: Axes) -> Caption:
    caption = _levels(found, axes, "standard deviation", lambda spread: np.sqrt(spread.variance))
    channels = found.channels
    assert channels.now is not None
    for name, marked, marker, colour in (
        ("silent", sorted({*channels.silent} - {*channels.dead}), "o", GREY),
        ("gone quiet", channels.dead, "v", RED),
        ("noisy", channels.runaway, "^", RED),
        ("saturating", channels.saturating, "x", ORANGE),
    ):
        if marked:
            heights = np.sqrt(channels.now.variance[marked])
            axes.scatter(
                marked,
                heights,
                22,
                colour,
                marker=marker,
                label=name,
                clip_on=False,
                zorder=3,
                rasterized=True,
            )
    legend_above(axes)
    return caption


def _levels(
    found: Assessment, axes: Axes, title: str, level: Callable[[Spread | Baseline], Floats]
) -> Caption:
    now, trained = found.channels.now, found.channels.trained
    if now is None:
        raise NothingToDraw("Channel levels take at least one whole window of frames.")
    edges = np.arange(len(now.mean) + 1) - 0.5
    axes.stairs(level(now), edges, fill=True, color="#a9c9ec", label="these data", rasterized=True)
    text = "Each channel's level, as the decoder reads it."
    if trained:
        width = 1.0 if len(edges) < 300 else 0.4
        axes.stairs(level(trained), edges, color=INK, lw=width, label="training", rasterized=True)
        text += " A gap between bar and line is drift, or other behaviour."
    unit = ("√" if found.channels.rooted else "") + _UNITS[found.model.format.unit]
    axes.set_title(title, loc="left")
    axes.set(xlabel="channel, counted from 0", ylabel=unit, xmargin=0.005)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend_above(axes)
    return Caption(title, text, (WIDE, 2.4))
