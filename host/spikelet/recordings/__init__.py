"""Reading recordings."""

from spikelet.recordings.recording import FrameFormat, Recording

__all__ = ["FrameFormat", "Recording"]
