"""The performance page's chart."""

import matplotlib
from matplotlib.figure import Figure

from benchmarks import page

PATH = page.PAGE.with_suffix(".svg")
_OURS, _PEERS = "#0b6e99", "#b9c2c9"


def draw(columns: list[str], peers: dict[str, list[float]], ours: list[float]) -> None:
    rows = peers | {"Spikelet": ours}
    colours = [_PEERS] * len(peers) + [_OURS]
    # A fixed salt keeps the file the same from run to run.
    with matplotlib.rc_context({"svg.hashsalt": "spikelet", "svg.fonttype": "none", "font.size": 9}):
        figure = Figure(figsize=(9, 4.4), layout="constrained")
        for index, axes in enumerate(figure.subplots(2, 3, sharey=True).flat):
            cycles = [row[index] for row in rows.values()]
            axes.bar_label(axes.barh(list(rows), cycles, color=colours), fmt="{:,.0f}", padding=3)
            axes.set_title(columns[index], loc="left", fontweight="bold", fontsize=10)
            axes.set(xticks=[], xlim=(0, 1.3 * max(cycles)), ylim=(len(rows) - 0.5, -0.5))
            axes.tick_params(left=False)
            axes.spines[:].set_visible(False)
        figure.suptitle(
            "CPU cycles to decode a frame of 96 channels (emulated; fewer is better)", fontsize=11
        )
        figure.savefig(PATH, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
