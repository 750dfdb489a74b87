"""Saving a stream's input and answers as a recording, in constant memory."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TextIO

import numpy as np
from numpy.lib import format as npy

from spikelet.arrays import Array
from spikelet.errors import DataError
from spikelet.files import PathLike
from spikelet.live.answers import Columns, text_cell
from spikelet.live.frames import Answer, Sample, Sink
from spikelet.live.keeping import keeping
from spikelet.recordings import FrameFormat, Label


@contextmanager
def open_recorder(
    path: PathLike, format: FrameFormat, names: Sequence[str], classes: Sequence[Label] | None
) -> Iterator[Sink]:
    """Answers are saved as `decoded`, so that training never mistakes them for behaviour."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".npz", ".csv"):
        raise DataError(f"--record writes .npz or .csv. Give {path} one of those endings.")
    with keeping(path) as draft, ExitStack() as stack:
        if suffix == ".csv":
            file = stack.enter_context(draft.open("w", encoding="utf-8", newline=""))
            yield _TableRecorder(file, format, Columns(names, classes))
        else:
            recorder = _ArrayRecorder(draft, stack, format, names, classes)
            stack.callback(recorder.save)
            yield recorder


def _settings(format: FrameFormat) -> dict[str, float | str]:
    return {name: value for name, value in (("bin_s", format.bin_s), ("unit", format.unit)) if value}


class _TableRecorder:
    def __init__(self, file: TextIO, format: FrameFormat, columns: Columns) -> None:
        self._file, self._columns = file, columns
        self._settings = list(_settings(format).values())
        channels = (text_cell(f"rates/{name}") for name in format.names or range(format.channels))
        self._header = ",".join(
            ["time_s", "restart", *_settings(format), *channels, columns.header("decoded/")]
        )

    def write(self, sample: Sample, answer: Answer | None) -> None:
        cells = [sample.time_s, int(sample.restart), *self._settings, *sample.rates.tolist()]
        self._file.write(f"{self._header}{','.join(map(str, cells))},{self._columns.row(answer)}")
        self._header = ""


class _ArrayRecorder:
    """Spools each array to a file of its own, because an .npy header needs the final length."""

    def __init__(
        self,
        draft: Path,
        stack: ExitStack,
        format: FrameFormat,
        names: Sequence[str],
        classes: Sequence[Label] | None,
    ) -> None:
        self._draft, self._frames = draft, 0
        self._places = None if classes is None else {label: place for place, label in enumerate(classes)}
        self._blank: dict[str, Array] = {
            "rates": np.zeros(format.channels),
            "time_s": np.zeros(()),
            "restart": np.zeros((), bool),
            "decoded": np.full(len(names), np.nan),
            "saturated": np.zeros((), np.int32),
            "lost": np.ones((), bool),
        }
        self._spools = {
            name: stack.enter_context(tempfile.TemporaryFile(dir=draft.parent))  # noqa: SIM115
            for name in self._blank
        }
        lists = {"channel_names": format.names, "decoded_names": names, "decoded_classes": classes}
        self._fixed = _settings(format) | {name: values for name, values in lists.items() if values}

    def write(self, sample: Sample, answer: Answer | None) -> None:
        row: dict[str, object] = {"rates": sample.rates, "time_s": sample.time_s, "restart": sample.restart}
        if answer is not None:
            place = -1 if answer.label is None or self._places is None else self._places[answer.label]
            decoded = answer.values if self._places is None else (place, answer.confidence)
            row |= {"decoded": decoded, "saturated": answer.saturated, "lost": False}
        for name, blank in self._blank.items():
            self._spools[name].write(np.asarray(row.get(name, blank), blank.dtype).tobytes())
        self._frames += 1

    def save(self) -> None:
        if not self._frames:
            return
        with zipfile.ZipFile(self._draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, values in self._fixed.items():
                with archive.open(f"{name}.npy", "w") as member:
                    npy.write_array(member, np.asarray(values), allow_pickle=False)
            for name, blank in self._blank.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    self._copy(self._spools[name], blank, member)

    def _copy(self, spool: IO[bytes], blank: Array, member: IO[bytes]) -> None:
        header = npy.header_data_from_array_1_0(blank) | {"shape": (self._frames, *blank.shape)}
        npy.write_array_header_1_0(member, header)
        spool.truncate(self._frames * blank.nbytes)  # Ctrl-C may have come part way through a frame
        spool.seek(0)
        shutil.copyfileobj(spool, member)
