"""Histograms of numbers and dates, on bins that both sides share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal

from dq_dagster.diffing.compare.sides import SideColumn
from dq_dagster.diffing.measures import Both, HistogramDiff, ProfileDiff
from dq_dagster.diffing.results import NotCompared
from dq_dagster.warehouse.dialect import LARGEST_SQUARABLE
from dq_dagster.warehouse.types import NUMBERS, TIMES, Kind

DEFAULT_BINS = 50
_HOUR, _DAY = 3600, 86400
_EPOCH = datetime(1970, 1, 1)
#: A share of a bin's width. It keeps 0.3 and 0.1 + 0.2 on one side of an edge.
_NUDGE = 1e-9

#: A column as a number, which is NULL where the value is not finite.
BinAxis = Callable[[SideColumn], str]


@dataclass(frozen=True)
class _Bins:
    scale: BinAxis
    start: Decimal
    width: Decimal
    count: int
    edge: Callable[[Decimal], float | str]

    @classmethod
    def covering(
        cls, scale: BinAxis, span: tuple[float, float], width: Decimal, edge: Callable[[Decimal], float | str]
    ) -> "_Bins":
        first, last = (math.floor(Decimal(repr(end)) / width + Decimal(_NUDGE)) for end in span)
        return cls(scale, first * width, width, last - first + 1, edge)


def histogram_diff(
    columns: Both[SideColumn | None], most_bins: int = DEFAULT_BINS, profile: ProfileDiff | None = None
) -> HistogramDiff:
    """A column's histograms on both sides. Its `profile`, if that has been taken, saves a scan of each side."""
    present = [column for column in columns if column]
    kinds = {column.column.kind for column in present}
    if not (kinds <= NUMBERS or kinds <= TIMES):
        types = " and then ".join(dict.fromkeys(column.column.type for column in present))
        raise NotCompared(f"a histogram needs numbers or dates on both sides, and this is {types}; try top_k")
    bins = _number_bins(present, most_bins, profile) if kinds <= NUMBERS else _time_bins(present, most_bins)
    tallies = columns.map_at_once(lambda column: _tally(column, bins) if column else {})
    return HistogramDiff(
        edges=tuple(bins.edge(bins.start + at * bins.width) for at in range(bins.count + bool(bins.count))),
        counts=tallies.map(lambda tally: tuple(tally.get(at, 0) for at in range(bins.count))),
        nulls=tallies.map(lambda tally: tally.get(-1, 0)),
        non_finite=tallies.map(lambda tally: tally.get(-2, 0)),
    )


def _number_bins(columns: Sequence[SideColumn], most: int, profile: ProfileDiff | None) -> _Bins:
    span = _known_span(columns, profile) or _span(columns, _number)
    if span is None:
        return _Bins(_number, Decimal(0), Decimal(1), 0, float)
    whole = all(column.column.kind is Kind.INTEGER for column in columns)
    # Bins narrower than the noise in the values would tell equal columns apart.
    least = Decimal(
        repr(
            max((span[1] - span[0]) / most, max(map(abs, span)) * (1e-14 if whole else 1e-7), int(whole))
            or 1.0
        )
    )
    if span[0] == span[1]:
        least = max(least, Decimal(1))
    widths = (Decimal(step).scaleb(least.adjusted()) for step in ("1", "2", "2.5", "5", "10"))
    width = next(
        width for width in widths if width >= least and not (whole and width != width.to_integral_value())
    )
    return _Bins.covering(_number, span, width, float)


def _time_bins(columns: Sequence[SideColumn], most: int) -> _Bins:
    seconds = _span(columns, _seconds)
    if seconds is None:
        return _Bins(_seconds, Decimal(0), Decimal(1), 0, float)
    days = (seconds[1] - seconds[0]) / _DAY
    is_ordinary = -6e10 < seconds[0] <= seconds[1] < 2.5e11
    if is_ordinary and days <= most * 1.2:
        hourly = days * 24 <= most and all(column.column.kind is not Kind.DATE for column in columns)
        return _Bins.covering(
            _seconds,
            seconds,
            Decimal(_HOUR if hourly else _DAY),
            lambda edge: (_EPOCH + timedelta(seconds=int(edge))).isoformat()[: 16 if hourly else 10],
        )
    months = _span(columns, _months)
    assert months
    count = months[1] - months[0]
    width = 1 if count <= most else 12 * math.ceil(count / 12 / most)
    return _Bins.covering(
        _months, months, Decimal(width), lambda edge: f"{int(edge) // 12:04d}-{int(edge) % 12 + 1:02d}-01"
    )


def _known_span(columns: Sequence[SideColumn], profile: ProfileDiff | None) -> tuple[float, float] | None:
    """A profile gives a float as the engine prints it, which may not be the number that is put in a bin."""
    if profile is None or any(column.column.kind is Kind.FLOAT for column in columns):
        return None
    sides = filter(None, (profile.base, profile.current))
    ends = [float(end) for side in sides for end in (side.min, side.max) if end is not None]
    return (min(ends), max(ends)) if ends and max(map(abs, ends)) < LARGEST_SQUARABLE else None


def _span(columns: Sequence[SideColumn], scale: BinAxis) -> tuple[float, float] | None:
    rows = (column.side.rows(f"min({scale(column)}), max({scale(column)})")[0] for column in columns)
    ends = [float(end) for row in rows for end in row if end is not None]
    return (min(ends), max(ends)) if ends else None


def _tally(of: SideColumn, bins: _Bins) -> dict[int, int]:
    """Rows by bin, with NULLs under -1 and values that are not finite under -2."""
    value, double = bins.scale(of), of.dialect.as_double
    start, width = (double(of.dialect.string(str(number))) for number in (bins.start, bins.width))
    place = f"greatest(0, least({bins.count - 1}, floor(({value} - {start}) / {width} + {_NUDGE})))"
    side, rows = of.side, "count(*)"
    if of.is_best_tallied:
        # Each value is first rounded down to its bin's edge. A width is round, so its inverse is exact.
        steps = of.tally(of.dialect.floor(f"{of.quoted} * {1 / bins.width:f}"))
        edges = (
            f"select {of.quoted} * {bins.width:f} as {of.quoted}, dq_copies from {steps.source} as dq_side"
        )
        side, rows = replace(steps, source=f"({edges})"), "sum(dq_copies)"
    select = f"case when {of.quoted} is null then -1 when {value} is null then -2 else {place} end, {rows}"
    return {int(at): int(count) for at, count in side.rows(select, "group by 1")}


def _number(of: SideColumn) -> str:
    return of.dialect.as_double(of.dialect.for_moments(of.column))


def _seconds(of: SideColumn) -> str:
    return f"case when {of.dialect.is_finite_time(of.quoted)} then {of.dialect.epoch(of.quoted)} end"


def _months(of: SideColumn) -> str:
    number = of.dialect.months(of.quoted)
    return f"case when {of.dialect.is_finite_time(of.quoted)} then {of.dialect.as_double(number)} end"
