"""Setting apart the rows that the branch has only because it was built later than the base."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from dq_dagster.diffing.compare.sides import Side
from dq_dagster.diffing.compare.table_pair import TablePair
from dq_dagster.diffing.measures import Both, ValueDiff
from dq_dagster.diffing.results import ModelDiff, NotCompared
from dq_dagster.errors import DqError, SettingsError
from dq_dagster.model.moments import UTC, Moment, parse_moment
from dq_dagster.project.config.settings import TableSettings
from dq_dagster.project.time_filter import TimeFilter, read_time_filter
from dq_dagster.warehouse.types import TIMES, Kind

AUTO = "auto"
#: A time, or AUTO for the newest that each model has in the base.
Until = Moment

_TICK = timedelta(microseconds=1)
#: Where no time filter is declared, so many of a table's time columns are tried.
_MOST_GUESSES = 3


@dataclass(frozen=True)
class _TimedPair:
    pair: TablePair
    times: Both[TimeFilter]

    @classmethod
    def of(cls, pair: TablePair, settings: TableSettings) -> "_TimedPair | None":
        """The pair with each side's time filter. None unless both sides have it."""
        if not settings.time_filter or not pair.is_on_both_sides:
            return None
        current = _read(pair.sides.current, settings, settings.time_filter)
        try:
            base = _read(pair.sides.base, settings, pair.name_in_base(settings.time_filter))
        except SettingsError:
            return None
        return cls(pair, Both(base, current)) if base and current else None

    def where(self, condition: Callable[[TimeFilter], str]) -> TablePair:
        return self.pair.restricted(self.times.map(condition))

    def before(self, moment: datetime) -> TablePair:
        """The pair without its rows from that moment on."""
        earlier = self.where(lambda time: time.not_since(moment))
        earlier.cut_off_at = moment
        return earlier

    def since(self, moment: datetime) -> TablePair:
        return self.where(lambda time: f"not ({time.before(moment)})")

    def end_of_base(self) -> datetime | None:
        """The first moment that is newer than the base. None if the base has no time."""
        time = self.times.base
        [(epoch,)] = self.pair.sides.base.rows(time.newest(time.before(datetime(2999, 1, 1, tzinfo=UTC))))
        if epoch is None or not math.isfinite(seconds := time.instant(float(epoch))) or seconds < 0:
            return None
        newest = datetime.fromtimestamp(seconds, UTC)
        # A day or an hour stands for a period, which may have been incomplete when the base was built.
        if time.kind is Kind.DATE or float(epoch) % 3600 == 0:
            last = self.where(lambda own: f"not ({own.before(newest)}) and {own.before(newest + _TICK)}")
            with suppress(NotCompared):
                if last.values().differing:
                    return newest
        return newest + _TICK


def check_until(until: Until | None) -> None:
    if until is not None and until != AUTO:
        parse_moment(until, UTC, "--until")


def cut_off(pair: TablePair, settings: TableSettings, until: Until) -> TablePair:
    """The pair without its newer rows, and with a note that says so."""
    if not pair.is_on_both_sides:
        return pair
    timed = _TimedPair.of(pair, settings)
    if timed is None:
        return pair.noting("--until does not apply, as it has no dq_time_filter that both sides can use.")
    moment = (
        timed.end_of_base() if until == AUTO else parse_moment(until, ZoneInfo(settings.time_zone), "--until")
    )
    if moment is None:
        return pair.noting("--until does not apply, as no row of the base has a time.")
    earlier = timed.before(moment)
    left_out = pair.row_counts().current - earlier.row_counts().current
    return earlier.noting(f"--until leaves out {left_out:,} of the branch's rows.") if left_out else earlier


def span_of_rows(side: Side, settings: TableSettings, end: datetime) -> tuple[datetime, datetime] | None:
    """The times of a side's oldest and newest rows before `end`. None if it has no such row."""
    time = _read(side, settings, settings.time_filter or "")
    if time is None:
        return None
    [epochs] = side.rows(
        f"{time.dialect.epoch(f'min({time.sql})')}, {time.newest()}", f"where {time.before(end)}"
    )
    if epochs[1] is None:
        return None
    # A placeholder such as the year 1 or -infinity is taken for 1970.
    oldest, newest = (datetime.fromtimestamp(max(0.0, time.instant(float(e or 0))), UTC) for e in epochs)
    return oldest, newest


def with_newer_rows(model: ModelDiff, pair: TablePair, settings: TableSettings) -> ModelDiff:
    """The result, marked if every row that differs is newer than the base."""
    values = model.values
    if values is None or not values.differing:
        return model
    for name in [settings.time_filter] if settings.time_filter else _guesses(pair, values):
        # This only explains a result, so a filter that fails must not cost it.
        with suppress(DqError):
            timed = _TimedPair.of(pair, settings.model_copy(update={"time_filter": name}))
            if timed and _are_all_newer(timed, values):
                advice = f"Set dq_time_filter: {name} on it, so that --until can leave those rows out."
                notes = model.notes if settings.time_filter else (*model.notes, advice)
                return replace(model, only_newer_rows=True, notes=notes)
    return model


def _are_all_newer(timed: _TimedPair, values: ValueDiff) -> bool:
    moment = timed.end_of_base()
    if moment is None:
        return False
    since = timed.since(moment)
    # Usually the newer rows are too few to hold every difference, and need not be compared.
    counts = since.row_counts()
    if counts.base < values.changed + values.removed or counts.current < values.changed + values.added:
        return False
    newer = since.values()
    # Where the base has only one time, its rows are not older than anything.
    has_older_rows = values.unchanged > newer.unchanged
    return has_older_rows and all(
        getattr(newer, count) == getattr(values, count) for count in ("added", "removed", "changed")
    )


def _guesses(pair: TablePair, values: ValueDiff) -> Iterator[str]:
    if values.added > values.removed + values.changed:
        yield from [column.name for column in pair.columns() if column.kind in TIMES][:_MOST_GUESSES]


def _read(side: Side, settings: TableSettings, written: str) -> TimeFilter | None:
    own = settings.model_copy(update={"time_filter": written})
    return read_time_filter(own, f"{side.source} as dq_side", side.columns, side.warehouse)
