"""Reading recordings. A format's library is imported only when a file of that format is read."""

from spikelet.recordings.conforming import conform
from spikelet.recordings.reading import read
from spikelet.recordings.recording import FrameFormat, Recording

__all__ = ["FrameFormat", "Recording", "conform", "read"]
