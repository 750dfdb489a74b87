"""Reading recordings. A format's library is imported only when a file of that format is read."""

from spikelet.recordings.candidates import lacks_behaviour
from spikelet.recordings.conforming import conform
from spikelet.recordings.inspection import inspect
from spikelet.recordings.picks import files_named
from spikelet.recordings.reading import read
from spikelet.recordings.recording import FrameFormat, Label, Recording

__all__ = [
    "FrameFormat",
    "Label",
    "Recording",
    "conform",
    "files_named",
    "inspect",
    "lacks_behaviour",
    "read",
]
