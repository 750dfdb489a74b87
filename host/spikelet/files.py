"""Writing users' files so that a failure leaves the old one."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from spikelet.errors import SpikeletError

PathLike = str | os.PathLike[str]

_STEM_KEPT = 40  # characters; a draft's name must fit wherever its target's does


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a draft beside `path`, which takes its place once the block has ended well."""
    if os.path.isdir(path):
        raise SpikeletError(f"{path} is a folder. Give the name of a file.")
    if os.path.exists(path) and not os.path.isfile(path):
        yield Path(path)  # a pipe or a device has no old contents to keep
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.stem[:_STEM_KEPT]}.{secrets.token_hex(4)}{target.suffix}")
    try:
        draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        if target.exists():
            with suppress(OSError):  # some file systems have no permissions
                shutil.copymode(target, draft)
    except OSError as error:
        raise SpikeletError(f"Cannot write {path}: {error.strerror}.") from error
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def refuse_overwriting(output: PathLike | None, *inputs: PathLike | None) -> None:
    """Stop a command whose output is one of its own inputs, under any name."""
    if output is None or not os.path.isfile(output):
        return
    for source in inputs:
        if source is not None and os.path.isfile(source) and os.path.samefile(output, source):
            raise SpikeletError(f"{output} is an input of this command. Choose another name for the output.")
