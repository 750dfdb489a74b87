"""One self-contained HTML page on a model and a recording, with a verdict at the top."""

from spikelet.reporting.page import Report, report

__all__ = ["Report", "report"]
