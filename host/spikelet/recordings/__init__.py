"""Reading recordings. `reading.py` takes the steps in order, and each step's file says which it is.

`formats` has an adapter for each kind of file, and `layouts` one for each way to arrange the arrays in it.
A format's library is imported only when a file of that format is read. Nothing here guesses among a file's
variables: `spikelet.inspection` does, and shows its guess as a command.
"""

from typing import TYPE_CHECKING

from spikelet.input_check.frame_format import FrameFormat
from spikelet.lazy import lazy_names

if TYPE_CHECKING:
    from spikelet.recordings.conforming import conform
    from spikelet.recordings.picks import files_named
    from spikelet.recordings.reading import read
    from spikelet.recordings.recording import Label, Recording
else:
    __getattr__ = lazy_names(
        __name__,
        {
            "conforming": ["conform"],
            "picks": ["files_named"],
            "reading": ["read"],
            "recording": ["Label", "Recording"],
        },
    )

__all__ = ["FrameFormat", "Label", "Recording", "conform", "files_named", "read"]
