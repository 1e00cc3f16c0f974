"""The base class of tables that are stored as one NumPy array for each column."""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from rgbt_mpt.frames import Array, RowSelector

Table = TypeVar("Table", bound="Columns")


class Columns:
    """For dataclasses whose fields are arrays with one row for each item.

    Indexing, `concatenate` and `dataclasses.replace` keep every field, so a new column needs no
    change in the code that passes a table on.
    """

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self: Table, rows: RowSelector) -> Table:
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})

    @classmethod
    def concatenate(cls: type[Table], *tables: Table) -> Table:
        """Stack the rows of `tables`. Rows that lack a 2D column (width 0) get zeros in it."""
        if not tables:
            return cls()
        names = vars(tables[0])
        return cls(**{name: _stack([getattr(table, name) for table in tables]) for name in names})


def _stack(columns: list[Array]) -> Array:
    if columns[0].ndim == 2:
        width = max(column.shape[1] for column in columns)
        columns = [
            column if column.shape[1] else np.zeros((len(column), width), column.dtype)
            for column in columns
        ]
    return np.concatenate(columns)
