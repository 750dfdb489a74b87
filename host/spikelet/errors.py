"""The errors that a user can mend. Each message names the cause and the way out."""


class SpikeletError(Exception):
    """Shown by the command line as one message, with no traceback."""


class DataError(SpikeletError, ValueError):
    """A recording, or an option that describes it, cannot be used."""


class ModelError(SpikeletError, ValueError):
    """A decoder cannot be trained or compiled, or a model file cannot be trusted."""


class BoardError(SpikeletError):
    """A board cannot be reached, flashed or kept streaming."""
