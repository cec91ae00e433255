"""Columns, sorted into the kinds that decide which metrics apply."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum


class Kind(Enum):
    INTEGER = "integer"
    DECIMAL = "decimal"
    FLOAT = "float"
    TEXT = "text"
    BOOLEAN = "boolean"
    DATE = "date"
    TIMESTAMP = "timestamp"
    TIMESTAMP_TZ = "timestamp with time zone"
    #: Comparable, but with no metrics of its own: UUIDs, enums, times of day.
    SCALAR = "scalar"
    #: Arrays, JSON and whatever else an engine may be unable to compare.
    COMPLEX = "complex"


NUMBERS = frozenset({Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT})
TIMES = frozenset({Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMP_TZ})
MOST_DECIMAL_DIGITS = 38


@dataclass(frozen=True)
class Column:
    name: str
    #: The type as the warehouse spells it.
    type: str
    kind: Kind
    nullable: bool = True
    #: Set for a field or an expression, whose name is not that of a column.
    sql: str | None = None
    #: JSON declares no types, so its fields are text until `Dialect.convert` makes them something else.
    is_from_json: bool = False

    @property
    def is_json(self) -> bool:
        return self.type.lower() in ("json", "jsonb")


def find_by_type(choices: Mapping[Kind | str, str], column: Column) -> str | None:
    """The first choice whose key is the column's kind, or a pattern for its type."""
    for key, choice in choices.items():
        if key is column.kind or (isinstance(key, str) and re.fullmatch(key, column.type)):
            return choice
    return None


def fit_one_decimal(*columns: Column) -> bool:
    """Whether one decimal type holds every value of these decimals and integers."""
    wholes, scales = zip(*map(count_digits, columns), strict=True)
    return bool(max(wholes) + max(scales) <= MOST_DECIMAL_DIGITS)


def count_digits(column: Column) -> tuple[int, int]:
    """How many digits a decimal or an integer may have before and after the point."""
    if sizes := re.fullmatch(r"(?i)decimal\((\d+), ?(\d+)\)", column.type):
        return int(sizes[1]) - int(sizes[2]), int(sizes[2])
    return 39 if "HUGE" in column.type else 20, 0


class Columns:
    """A table's columns, found by name the way people write them: in any case, quoted or not."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.all = tuple(columns)
        self.names = tuple(column.name for column in columns)
        self._by_name = {column.name.lower(): column for column in columns}
        self._by_name.update(zip(self.names, columns, strict=True))

    def find(self, name: str) -> Column | None:
        spellings = [name, name.lower()]
        if len(name) > 2 and name[0] == name[-1] and name[0] in '"`':
            bare = name[1:-1].replace(name[0] * 2, name[0])
            spellings += [bare, bare.lower()]
        return next((self._by_name[key] for key in spellings if key in self._by_name), None)
