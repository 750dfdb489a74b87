"""A table that arrives a line at a time, as on standard input. No row waits for the next."""

import re
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TextIO

import numpy as np

from spikelet.arrays import Floats
from spikelet.errors import DataError
from spikelet.live.gate import Gate, WrongInput
from spikelet.live.samples import Sample
from spikelet.recordings import FrameFormat
from spikelet.recordings.bin_width import stated_width
from spikelet.recordings.binned_rates import column_names, stated_unit
from spikelet.recordings.catalog import Catalog
from spikelet.recordings.clocks import regular_step, seconds, tick_s
from spikelet.recordings.formats import text_layout
from spikelet.recordings.picks import Picks
from spikelet.recordings.roles import choose
from spikelet.recordings.variables import Variable, held
from spikelet.user_text import name_key

SOURCE = "Standard input"
RESTART = "restart"  # alone on a line
_TIMES_TO_JUDGE = 5
# A table's first column may be called `stage` too. Then a separator follows, or many more names and no file.
_COMMAND = re.compile(r"\s*(tune +[^\s,;].*|(stage|switch)( +[^\s,;]+| .*\.spk\S*)?)\s*", re.IGNORECASE)


def read_rows(file: TextIO, format: FrameFormat, picks: Picks, notes: list[str]) -> Iterator[Sample]:
    commands: list[str] = []
    lines = _without_commands(_lines(file), commands)
    found = text_layout.find_layout(lines, format.channels, format.channels, SOURCE)
    if found is None:
        raise DataError(f"{SOURCE} ended with no row of {format.channels} rates.")
    layout, first = found
    table = _Table(layout, text_layout.split(first, layout.delimiter), format, picks)
    notes += table.notes
    for number, line in enumerate(chain([first], lines), start=layout.skip + 1):
        cells = text_layout.split(line, layout.delimiter)
        if len(cells) == 1 and name_key(cells[0]) == RESTART:
            table.gate.restart()
        elif cells and not text_layout.is_comment(line):
            try:
                sample = table.admit(cells)
            except DataError:
                raise
            except ValueError as error:
                raise DataError(f"{SOURCE}, line {number}, has {error}.") from error
            if sample:
                yield replace(sample, commands=tuple(commands)) if commands else sample
                commands.clear()


def _without_commands(lines: Iterator[str], commands: list[str]) -> Iterator[str]:
    for line in lines:
        if is_command := _COMMAND.fullmatch(line):
            commands.append(line.strip())
        yield "\n" if is_command else line  # so that later lines keep their numbers


def _lines(file: TextIO) -> Iterator[str]:
    try:
        while line := file.readline(text_layout.MAX_LINE):
            if len(line) == text_layout.MAX_LINE:
                raise DataError(
                    f"{SOURCE} has a line of over {text_layout.MAX_LINE:,} characters. Send a frame a line."
                )
            yield line
    except UnicodeDecodeError as error:
        raise DataError(f"{SOURCE} is not UTF-8 text. Send rows of numbers, a frame a line.") from error


class _Table:
    """The columns' roles, chosen as a file's are, and the state that shows where time jumps."""

    def __init__(
        self, layout: text_layout.Layout, first: list[str], format: FrameFormat, picks: Picks
    ) -> None:
        self._names = [
            name or f"column_{place}" for place, name in enumerate(layout.names or [""] * len(first))
        ]
        self._decimal = text_layout.decimal_mark(first, layout.delimiter)
        cells = first + [""] * (len(self._names) - len(first))
        columns = [
            held(name, np.array([self._value(cell)])) for name, cell in zip(self._names, cells, strict=False)
        ]
        choice = choose(
            Catalog(Path(SOURCE), ExitStack(), columns, is_table=True), picks, format, behaviour=False
        )
        self.notes = choice.notes if layout.names else []
        self._rates = [self._names.index(name) for name in choice.rates.parts]
        self._time = self._place(choice.roles.get("time"))
        self._trial = self._place(choice.roles.get("trials"))
        self._restart = self._place(choice.named("restart"))
        self._cursor, self._goal = self._axes("cursor"), self._axes("goal")
        stated_s = stated_width(choice) or picks.file_bin_s or picks.bin_s
        unit = picks.unit or stated_unit(choice)
        names = column_names(choice.rates.parts) if layout.names else None
        self.gate = Gate(format, SOURCE, len(self._rates), names, unit, stated_s, picks.trust_input)
        self.notes += self.gate.notes
        self._bin_s = stated_s or format.bin_s
        self._opening_s: list[float] = []
        self._last_s = -np.inf
        self._last_trial = ""

    def admit(self, cells: list[str]) -> Sample | None:
        if len(cells) > len(self._names):
            raise ValueError(f"{len(cells)} values, where the first row had {len(self._names)}")
        cells += [""] * (len(self._names) - len(cells))
        rates = self._numbers(cells, self._rates)
        time_s = (
            time.monotonic()
            if self._time is None
            else self._seconds(cells[self._time], self._names[self._time])
        )
        if self._jumps(cells, time_s):
            self.gate.restart()
        sample = self.gate.admit(rates, time_s)
        if sample and self._cursor and self._goal:
            return replace(
                sample, cursor=self._numbers(cells, self._cursor), goal=self._numbers(cells, self._goal)
            )
        return sample

    def _numbers(self, cells: list[str], places: list[int]) -> Floats:
        return np.array(text_layout.parse_numbers([cells[place] for place in places], self._decimal))

    def _axes(self, word: str) -> list[int]:
        """The columns `word_x`, `word/0` and so on."""
        return [
            place
            for place, name in enumerate(self._names)
            if re.fullmatch(f"{word}([_/].+)?", name_key(name))
        ]

    def _value(self, cell: str) -> float | str:
        try:
            return text_layout.parse_number(cell, self._decimal)
        except ValueError:
            return cell

    def _place(self, column: Variable | None) -> int | None:
        return None if column is None else self._names.index((column.parts or [column.name])[0])

    def _seconds(self, cell: str, name: str) -> float:
        if not isinstance(value := self._value(cell), float):
            return float(seconds(held(name, np.array([cell])))[0])
        if not np.isfinite(value):
            raise ValueError("no timestamp. Send one in every row, or ignore them with --time ''")
        return value * (tick_s(name) or 1)

    def _jumps(self, cells: list[str], time_s: float) -> bool:
        if self._restart is not None:
            return text_layout.parse_number(cells[self._restart], self._decimal) > 0
        if self._time is not None:
            step, self._last_s = time_s - self._last_s, time_s
            return not 0 <= step <= 1.5 * self._width_s(time_s)
        trial, self._last_trial = self._last_trial, "" if self._trial is None else cells[self._trial]
        return trial != self._last_trial

    def _width_s(self, time_s: float) -> float:
        """The rows' width, held against the first few timestamps, or learnt from them."""
        if len(self._opening_s) < _TIMES_TO_JUDGE:
            self._opening_s.append(time_s)
            step = (
                regular_step(np.array(self._opening_s)) if len(self._opening_s) == _TIMES_TO_JUDGE else None
            )
            if step and self._bin_s and abs(step / self._bin_s - 1) > 0.25:
                raise WrongInput(
                    f"{SOURCE} has timestamps {step * 1000:g} ms apart, "
                    f"but was read as {self._bin_s * 1000:g} ms "
                    "bins. Give its width with --file-bin-ms, or ignore the timestamps with --time ''."
                )
            self._bin_s = self._bin_s or step
        return self._bin_s or np.finfo(float).max / 2
