"""Thresholds on numbers and times, rounded outwards to values that a person would write."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from dq_dagster.model.moments import UTC
from dq_dagster.warehouse.dialect import Dialect
from dq_dagster.warehouse.types import TIMES, Kind

_EPOCH = datetime(1970, 1, 1)
_TIME_STEPS = (86_400, 3600, 60, 1)
#: The seconds since 1970 of the years 69 and 9892. Python's times end soon after.
_ORDINARY_TIMES = (-6e10, 2.5e11)
#: Rounding may move a threshold by this share of the column's range.
_ROUNDING = 0.01
#: A threshold is tried if it cuts off this share of the range, or if the average has moved this much.
_LEAST_SHIFT = 0.1


class Spread(NamedTuple):
    """A column's values among some rows. Times are in seconds since 1970."""

    low: float
    high: float
    average: float


@dataclass(frozen=True)
class Bound:
    """The rows whose value is at least `limit`, or at most."""

    kind: Kind
    limit: Decimal
    is_floor: bool

    @property
    def is_time(self) -> bool:
        return self.kind in TIMES

    @property
    def text(self) -> str:
        if not self.is_time:
            return f"{self.limit.normalize():f}"
        return self._moment.isoformat(sep=" ").removesuffix(" 00:00:00")

    def condition(self, value: str, dialect: Dialect) -> str:
        literal = self.text
        if self.is_time:
            zone = UTC if self.kind is Kind.TIMESTAMP_TZ else None
            literal = dialect.time_literal(self._moment.replace(tzinfo=zone), self.kind)
        return f"{value} {'>=' if self.is_floor else '<='} {literal}"

    @property
    def _moment(self) -> datetime:
        return _EPOCH + timedelta(seconds=int(self.limit))


def propose_bounds(kind: Kind, marked: Spread, whole: Spread) -> Iterator[Bound]:
    """The floor and the ceiling of the marked rows, where they may set those rows apart from the whole table."""
    least, most = _ORDINARY_TIMES if kind in TIMES else (-1e15, 1e15)
    width = whole.high - whole.low
    if not (least < marked.low <= marked.high < most and math.isfinite(width)):
        return
    for is_floor, end, outer in ((True, marked.low, whole.low), (False, marked.high, whole.high)):
        inwards = 1 if is_floor else -1
        cut = (end - outer) * inwards
        # Most of a skewed column's rows lie in a sliver of its range, which only the average shows.
        has_shifted = (marked.average - whole.average) * inwards > _LEAST_SHIFT * abs(whole.average - outer)
        if cut > _LEAST_SHIFT * width or (cut > 0 and has_shifted):
            yield Bound(
                kind, _round_outwards(kind, end, is_floor, min(_ROUNDING * width, cut / 10)), is_floor
            )


def _round_outwards(kind: Kind, value: float, is_floor: bool, slack: float) -> Decimal:
    """The roundest value within `slack` that leaves `value` inside the bound."""
    exact = Decimal(repr(value))
    if kind in TIMES:
        steps = list(map(Decimal, _TIME_STEPS))
    elif kind is Kind.INTEGER:
        return exact
    else:
        steps = [Decimal(1).scaleb(power) for power in range(exact.adjusted() + 1, exact.adjusted() - 17, -1)]
    rounded = [step * (math.floor if is_floor else math.ceil)(exact / step) for step in steps]
    return next((each for each in rounded if abs(each - exact) <= slack), rounded[-1])
