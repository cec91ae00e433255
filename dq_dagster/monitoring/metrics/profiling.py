"""Which columns of a table are profiled, and what is counted of each."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from dq_dagster.errors import SettingsError
from dq_dagster.model.profile import TEXT_TRAITS
from dq_dagster.privacy.categories import MOST_VALUES, may_hold_categories
from dq_dagster.privacy.policy import TablePolicy
from dq_dagster.project.artifacts.keys import declared_keys
from dq_dagster.project.artifacts.manifest import Manifest
from dq_dagster.project.config.settings import ProjectSettings, TableSettings
from dq_dagster.project.fields import Fields
from dq_dagster.project.time_filter import TimeFilter
from dq_dagster.warehouse.dialect import Dialect
from dq_dagster.warehouse.types import MOST_DECIMAL_DIGITS, TIMES, Column, Columns, Kind, count_digits

#: A date column is counted in these classes, by their place here.
DATE_CLASSES = ("ordinary", "placeholder", "before", "after", "long_after")
DAY_SECONDS = 86_400
_HALF_YEAR_SECONDS = 183 * DAY_SECONDS
FRACTIONS = (Kind.FLOAT, Kind.DECIMAL)
#: As seconds since 1970. Dates outside these stand for "unknown" or "never".
_YEAR_1901, _YEAR_2099 = -2_177_452_800, 4_070_908_800
#: Such a column tells when a row was loaded or changed, so how late it is depends on when the table was built.
_NAMED_LIKE_A_STAMP = re.compile(
    r"(?i)load|ingest|insert|extract|emit|import|etl|dbt|batch|sync|updat|modif|chang|refresh|process"
)
#: An integer with more values is taken for a measure, unless it is named like a code or a place.
_MOST_PLAIN_INTEGERS = 50
_NAMED_LIKE_A_CODE = re.compile(r"(?i)(id|code|key|no|nr|num|number|store|shop|branch|site|station)$")

#: The traits that apply to each sort of value.
FILLED = ("filled",)
OF_DATES = (*FILLED, *DATE_CLASSES[1:])
_OF_KEYS = (*FILLED, "distinct")
_OF_CODES = (*_OF_KEYS, "commonest")
_OF_FRACTIONS = (*_OF_CODES, "whole")
_OF_TEXT = (*_OF_CODES, *TEXT_TRAITS)


@dataclass(frozen=True)
class ProfiledValue:
    """Something that each row has, and by which the rows are counted."""

    name: str
    sql: str
    #: What the SQL gives: text or a number.
    kind: Kind
    traits: tuple[str, ...]
    #: Its values leave the warehouse only for a window that has at most this many.
    most_values: int = 0


@dataclass(frozen=True)
class ProfilePlan:
    values: tuple[ProfiledValue, ...]
    #: The names of the values that the project declares unique. Several columns are named as in "a, b".
    keys: tuple[str, ...]
    policy: TablePolicy

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(value.name for value in self.values)


def classes_of(trait: str) -> list[int]:
    """The places in `DATE_CLASSES` of the dates that have a trait. One that is long after is also after."""
    return [at for at, name in enumerate(DATE_CLASSES) if name in (trait, f"long_{trait}")]


def is_profiled(settings: TableSettings, project: ProjectSettings) -> bool:
    """Unasked, only a table that leaves both its metrics and its detector to us is profiled."""
    if settings.profiling is not None:
        return bool(settings.profiling)
    return (
        settings.anomaly_detector.name in (None, "auto")
        and settings.metrics_groups is None
        and "column_metrics" in set(project.default_metrics) - set(project.metrics_groups)
    )


def find_keys(manifest: Manifest, table_id: str, columns: Columns) -> list[tuple[Column, ...]]:
    """The keys that the project declares for a table, as far as they are made of its columns."""
    keys = declared_keys(manifest, manifest.tables[table_id])
    found = ([columns.find(name) for name in key.taken_apart().columns] for key in keys)
    return list(dict.fromkeys(tuple(filter(None, key)) for key in found if key and all(key)))


@dataclass(frozen=True)
class ProfilePlanner:
    settings: TableSettings
    dialect: Dialect
    fields: Fields
    time: TimeFilter | None
    policy: TablePolicy

    def plan(self, monitored: Sequence[Column], keys: Sequence[tuple[Column, ...]]) -> ProfilePlan:
        """Profile the monitored columns, or those that the setting lists, and the keys among them."""
        listed = self.settings.profiling
        wanted = self._find(listed, "profiling") if isinstance(listed, tuple) else self._expand(monitored)
        unwanted = set(self._find(self.settings.profiling_exclude_columns, "profiling_exclude_columns"))
        columns = [column for column in dict.fromkeys(wanted) if column not in unwanted]
        values = [value for column in columns if (value := self._profile(column))]
        named = {", ".join(c.name for c in key): key for key in keys if set(key) <= set(columns)}
        for name, key in named.items():
            if len(key) > 1:
                parts = [self.dialect.sql_of(column) for column in key]
                values.append(ProfiledValue(name, self.dialect.fingerprint(parts), Kind.INTEGER, _OF_KEYS))
        return ProfilePlan(tuple(values), tuple(named), self.policy)

    def _find(self, names: Sequence[str], key: str) -> list[Column]:
        try:
            return list(self._expand([self.fields.find(name) for name in names]))
        except SettingsError as error:
            raise SettingsError(f"{key}: {error}") from None

    def _expand(self, columns: Sequence[Column]) -> Iterator[Column]:
        for column in columns:
            yield from self.fields.leaves(column) if column.kind is Kind.COMPLEX else [column]

    def _profile(self, column: Column) -> ProfiledValue | None:
        name, sql = column.name, self.dialect.sql_of(column)
        if column.kind is Kind.COMPLEX or (self.time and self.time.sql == sql):
            return None
        if column.kind in TIMES:
            return ProfiledValue(
                name, self._classify_date(name, sql), Kind.INTEGER, OF_DATES, len(DATE_CLASSES)
            )
        if column.kind in FRACTIONS:
            return ProfiledValue(name, self.dialect.for_counting(column), column.kind, _OF_FRACTIONS)
        is_shown = may_hold_categories(self.policy, name) and not (column.sql and self.policy.exposed_by(sql))
        most = MOST_VALUES if is_shown else 0
        if column.kind is Kind.TEXT:
            return ProfiledValue(name, self.dialect.for_counting(column), Kind.TEXT, _OF_TEXT, most)
        if column.kind is Kind.INTEGER and not _NAMED_LIKE_A_CODE.search(name):
            most = min(most, _MOST_PLAIN_INTEGERS)
        # The widest integers have no type in common with the others.
        if column.kind is Kind.INTEGER and count_digits(column)[0] <= MOST_DECIMAL_DIGITS:
            return ProfiledValue(name, sql, Kind.INTEGER, _OF_CODES, most)
        return ProfiledValue(name, self.dialect.as_text(column), Kind.TEXT, _OF_CODES, most)

    def _classify_date(self, name: str, sql: str) -> str:
        seconds = self.dialect.epoch(sql)
        is_real = f"{seconds} between {_YEAR_1901} and {_YEAR_2099 - 1} and abs({seconds}) >= {DAY_SECONDS}"
        tests = [f"when {sql} is null then null", f"when not coalesce({is_real}, false) then 1"]
        if self.time:
            distance = f"{seconds} - {self.dialect.epoch(self.time.sql)}"
            tests.append(f"when {distance} < -{DAY_SECONDS} then 2")
            if not _NAMED_LIKE_A_STAMP.search(name):
                tests.append(f"when {distance} > {_HALF_YEAR_SECONDS} then 4")
                tests.append(f"when {distance} > {DAY_SECONDS} then 3")
        return f"case {' '.join(tests)} else 0 end"
