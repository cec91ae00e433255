"""The SQL that profiles any number of a table's windows, in one read of their rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from functools import cached_property, lru_cache
from zoneinfo import ZoneInfo

from dq_dagster.model.profile import HOURS_IN_A_DAY, SEPARATORS, TEXT_TRAITS
from dq_dagster.monitoring.metrics.profiling import DAY_SECONDS, FILLED, FRACTIONS, ProfiledValue, ProfilePlan
from dq_dagster.monitoring.scan.queries import Scan
from dq_dagster.privacy.personal import LONGEST_CATEGORY
from dq_dagster.warehouse.dialect import Dialect
from dq_dagster.warehouse.types import Kind

#: A query's row is a window's index, a profiled value's index, these traits, and then the list of values.
COUNTED = ("filled", "distinct", "commonest", "whole", *TEXT_TRAITS)
#: A wider table is profiled in several queries, each of which reads other columns.
_VALUES_IN_A_QUERY = 100
#: From this many rows on, a column in which few values repeat is a key or free text, and is not listed.
_ROWS_TO_TELL, _MOST_DISTINCT_SHARE = 30, 0.8
#: An engine sets memory aside for each list of top values, however short it stays.
_MOST_TOP_LISTS = 10_000
_QUARTER_HOUR = timedelta(minutes=15)

_ByPlace = Mapping[int, ProfiledValue]


@dataclass(frozen=True)
class ProfileScan:
    scan: Scan
    plan: ProfilePlan
    #: How many rows the windows are likely to hold, if the history tells. It changes only the speed.
    expected_rows: int | None = None

    @cached_property
    def has_hours(self) -> bool:
        """Whether the windows span the hours of a day, and the rows' times tell them."""
        metrics, (start, end) = self.scan.plan, self.scan.windows[0]
        time = metrics.axis.time
        if time is None or metrics.axis.is_whole or time.kind is Kind.DATE:
            return False
        return end - start > timedelta(hours=HOURS_IN_A_DAY - 2) and not self.plan.policy.exposed_by(time.sql)

    @cached_property
    def values(self) -> tuple[ProfiledValue, ...]:
        """The hour comes first. Every row has one, so it also counts the rows as this read finds them."""
        hour = ProfiledValue(
            "", self._hour() if self.has_hours else "0", Kind.INTEGER, FILLED, HOURS_IN_A_DAY
        )
        return (hour, *self.plan.values)

    @property
    def is_stacked(self) -> bool:
        limit = self._dialect.most_stacked_rows
        return limit is None or (self.expected_rows is not None and self.expected_rows < limit)

    def queries(self) -> Iterator[str]:
        numbered = list(enumerate(self.values))
        for at in range(0, len(numbered), _VALUES_IN_A_QUERY):
            some = dict(numbered[at : at + _VALUES_IN_A_QUERY])
            items = [f"cast({self.scan.position} as integer) as dq_window"]
            lines = ",\n  ".join([*items, *(f"{value.sql} as dq_{place}" for place, value in some.items())])
            rows = (
                f"select\n  {lines}\n{self.scan.from_clause(self.scan.plan.axis.rows_in(self.scan.windows))}"
            )
            parts = [self._stacked(some)] if self.is_stacked else self._kind_by_kind(some)
            yield f"with dq_profiled as (\n{rows}\n)\n" + "\nunion all\n".join(parts)

    def _kind_by_kind(self, values: _ByPlace) -> Iterator[str]:
        """Count each value by itself and in its own type, which is quickest where the engine keeps a WITH's rows."""
        for kind in dict.fromkeys(value.kind for value in values.values()):
            alike = {place: value for place, value in values.items() if value.kind is kind}
            groups = "\n  union all ".join(
                f"select dq_window, {place} as dq_place, dq_{place} as dq_value, count(*) as dq_rows "
                "from dq_profiled group by 1, 3"
                for place in alike
            )
            groups = f"select * from (\n  {groups}\n) dq_apart where dq_value is not null"
            yield self._summarize(alike, groups, fraction="dq_value")

    def _stacked(self, values: _ByPlace) -> str:
        """Count all the values at once, with each row repeated for each of them."""
        dialect = self._dialect
        fractions = {place: f"dq_{place}" for place, value in values.items() if value.kind in FRACTIONS}
        texts = {place: f"cast(dq_{place} as {dialect.text})" for place in values if place not in fractions}
        groups = (
            f"select dq_window, dq_place, {_choose(texts, dialect.text)} as dq_value,\n"
            f"  {_choose(fractions, dialect.double)} as dq_fraction, count(*) as dq_rows\n"
            f"from dq_profiled cross join {dialect.numbers(list(values), 'dq_place')}\n"
            "group by 1, 2, 3, 4"
        )
        groups = f"select * from ({groups}) dq_stacked where dq_value is not null or dq_fraction is not null"
        return self._summarize(values, groups, fraction="dq_fraction")

    def _summarize(self, values: _ByPlace, groups: str, fraction: str) -> str:
        """From a row for each different value to one for each window and place."""
        dialect, wanted = self._dialect, {trait for value in values.values() for trait in value.traits}
        counts = {"filled": "sum(dq_rows)", "distinct": "count(*)", "commonest": "max(dq_rows)"}
        for trait, test in trait_tests(dialect, "dq_value", fraction).items():
            counts[trait] = f"sum(case when {test} then dq_rows else 0 end)" if trait in wanted else "0"
        limits = {place: value.most_values for place, value in values.items() if value.most_values}
        most = _choose({place: str(limit) for place, limit in limits.items()}, "integer")
        if not limits:
            listed = f"cast(null as {dialect.text})"
        elif dialect.join_top_sql and len(limits) * len(self.scan.windows) <= _MOST_TOP_LISTS:
            entry = _entry(dialect, "dq_pair[1]", "dq_pair[2]")
            top = dialect.join_top_sql.format(entry, "dq_value", "dq_rows", max(limits.values()))
            listed = f"case when {_is_vocabulary('count(*)', 'sum(dq_rows)', most)} then {top} end"
        else:
            # With one window its number is a constant, by which Redshift refuses to partition.
            over = f"over (partition by {'dq_window, ' * (len(self.scan.windows) > 1)}dq_place)"
            is_listed = _is_vocabulary(f"count(*) {over}", f"sum(dq_rows) {over}", most)
            entry = f"case when {is_listed} then {_entry(dialect, 'dq_rows', 'dq_value')} end"
            groups = f"select *, {entry} as dq_entry\nfrom ({groups}) dq_counted"
            listed = dialect.join_texts_sql.format("dq_entry")
        items = ",\n  ".join(["dq_window, dq_place", *(counts[trait] for trait in COUNTED), listed])
        return f"select {items}\nfrom ({groups}) dq_groups\ngroup by 1, 2"

    def _hour(self) -> str:
        metrics, windows = self.scan.plan, self.scan.windows
        time = metrics.axis.time
        assert time is not None
        zone = ZoneInfo(metrics.table.settings.time_zone)
        *earlier, (_, last) = _find_shifts(windows[0].start, windows[-1].end, time.zone, zone)
        cases = " ".join(f"when {time.before(until)} then {shift}" for until, shift in earlier)
        shift = f"case {cases} else {last} end" if earlier else f"({last})"
        seconds = f"({self._dialect.epoch(time.sql)} + {shift})"
        return (
            f"cast(floor({seconds} / 3600) - {HOURS_IN_A_DAY} * floor({seconds} / {DAY_SECONDS}) as integer)"
        )

    @property
    def _dialect(self) -> Dialect:
        return self.scan.plan.dialect


