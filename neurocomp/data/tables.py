"""CSV files of numbers, as people and spreadsheets save them."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from neurocomp.errors import NeurocompError, require

_LINES_TO_JUDGE_BY = 50
_SPELLINGS = {"true": "1", "false": "0"}
# With a comma between thousands this is a whole number, and otherwise a fraction.
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


class Table(NamedTuple):
    names: list[str]  # of the columns, in lower case; empty without a header
    values: np.ndarray  # [rows, columns]


def read_table(path: Path) -> Table:
    """Titles and a header above the numbers, empty rows and comments are passed over."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        head = list(islice(file, _LINES_TO_JUDGE_BY))
        numbers, separator = _Numbers(), _separator(head)
        rows, above = _rows(chain(head, file), separator), (0, list[str]())
        for first in rows:
            if all(map(numbers.is_number, first[1])):
                break
            above = first
        else:
            numbers.parse(*above)
            raise NeurocompError("holds no row of numbers")
        header, width, table = above[1], len(first[1]), [numbers.parse(*first)]
        is_numbered = header == ["", *map(str, range(width - 1))]  # by pandas
        if len(header) == width and any(map(numbers.is_number, header)) and not is_numbered:
            numbers.parse(*above)  # it is a damaged row, and no header
        for line, cells in rows:
            require(
                len(cells) == width,
                f"line {line} has {len(cells)} values; the first row has {width}",
            )
            table.append(numbers.parse(line, cells))
    numbers.require_one_meaning()
    values = np.stack(table)
    require(
        (len(header), width, separator) != (1, 2, ","),
        "has one name above two columns. If its commas are decimal ones, save it with points.",
    )
    names = [name.lower() for name in header] if len(header) == width else []
    if names[:1] == [""] and np.array_equal(values[:, 0], np.arange(len(values))):
        return Table(names[1:], values[:, 1:])  # the index that pandas writes
    require(
        bool(names) or width < 3 or not np.array_equal(values[0], np.arange(width)),
        "its first row counts 0, 1, 2..., so it could be data or the columns' numbers. Give the "
        "columns names, in its place or above it.",
    )
    return Table(names, values)


def _separator(lines: list[str]) -> str:
    """Judged by the last lines, which are past any title. A comma may be a decimal one."""
    unquoted = [re.sub(r'"[^"]*"', "_", line).strip(" \r\n") for line in lines]
    last = [line for line in unquoted if line.strip(",;\t") and not line.startswith("#")][-3:]
    return next((mark for mark in ";\t|," if last and mark in last[-1]), " ")


def _rows(lines: Iterator[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for cells in reader:
        while cells and not cells[-1].strip():
            cells.pop()
        if cells and not cells[0].startswith("#"):
            cells[0] = cells[0].strip()
            yield reader.line_num, cells


class _Numbers:
    """Turns cells into numbers, and notes how the file writes its fractions."""

    def __init__(self) -> None:
        self._doubtful: str | None = None
        self._has_decimal_comma = False

    @staticmethod
    def _plain(cell: str) -> str:
        cell = cell.strip().replace("\N{MINUS SIGN}", "-")
        return _SPELLINGS.get(cell.lower(), cell.replace(",", "."))

    def is_number(self, cell: str) -> bool:
        try:
            float(self._plain(cell))
        except ValueError:
            return False
        return True

    def parse(self, line: int, cells: list[str]) -> np.ndarray:
        try:
            values = np.array(cells, np.float64)
        except ValueError:
            for column, cell in enumerate(cells, 1):
                place = f"line {line}, column {column}: {cell.strip()!r}"
                require(self.is_number(cell), f"{place} is not a number")
                if _AMBIGUOUS.fullmatch(cell.strip()):
                    self._doubtful = self._doubtful or place
                else:
                    self._has_decimal_comma |= "," in cell
            values = np.array([self._plain(cell) for cell in cells], np.float64)
        require(np.isfinite(values).all(), f"line {line} holds NaN or infinity")
        return values

    def require_one_meaning(self) -> None:
        require(
            self._has_decimal_comma or not self._doubtful,
            f"{self._doubtful} could be a fraction or thousands. Save the numbers with a decimal "
            "point and no thousands separator.",
        )
