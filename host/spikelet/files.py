"""Writing users' files so that a failure leaves the old one."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spikelet.errors import SpikeletError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a draft beside `path`, which takes its place once the block has ended well."""
    target = Path(path).resolve()
    if target.is_dir():
        raise SpikeletError(f"{path} is a folder. Give the name of a file.")
    if target.exists() and not target.is_file():
        yield target  # a pipe or a device has no old contents to keep
        return
    draft = target.with_name(f".{target.stem}.{secrets.token_hex(4)}{target.suffix}")
    try:
        draft.touch(target.stat().st_mode if target.exists() else 0o666, exist_ok=False)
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