def read_list(listed: str) -> dict[str, int]:
    """The rows of each value, from the list that a query gave."""
    parts = listed.split("|")
    values = parts[1::2]
    if "~" in listed:
        values = [value.replace("~1", "|").replace("~0", "~") for value in values]
    rows_by_value = dict(zip(values, map(int, parts[::2]), strict=True))
    if len(rows_by_value) < len(values):
        # Long values were cut short, and have become the same.
        rows_by_value = dict.fromkeys(values, 0)
        for value, rows in zip(values, parts[::2], strict=True):
            rows_by_value[value] += int(rows)
    return rows_by_value


def _entry(dialect: Dialect, rows: str, value: str) -> str:
    """A value and its rows as they stand in a list, in which bars separate all the parts."""
    text = f"substring(cast({value} as {dialect.text}), 1, {LONGEST_CATEGORY + 1})"
    return f"cast({rows} as {dialect.text}) || '|' || replace(replace({text}, '~', '~0'), '|', '~1')"


def _is_vocabulary(distinct: str, rows: str, most: str) -> str:
    repeats = f"{rows} < {_ROWS_TO_TELL} or {distinct} <= {_MOST_DISTINCT_SHARE} * {rows}"
    return f"{distinct} <= {most} and ({repeats})"


def trait_tests(dialect: Dialect, text: str, fraction: str) -> dict[str, str]:
    """The condition of each trait that a single text or number can have."""
    first = dialect.first_code_sql.format(text)
    return {
        "whole": f"{fraction} = floor({fraction})",
        "starts_upper": f"{first} between {ord('A')} and {ord('Z')}",
        "starts_lower": f"{first} between {ord('a')} and {ord('z')}",
        "starts_digit": f"{first} between {ord('0')} and {ord('9')}",
        "has_upper": f"{text} <> lower({text})",
        "has_lower": f"{text} <> upper({text})",
        **{trait: f"{text} like '%{mark}%'" for trait, mark in SEPARATORS.items()},
    }


def _choose(by_place: dict[int, str], type_: str) -> str:
    cases = " ".join(f"when {place} then {sql}" for place, sql in by_place.items())
    return f"case dq_place {cases} end" if cases else f"cast(null as {type_})"


@lru_cache(maxsize=16)
def _find_shifts(start: datetime, end: datetime, stored: tzinfo, shown: tzinfo) -> list[tuple[datetime, int]]:
    """By how many seconds the clocks of `shown` are ahead of those of `stored`, and until when each figure holds."""

    def shift_at(instant: datetime) -> int:
        ahead, behind = (instant.astimezone(zone).replace(tzinfo=None) for zone in (shown, stored))
        return int((ahead - behind).total_seconds())

    shifts, instant, shift = [], start, shift_at(start)
    while instant < end:
        is_steady = shift_at(instant + timedelta(days=1)) == shift
        instant += timedelta(days=1) if is_steady else _QUARTER_HOUR
        if shift_at(instant) != shift:
            shifts.append((instant, shift))
            shift = shift_at(instant)
    return [*shifts, (end, shift)]
