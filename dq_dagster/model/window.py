"""What the history holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

#: One value of each dimension column, as text.
Segment = tuple[str | None, ...]


class Window(NamedTuple):
    """A half-open span of time. Both ends are in UTC, where arithmetic and comparison are exact."""

    start: datetime
    end: datetime


@dataclass(frozen=True)
class Baseline:
    """Identifies windows that can be compared with each other."""

    environment: str
    table_id: str
    #: A gradient, or the length of an explicit window, such as "5400s".
    grain: str
    #: A digest of whatever decides which rows are in a window.
    definition: str


class RequiredHistory(NamedTuple):
    """How much of a baseline's history must stay, however old it is."""

    #: For this run's verdicts and the next's.
    since: datetime
    #: To draw a finding's chart, and to judge its window again.
    before_a_finding: timedelta


class Series(NamedTuple):
    column: str | None
    metric: str
    #: A digest of the metric's parameters or SQL; empty if it has neither.
    definition: str = ""


class SeriesLayout(NamedTuple):
    """What a window's numbers mean. Many windows share one, so it is stored once."""

    series: tuple[Series, ...]
    dimensions: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class WindowRecord:
    window: Window
    layout: SeriesLayout
    #: [part, series] Part 0 is the table's total and the others are `segments`. NaN is "no value".
    values: NDArray[np.float64]
    segments: tuple[Segment, ...] = ()
    #: How many dimension values the cap left out.
    left_out: int = 0
    #: The window had ended when it was measured, or the table was measured whole.
    complete: bool = True
    #: The table had a row before the window's end.
    begun: bool = True
    #: None for a look-back window, which was measured but not judged.
    status: str | None = None
    findings: tuple[Mapping[str, Any], ...] = ()
    #: [low or high, part, series] The expected ranges, if they were judged and asked for.
    bands: NDArray[np.float64] | None = None

    @property
    def is_history(self) -> bool:
        return self.complete and self.begun


class StoredColumn(NamedTuple):
    name: str
    type: str
    nullable: bool
    #: The private name that the column has, or had before it was renamed.
    private_as: str | None


class SchemaChange(NamedTuple):
    column: str
    #: added, removed, retyped or nullability.
    change: str
    before: str | None
    after: str | None
