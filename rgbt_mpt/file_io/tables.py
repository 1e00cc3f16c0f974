"""Numeric tables as editors and spreadsheets save them."""

from __future__ import annotations

import csv
import re
from array import array
from collections.abc import Iterator
from itertools import islice, takewhile, zip_longest
from pathlib import Path

import numpy as np

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.file_io.text_formats import normalize_name, read_text
from rgbt_mpt.frames import Array

MAX_TABLE_BYTES = 1 << 30
DELIMITER_SAMPLE_LINE_COUNT = 200

_DELIMITERS = ";\t|, "
_SPREADSHEET_ERROR = r"#[A-Z/0]+[!?]|#N/A"
_COMMENT = re.compile(rf"(?!{_SPREADSHEET_ERROR})#")
_GROUPED_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[,.]\d{3}")
_NUMERIC_PREFIX = re.compile(rf"{_SPREADSHEET_ERROR}|[-+.]?\d")


def read_table(path: Path, min_column_count: int) -> tuple[list[str], Array]:
    """Return the header (empty if absent) and the values, shape (rows, columns).

    Titles above the header, trailing text columns, empty rows and `#` comments are skipped.
    Infinite values become NaN. Any other cell that is not a number raises `BadInputError`.
    """
    text = read_text(path, MAX_TABLE_BYTES)
    header: list[str] = []
    values, column_count = array("d"), 0
    delimiter = _detect_delimiter(text)
    decimal_mark_check = _DecimalMarkCheck(delimiter)
    for line_number, line in _iterate_lines(text):
        cells = _split_line(line, delimiter)
        if not values and _is_heading(cells, min_column_count):
            # A title has fewer cells than the header, and a row of units has repeated ones.
            header = max([normalize_name(cell) for cell in cells], header, key=_count_distinct)
            continue
        if "" in header:  # a spacer column has no name and no values
            cells = [
                cell
                for cell, name in zip_longest(cells, header)
                if cell or (cell == "" and name != "")
            ]
        numbers = _parse_leading_numbers(cells)
        location = f"{path}, line {line_number}"
        required_count = column_count or min_column_count
        if len(cells) > len(numbers):
            cell = cells[len(numbers)]
            is_note = not _NUMERIC_PREFIX.match(cell) and not _parse_leading_numbers(cells[-1:])
            if len(numbers) < required_count or not (is_note or len(numbers) == column_count):
                raise BadInputError(f"{location}: {cell[:40]!r} is not a number")
        if len(numbers) < required_count or column_count not in (0, len(numbers)):
            expected = (
                f"{column_count}, as in the rows above" if values else f"at least {required_count}"
            )
            raise BadInputError(f"{location}: {len(numbers)} values, but expected {expected}")
        decimal_mark_check.add_row(cells[: len(numbers)], location)
        column_count = len(numbers)
        values.extend(numbers)
    decimal_mark_check.validate()
    if not values and 0 < len(header) < min_column_count:
        raise BadInputError(f"{path} has no rows of at least {min_column_count} numbers")
    table = np.array(values).reshape(-1, column_count or min_column_count)
    table[np.isinf(table)] = np.nan
    return list(filter(None, header))[: column_count or None], table


def _iterate_lines(text: str) -> Iterator[tuple[int, str]]:
    for line_number, line in enumerate(text.split("\n"), 1):
        line = line.strip()
        if line.strip(_DELIMITERS + '"') and not _COMMENT.match(line):
            yield line_number, line


def _detect_delimiter(text: str) -> str:
    """Return the delimiter that yields the most numbers, so that titles and notes do not count."""
    lines = [line for _, line in islice(_iterate_lines(text), DELIMITER_SAMPLE_LINE_COUNT)]

    def count_cells(delimiter: str) -> tuple[int, int]:
        cells = [cell for line in lines for cell in _split_line(line, delimiter)]
        return sum(_parse_number(cell) is not None for cell in cells), len(cells)

    return max(_DELIMITERS, key=count_cells)


def _split_line(line: str, delimiter: str) -> list[str]:
    line = line.strip(delimiter + " ")[: csv.field_size_limit()]
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _is_heading(cells: list[str], min_column_count: int) -> bool:
    """Whether a row above the data is a title or a header, as opposed to a damaged data row."""
    if len(cells) < min_column_count:
        return _parse_number(cells[0]) is None and not re.match(_SPREADSHEET_ERROR, cells[0])
    is_data = [
        _parse_number(cell) is not None or re.match(_SPREADSHEET_ERROR, cell) for cell in cells
    ]
    return not is_data[0] and 2 * sum(map(bool, is_data)) < len(cells)


def _count_distinct(cells: list[str]) -> int:
    return len(set(cells))


def _parse_leading_numbers(cells: list[str]) -> list[float]:
    try:
        return list(map(float, cells))
    except ValueError:
        numbers = takewhile(lambda number: number is not None, map(_parse_number, cells))
        return [number for number in numbers if number is not None]


def _parse_number(cell: str) -> float | None:
    try:
        # A comma that remains in a cell was not a delimiter, so it is a decimal comma.
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None


class _DecimalMarkCheck:
    """Rejects a file in which a comma or a point may be a thousands separator."""

    def __init__(self, delimiter: str) -> None:
        # With semicolons as delimiters, a point is as likely to separate thousands.
        self._ambiguous_marks = ",." if delimiter == ";" else ","
        self._first_cells: dict[str, tuple[str, str]] = {}
        self._decimal_marks: set[str] = set()

    def add_row(self, cells: list[str], location: str) -> None:
        row_text = "".join(cells)
        for mark in ",.":
            if mark in row_text and mark not in self._decimal_marks:
                marked_cells = [cell for cell in cells if mark in cell]
                self._first_cells.setdefault(mark, (marked_cells[0], location))
                if not all(map(_GROUPED_THOUSANDS.fullmatch, marked_cells)):
                    self._decimal_marks.add(mark)

    def validate(self) -> None:
        marks = set(self._first_cells)
        suspect_marks = (marks - self._decimal_marks) & set(self._ambiguous_marks)
        if suspect_marks or len(marks) == 2:
            cell, location = self._first_cells[min(suspect_marks or marks)]
            raise BadInputError(
                f"{location}: {cell!r} is ambiguous; "
                "use one decimal mark in the file and no thousands separator"
            )
