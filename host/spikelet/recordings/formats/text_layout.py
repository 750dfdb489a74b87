"""How people and programs spell a table of numbers. Files and standard input share these rules."""

import csv
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from spikelet.errors import DataError

MAX_LINE = 2**24  # characters: a channel's whole recording on one line
MAX_PREAMBLE = 200  # lines above the first row of values

_MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null"}
_MARKS = str.maketrans({"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": " ", "\N{NARROW NO-BREAK SPACE}": " "})
_THOUSAND = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(
    r"[-+]?[1-9]\d{0,2}(?P<group>[., '])\d{3}(?:(?P=group)\d{3})*(?:(?!(?P=group))[.,]\d+)?"
)


@dataclass(frozen=True)
class Layout:
    delimiter: str  # a space stands for any run of white space
    names: tuple[str, ...] | None
    skip: int  # lines above the first row of values
    units: tuple[str, ...] = ()  # from a row between the header and the values


def parse_number(cell: str, decimal: str) -> float:
    """The cell's value, or NaN if it is marked missing. `decimal` settles 1,234 and 1.234 only."""
    text = cell.translate(_MARKS).strip()
    if text.casefold() in _MISSING:
        return math.nan
    if _THOUSAND.fullmatch(text):
        if decimal not in text:
            raise ValueError(f"{text!r}, which could be thousands or a fraction. Save it without grouping")
    elif grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped["group"], "")
    try:
        return float(text.replace(",", ".").replace("_", "?"))  # float() would read 1_2 as twelve
    except ValueError:
        raise ValueError(f"{cell[:40]!r}, which is not a number. Correct or remove it") from None


def parse_numbers(cells: list[str], decimal: str) -> list[float]:
    """As `parse_number` for each. Plain numbers, the usual case, take a tenth of the time."""
    text = "".join(cells)
    if "_" not in text and (decimal == "." or "." not in text):
        with suppress(ValueError):
            return list(map(float, cells))
    return [parse_number(cell, decimal) for cell in cells]


def is_number(cell: str) -> bool:
    try:
        return parse_number(cell, "," if "," in cell else ".") is not None and bool(cell)
    except ValueError:
        return False


def is_comment(line: str) -> bool:
    """A spreadsheet's #N/A or #DIV/0! in the first column does not make one."""
    return line.startswith("#") and not re.match(r"#(N/A|[A-Z/0]+[!?]|#+\s*[,;\t])", line)


def decimal_mark(cells: list[str], delimiter: str) -> str:
    """The mark in the first number that can be read only one way."""
    for cell in cells:
        marks = re.findall("[.,]", cell)
        if marks and marks.count(marks[-1]) == 1 and not _THOUSAND.fullmatch(cell) and is_number(cell):
            return str(marks[-1])
    return "," if delimiter == ";" and not any("." in cell and is_number(cell) for cell in cells) else "."


def delimiter_of(line: str) -> str:
    """A comma comes late, because between semicolons or tabs it is a decimal mark."""
    bare = re.sub(r'"[^"]*"', "x", line).strip("\r\n")
    for mark in "\t;|,":
        if mark in bare and sum(map(is_number, split(line, mark)[:50])):
            return mark
    spaced = bare.split()
    if len(spaced) > 1 and 2 * sum(map(is_number, spaced[:50])) > len(spaced[:50]):
        return " "
    return next((mark for mark in "\t;|" if mark in bare), ",")


def split(line: str, delimiter: str) -> list[str]:
    """The line's cells, without their padding and without the empty ones at its end."""
    text = " ".join(line.split()) if delimiter == " " else line.rstrip("\r\n")
    try:
        cells = [
            cell.strip() for cell in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
        ]
    except csv.Error as error:
        raise DataError(f"The line that starts {line[:20]!r} is not a row of a table ({error}).") from error
    while cells and not cells[-1]:
        cells.pop()
    return cells


def find_layout(lines: Iterator[str], numbers: int, width: int, source: str) -> tuple[Layout, str] | None:
    """Read past titles and the header to the first row of values, and no further; None if there is none.

    A typical row has `width` cells, of which `numbers` are numbers.
    """
    above: list[str] = []
    for line in lines:
        delimiter = delimiter_of(line)
        cells = [] if is_comment(line) else split(line, delimiter)
        count = sum(map(is_number, cells))
        wordless = count == sum(map(bool, cells))
        blanks = {"", "-"} if wordless else _MISSING  # a row of units has these too
        has_value = any(is_number(cell) and cell.casefold() not in blanks for cell in cells)
        if count and has_value and not _is_numbered_header(cells):
            header, units = _header(above, delimiter, max(width, len(cells)))
            if header or 2 * count > numbers or (wordless and count > 1):
                return Layout(delimiter, header, len(above), units), line
        above.append(line)
        if len(above) > MAX_PREAMBLE:
            raise DataError(f"{source} has no row of numbers in its first {MAX_PREAMBLE} lines.")
    return None


def _header(above: list[str], delimiter: str, width: int) -> tuple[tuple[str, ...] | None, tuple[str, ...]]:
    """The names, and the units below them. A title has fewer different words, and units repeat."""
    rows = [split(line.lstrip("#"), delimiter) for line in reversed(above)]
    names = max(rows, key=lambda row: len(set(row) - {""}), default=[])
    if 2 * sum(map(bool, names)) <= width:
        return None, ()
    below = [row for row in rows[: rows.index(names)] if row]
    return tuple(names), tuple(cell.strip("()[]") for cell in below[-1]) if below else ()


def _is_numbered_header(cells: list[str]) -> bool:
    """Channels named by rising numbers, as pandas and spreadsheets leave them."""
    numbers = [cell for cell in cells if is_number(cell)]
    if len(numbers) < 6 or not all(cell.isdecimal() and len(cell) < 10 for cell in numbers):
        return False
    steps = {int(after) - int(before) for before, after in pairwise(numbers)}
    among_names = 12 <= len(numbers) < len(cells) and min(steps) > 0
    return among_names or (steps == {1} and int(numbers[0]) < 2)
