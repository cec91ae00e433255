"""The SQL that profiles any number of a table's windows, in one read of their rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from functools import cached_property, lru_cache
from zoneinfo import ZoneInfo

from dq_dagster.model.profile import HOURS_IN_A_DAY
from dq_dagster.monitoring.metrics.profiling import DAY_SECONDS, Content, ProfiledValue, ProfilePlan
from dq_dagster.monitoring.scan.queries import Scan
from dq_dagster.privacy.personal import LONGEST_CATEGORY
from dq_dagster.warehouse.dialect import Dialect
from dq_dagster.warehouse.types import Kind

#: A query's row is a window's index, a profiled value's index, these traits, and then the list of values.
COUNTED = (
    *("filled", "distinct", "commonest", "whole"),
    *("starts_upper", "starts_lower", "starts_digit", "has_upper", "has_lower"),
)
#: A wider table is profiled in several queries, each of which reads other columns.
_VALUES_IN_A_QUERY = 100
#: From this many rows on, a column in which few values repeat is a key or free text, and is not listed.
_ROWS_TO_TELL, _MOST_DISTINCT_SHARE = 30, 0.8
_QUARTER_HOUR = timedelta(minutes=15)

_Numbered = Sequence[tuple[int, ProfiledValue]]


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
        hour = ProfiledValue("", self._hour() if self.has_hours else "0", Content.HOUR, HOURS_IN_A_DAY)
        return (hour, *self.plan.values)

    def queries(self) -> Iterator[str]:
        numbered, limit = list(enumerate(self.values)), self._dialect.most_stacked_rows
        stacks = limit is None or (self.expected_rows is not None and self.expected_rows < limit)
        axis, windows = self.scan.plan.axis, self.scan.windows
        for at in range(0, len(numbered), _VALUES_IN_A_QUERY):
            some = numbered[at : at + _VALUES_IN_A_QUERY]
            items = [f"cast({axis.position(windows)} as integer) as dq_window"]
            items += [f"{value.sql} as dq_{number}" for number, value in some]
            lines = ",\n  ".join(items)
            rows = f"select\n  {lines}\n{self.scan.from_clause(axis.rows_in(windows))}"
            parts = [self._stacked(some)] if stacks else [self._alone(*each) for each in some]
            yield f"with dq_profiled as (\n{rows}\n)\n" + "\nunion all\n".join(parts)

    def _alone(self, number: int, value: ProfiledValue) -> str:
        """Count one value in its own type, which is quickest where the engine keeps the rows of a WITH."""
        groups = (
            f"select dq_window, dq_{number} as dq_value, count(*) as dq_rows from dq_profiled "
            f"where dq_{number} is not null group by 1, 2"
        )
        tests = _tests(self._dialect, "dq_value", "dq_value")
        tests = {trait: test for trait, test in tests.items() if trait in value.content.value}
        most = str(value.most_values) if value.most_values else None
        return self._summarize(groups, "dq_window", f"dq_window, {number}", tests, most)

    def _stacked(self, values: _Numbered) -> str:
        """Count all the values at once, with each row repeated for each of them."""
        dialect = self._dialect
        texts = {
            number: f"dq_{number}"
            if value.content is Content.TEXT
            else f"cast(dq_{number} as {dialect.text})"
            for number, value in values
            if value.content is not Content.FRACTION
        }
        fractions = {number: f"dq_{number}" for number, _ in values if number not in texts}
        groups = (
            f"select dq_window, dq_place, {_choose(texts, dialect.text)} as dq_value,\n"
            f"  {_choose(fractions, dialect.double)} as dq_fraction, count(*) as dq_rows\n"
            f"from dq_profiled cross join {dialect.numbers([number for number, _ in values], 'dq_place')}\n"
            "group by 1, 2, 3, 4"
        )
        groups = f"select * from ({groups}) dq_stacked where dq_value is not null or dq_fraction is not null"
        limits = {number: str(value.most_values) for number, value in values if value.most_values}
        keys, tests = "dq_window, dq_place", _tests(dialect, "dq_value", "dq_fraction")
        return self._summarize(groups, keys, keys, tests, _choose(limits, "integer"))

    def _summarize(self, groups: str, keys: str, labels: str, tests: dict[str, str], most: str | None) -> str:
        """From a row for each value to a row for each of `keys`. With `most`, a small vocabulary is listed."""
        dialect, listed = self._dialect, f"cast(null as {self._dialect.text})"
        counts = {"filled": "sum(dq_rows)", "distinct": "count(*)", "commonest": "max(dq_rows)"}
        counts |= {trait: f"sum(case when {test} then dq_rows else 0 end)" for trait, test in tests.items()}
        if most and dialect.join_top_sql:
            entry = _entry(dialect, "dq_pair[1]", "dq_pair[2]")
            top = dialect.join_top_sql.format(entry, "dq_value", "dq_rows", self._most_values)
            listed = f"case when {_is_vocabulary('count(*)', 'sum(dq_rows)', most)} then {top} end"
        elif most:
            # With one window its number is a constant, by which Redshift refuses to partition.
            peers = keys.split(", ")[len(self.scan.windows) == 1 :]
            over = f"over (partition by {', '.join(peers)})" if peers else "over ()"
            is_listed = _is_vocabulary(f"count(*) {over}", f"sum(dq_rows) {over}", most)
            entry = f"case when {is_listed} then {_entry(dialect, 'dq_rows', 'dq_value')} end"
            groups = f"select *, {entry} as dq_entry from ({groups}) dq_counted"
            listed = dialect.join_texts_sql.format("dq_entry")
        items = ", ".join(counts.get(trait, "0") for trait in COUNTED)
        return f"select {labels}, {items}, {listed}\nfrom ({groups}) dq_groups group by {keys}"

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

    @cached_property
    def _most_values(self) -> int:
        return max(value.most_values for value in self.values)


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


def _tests(dialect: Dialect, text: str, fraction: str) -> dict[str, str]:
    first = dialect.first_code_sql.format(text)
    return {
        "whole": f"{fraction} = floor({fraction})",
        "starts_upper": f"{first} between {ord('A')} and {ord('Z')}",
        "starts_lower": f"{first} between {ord('a')} and {ord('z')}",
        "starts_digit": f"{first} between {ord('0')} and {ord('9')}",
        "has_upper": f"{text} <> lower({text})",
        "has_lower": f"{text} <> upper({text})",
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
