"""Tables of names and numbers, as spreadsheets and people save them."""

import csv
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from prereglib.errors import InputError
from prereglib.io import limits

HEADER_SEARCH_ROWS = 30
UNITS = ("mm", "cm", "m", "s", "ms", "us", "ns")
_THOUSANDS_OR_DECIMALS = re.compile(r"[-+\N{MINUS SIGN}]?[1-9]\d{0,2}[.,]\d{3}")
_DECIMALS = re.compile(r"[-+\N{MINUS SIGN}]?[\d.,'\s]*([.,])\d+")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:([,.])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+|([' ])\d{3}(?:\2\d{3})*(?:[.,]\d+)?)")

Rows = Iterator[tuple[int, list[str]]]
"""Each row's line number and cells."""


@dataclass(frozen=True)
class Row:
    path: Path
    line: int
    cells: dict[str, str]
    foreign_mark: str | None
    """The point or comma that the table's first rows show not to be its decimal mark."""

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.line}: {cause}")

    def number(self, column: str) -> float:
        text = self.cells[column]
        if self.foreign_mark and self.foreign_mark in text and _THOUSANDS_OR_DECIMALS.fullmatch(text):
            raise self.error(f"{column} is {text}, which may be thousands or decimals; save it without grouping")
        try:
            return parse_number(text)
        except ValueError:
            raise self.error(f"{column} should be a number, not {text[:40]!r}") from None


@dataclass(frozen=True)
class Table:
    headings: dict[str, str]
    """Each column's heading in the file, in lower case."""
    units: dict[str, str]
    """The unit that its heading gives, or an empty string."""
    rows: Iterator[Row]


def parse_number(text: str) -> float:
    """A finite number with a decimal point or comma. A point or comma groups thousands only before decimals."""
    try:
        value = float(text.replace("_", "?"))
    except ValueError:
        value = float(_as_python_writes(text))
    if not math.isfinite(value):
        raise ValueError(f"{text} is not finite")
    return value


def _as_python_writes(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").replace("_", "?")
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1] or grouped[2], "")
    return text.replace(",", ".")


def parse_table(path: Path, text: str, columns: Mapping[str, Sequence[str]], optional: Sequence[str] = ()) -> Table:
    """Read the columns that go by the given headings, in any order and letter case, below any title rows."""
    for delimiter in ",;\t| ":
        rows = _split(path, text, delimiter)
        for _, cells in islice(rows, HEADER_SEARCH_ROWS):
            headings = [_heading(cell) for cell in cells]
            places = _places([name for name, _ in headings], columns)
            if set(columns) - set(optional) <= set(places):
                rows, units = _units(rows, [unit for _, unit in headings])
                return Table(
                    {column: headings[place][0] for column, place in places.items()},
                    {column: units[place] for column, place in places.items()},
                    _body(path, rows, cells, places, optional),
                )
    raise InputError(f"{path} needs a header row with the columns {', '.join(c for c in columns if c not in optional)}")


def _split(path: Path, text: str, delimiter: str) -> Rows:
    reader = csv.reader(_lines(path, text), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}") from None


def _lines(path: Path, text: str) -> Iterator[str]:
    for line in re.finditer(r"[^\n]*\n?", text):
        if len(line[0]) > limits.ROW_LENGTH:
            raise InputError(f"{path} has a row of {len(line[0]):,} characters; the limit is {limits.ROW_LENGTH:,}")
        yield line[0]


def _heading(cell: str) -> tuple[str, str]:
    """Split a heading such as "X (mm)" or "time_s" into its name and unit."""
    words = re.findall(r"[^\W_]+", cell.lower())
    unit = words.pop() if len(words) > 1 and words[-1] in UNITS else ""
    return "".join(words), unit


def _units(rows: Rows, units: list[str]) -> tuple[Rows, list[str]]:
    """Take the units from a row of their own below the headings, if there is one."""
    first = list(islice(rows, 1))
    cells = [cell.strip("()[]-").lower() for _, row in first for cell in row]
    if len(cells) == len(units) and all(cell in ("", *UNITS) for cell in cells):
        return rows, [cell or unit for cell, unit in zip(cells, units, strict=True)]
    return chain(first, rows), units


def _places(headings: list[str], columns: Mapping[str, Sequence[str]]) -> dict[str, int]:
    found = {column: [name for name in names if name in headings] for column, names in columns.items()}
    return {column: headings.index(names[0]) for column, names in found.items() if names}


def _foreign_mark(cells: Iterable[str]) -> str | None:
    numbers = (_DECIMALS.fullmatch(cell) for cell in cells if not _THOUSANDS_OR_DECIMALS.fullmatch(cell))
    unused = {".", ","} - {number[1] for number in numbers if number}
    return unused.pop() if len(unused) == 1 else None


def _body(
    path: Path,
    rows: Rows,
    header: list[str],
    places: dict[str, int],
    optional: Sequence[str],
) -> Iterator[Row]:
    width = max(index for index, cell in enumerate(header) if cell) + 1
    needed = max(place for column, place in places.items() if column not in optional) + 1
    first = list(islice(rows, HEADER_SEARCH_ROWS))
    foreign_mark = _foreign_mark(cell for _, cells in first for at, cell in enumerate(cells) if at in places.values())
    for line, cells in chain(first, rows):
        if cells == header or (cells[0].startswith("#") and len(cells) < needed):
            continue
        # Decimal commas in a comma-separated file would otherwise shift values into the wrong columns.
        if len(cells) < needed or any(cells[width:]):
            raise InputError(f"{path}, line {line}: the row has {len(cells)} cells, but the header has {width}")
        cells += [""] * (width - len(cells))
        yield Row(path, line, {column: cells[place] for column, place in places.items()}, foreign_mark)
