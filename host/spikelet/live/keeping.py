"""A stream's files: replaced in one step, as all outputs are, yet not lost when the stream is cut short."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from spikelet.errors import SpikeletError
from spikelet.files import PathLike, replacing
from spikelet.live.gate import WrongInput


class _NothingWritten(Exception):
    pass


@contextmanager
def keeping(path: PathLike) -> Iterator[Path]:
    """Like `replacing`, except that Ctrl-C or a lost source or board keeps what has been written.

    The old file stays if nothing was, or if the input turned out to be wrong from its start.
    """
    ending: BaseException | None = None
    with suppress(_NothingWritten), replacing(path) as draft:
        try:
            yield draft
        except WrongInput:
            raise
        except (KeyboardInterrupt, SystemExit, BrokenPipeError, SpikeletError) as error:
            ending = error
        if not draft.stat().st_size:
            raise _NothingWritten
    if ending:
        raise ending
