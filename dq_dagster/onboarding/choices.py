"""The ways in which a table could be monitored, best first, from its names and a look at its rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

from dq_dagster.errors import SettingsError
from dq_dagster.onboarding.names import TimeRole, holds_entities, is_named_like_a_time, role_of, words_of
from dq_dagster.onboarding.time_columns import Spread, TimeSample, count_by_day, declared_time, sample_times
from dq_dagster.privacy.policy import TablePolicy
from dq_dagster.project.artifacts.manifest import Node
from dq_dagster.project.config.settings import TableSettings
from dq_dagster.project.time_filter import TimeFilter, read_time_filter
from dq_dagster.warehouse.connection import Warehouse
from dq_dagster.warehouse.types import TIMES, Column, Kind

_MOST_COLUMNS_SAMPLED, _MOST_COLUMNS_TRIED = 20, 2
#: A table with fewer rows than this is called a lookup table, if it does not grow steadily.
_LOOKUP_ROWS = 500


@dataclass(frozen=True)
class Choice:
    """One way to monitor a table."""

    reason: str
    #: Table keys, without their prefix.
    settings: Mapping[str, Any] = field(default_factory=dict)
    #: Known if the choice dates the rows, and they could be counted. Only then can it be tried on the past.
    spread: Spread | None = None
    #: The time is declared, or plainly that of the row's own event. So a rare finding is the data's fault.
    is_sure: bool = False
    #: The table's time columns that are filled in some time after a row arrives.
    later_events: frozenset[str] = frozenset()


class TableLook:
    """A look at one table's time columns. Private ones are left alone."""

    def __init__(self, warehouse: Warehouse, node: Node, policy: TablePolicy, today: date) -> None:
        self._warehouse, self._node, self._policy, self._today = warehouse, node, policy, today
        self._source = warehouse.dialect.source(node["relation_name"])
        self._columns = warehouse.columns(node["relation_name"])
        self._roles = {
            column: role_of(column.name, node, self._columns)
            for column in self._columns.all
            if (column.kind in TIMES or column.kind is Kind.TEXT) and not policy.hides(column.name)
        }
        self._times = sorted(
            (column for column in self._roles if column.kind in TIMES), key=lambda one: -self._roles[one]
        )

    def list_choices(self) -> list[Choice]:
        """The choices that date the rows, and then the one that measures the table whole."""
        declared = self._find_declared()
        # BigQuery refuses a query on such a table that has no bound on time.
        if declared and (self._node.get("config") or {}).get("require_partition_filter"):
            return [Choice(f"its {declared[1]}", {"time_filter": declared[0]})]
        # Where the time is declared, only the stamp of the last update is left to find.
        wanted = (TimeRole.UPDATE,) if declared else set(TimeRole) - {TimeRole.ATTRIBUTE}
        times = [column for column in self._times if self._roles[column] in wanted]
        sample = sample_times(self._warehouse, self._source, times[:_MOST_COLUMNS_SAMPLED])
        candidates = self._list_candidates(declared, [c for c in sample.filled if c not in sample.constant])
        if not sample.rows and candidates and candidates[0].is_sure:
            written = candidates[0].settings["time_filter"]
            return [Choice(f"it has no rows yet, so {written} was chosen by name", candidates[0].settings)]
        dated = [choice for candidate in candidates for choice in self._choose_grains(candidate, sample)]
        return [*dated, self._choose_whole(sample, has_candidates=bool(candidates))]

    def _find_declared(self) -> tuple[str, str] | None:
        """The time that dbt's settings name, if it is public and can be a time filter.

        dbt does not check these settings, and a source's may not fit each of its tables.
        """
        declared = declared_time(self._node, self._columns)
        if declared is None or self._policy.exposed_by(declared[0]):
            return None
        try:
            self._read_filter(declared[0])
        except SettingsError:
            return None
        return declared

    def _list_candidates(self, declared: tuple[str, str] | None, usable: list[Column]) -> list[Choice]:
        if holds_entities(self._node):
            # Whatever else dates a customer is an event in its life. And a row that sums up a life never settles.
            sums_up = any(
                {"first", "lifetime", "total"} & {*words_of(name)} and not name.lower().endswith("name")
                for name in self._columns.names
            )
            roles = () if sums_up else (TimeRole.CREATION, TimeRole.OWN_EVENT)
            guessed = [column for column in usable if self._roles[column] in roles]
        else:
            guessed = [column for column in usable if self._roles[column] > TimeRole.UPDATE]
        if declared:
            return [Choice(f"its {declared[1]}", {"time_filter": declared[0]}, is_sure=True)]
        return [
            Choice(
                f"chosen over {rivals[0].name}" if rivals else "the one column that dates its rows",
                {"time_filter": column.name},
                is_sure=self._roles[column] >= TimeRole.LOAD and not holds_entities(self._node),
            )
            for column in guessed[:_MOST_COLUMNS_TRIED]
            for rivals in [[other for other in guessed if other != column]]
        ]

    def _choose_grains(self, candidate: Choice, sample: TimeSample) -> Iterator[Choice]:
        spread = self._count_by_day(candidate.settings["time_filter"], sample)
        is_entity = holds_entities(self._node) and self._node["resource_type"] != "snapshot"
        if spread is None or (is_entity and not spread.is_busy):
            return
        later = frozenset(c.name for c in self._times if self._roles[c] is TimeRole.LATER_EVENT)
        choice = replace(candidate, spread=spread, later_events=later)
        for grain in spread.find_grains()[:2]:
            if grain == "day":
                yield choice
            else:
                settings = {**choice.settings, "time_gradient": grain}
                yield replace(choice, settings=settings, reason=f"{choice.reason}; its rows suit {grain}s")

    def _choose_whole(self, sample: TimeSample, *, has_candidates: bool) -> Choice:
        stamp = next((column for column in sample.filled if self._roles[column] is TimeRole.UPDATE), None)
        updates = self._count_by_day(stamp.name, sample) if stamp else None
        # Months may pass between the updates of a lookup table, and then its freshness says nothing.
        if stamp and updates and (updates.is_busy or (self._today - updates.newest).days <= 1):
            settings = {"time_filter": stamp.name, "time_series_mode": "current_time"}
            return Choice("its rows are updated, so it is measured whole, with freshness", settings)
        is_entity = holds_entities(self._node)
        if sample.rows < _LOOKUP_ROWS and (is_entity or has_candidates):
            return Choice("a lookup table, so it is measured whole")
        if is_entity:
            return Choice("its rows are things that last and change, so it is measured whole")
        if has_candidates:
            return Choice("it seldom gains rows, so it is measured whole")
        texts = [
            column
            for column, role in self._roles.items()
            if column.kind is Kind.TEXT and role >= TimeRole.LOAD and is_named_like_a_time(column.name)
        ]
        if texts:
            name = max(texts, key=self._roles.__getitem__).name
            return Choice(
                f"measured whole, as {name} is text; a dq_time_filter that casts it would date the rows"
            )
        return Choice("no column dates its rows, so it is measured whole")

    def _count_by_day(self, written: str, sample: TimeSample) -> Spread | None:
        time_filter, is_large = self._read_filter(written), not sample.is_whole_table
        return count_by_day(self._warehouse, self._source, time_filter, self._today, is_large=is_large)

    def _read_filter(self, written: str) -> TimeFilter:
        settings = TableSettings(time_filter=written)
        time_filter = read_time_filter(settings, self._source, self._columns, self._warehouse)
        assert time_filter
        return time_filter
