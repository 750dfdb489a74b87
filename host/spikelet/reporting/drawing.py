"""The look that all figures share, and their way into the page."""

import base64
import io
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import matplotlib.style
from matplotlib.figure import Figure

from spikelet.reporting.assessment import Assessment

INK, GREY, BLUE, ORANGE, RED = "#1c2430", "#9aa3af", "#1f6fc4", "#d97a06", "#c62f2f"
WIDE, HALF = 9.6, 4.6  # inches

_STYLE = {
    "text.parse_math": False,  # a name may hold $
    "svg.fonttype": "none",  # the browser draws the text, in whatever script
    "svg.hashsalt": "spikelet",
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9.5,
    "text.color": INK,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "figure.constrained_layout.use": True,
}


@dataclass(frozen=True)
class Drawing:
    title: str
    caption: str
    figure: Figure


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    url: str  # as an image, an SVG can neither run nor fetch anything
    wide: bool


Artist = Callable[[Assessment], Drawing | None]  # None where the figure does not apply


def pictures(artists: Iterable[Artist], found: Assessment) -> list[Picture]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        return [_picture(drawing) for artist in artists if (drawing := artist(found))]


def _picture(drawing: Drawing) -> Picture:
    svg = io.BytesIO()
    metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    drawing.figure.savefig(svg, format="svg", dpi=160, metadata=metadata)
    url = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return Picture(drawing.title, drawing.caption, url, drawing.figure.get_figwidth() > HALF)
