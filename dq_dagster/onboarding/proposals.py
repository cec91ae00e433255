"""Which tables are worth monitoring, and with what settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, timezone
from typing import Any

from dq_dagster.errors import DqError, SettingsError
from dq_dagster.onboarding.time_columns import (
    DAY_SECONDS,
    TimeColumn,
    declared_time,
    sample_times,
    time_as_text,
)
from dq_dagster.privacy.policy import TablePolicy
from dq_dagster.project.artifacts.manifest import Manifest, Node, display_name, materialization
from dq_dagster.project.config.settings import TableSettings
from dq_dagster.project.config.tables import keys_on
from dq_dagster.project.project import Project
from dq_dagster.project.time_filter import read_time_filter
from dq_dagster.warehouse.connection import MissingRelation, Warehouse
from dq_dagster.warehouse.execution import on_behalf_of
from dq_dagster.warehouse.types import TIMES, Column, Columns

#: With fewer rows in a window, an outage cannot be told from a slow day.
_FEWEST_ROWS = 5
_DAYS = {"day": 1, "week": 7, "month": 30}


@dataclass(frozen=True)
class Proposal:
    id: str
    name: str
    reason: str
    #: Keys and values for the table's `meta`. Empty if the table is left out.
    settings: Mapping[str, Any] = field(default_factory=dict)
    #: The day of the newest row, where it is known.
    newest: date | None = None
    #: The warehouse could not be asked about it.
    failed: bool = False


def reason_to_leave_out(node: Node, manifest: Manifest, *, is_named: bool) -> str | None:
    """What the manifest alone says against monitoring a table. Of one that was selected, less is asked."""
    switches = [written.value for _, key, written in keys_on(node) if key == "monitored"]
    if switches:
        return "monitored already" if any(switches) else "monitoring is switched off"
    if not node.get("relation_name"):
        return "ephemeral, so there is no table"
    if is_named:
        return None
    if node["package_name"] != manifest.project_name:
        return "part of a package"
    if node["resource_type"] == "seed":
        return "a seed, which changes only with the code"
    if materialization(node) == "view" and manifest.children[node["unique_id"]]:
        return "a view between other tables, whose trouble shows in those"
    return None


def propose(project: Project, warehouse: Warehouse, node: Node, policy: TablePolicy) -> Proposal:
    key, name = node["unique_id"], qualified_name(node)
    try:
        policy.check()
        with on_behalf_of(key):
            columns = warehouse.columns(node["relation_name"])
            public = [column for column in columns.all if not policy.hides(column.name)]
            declared = _usable_declared_time(warehouse, node, columns, policy)
            times = [column for column in public if column.kind in TIMES]
            if declared:
                times = [column for column in times if column == columns.find(declared[0])]
            # BigQuery refuses a query on such a table that has no bound on time.
            is_guarded = (node.get("config") or {}).get("require_partition_filter")
            rows, candidates = (
                (0, []) if is_guarded else sample_times(warehouse, node, times, project.run_started_at)
            )
    except MissingRelation:
        return Proposal(key, name, "not in the warehouse yet")
    except DqError as error:
        return Proposal(key, name, str(error), failed=True)
    settings, reason, chosen = _dating(declared, candidates, time_as_text(node, public))
    if chosen and not chosen.moves and (grain := _propose_grain(rows, chosen)) != "day":
        settings["time_gradient"] = grain
        reason += f"; by the {grain}, as it has few rows"
    # A table's own keys would clash with these, and a default from a var is the user's choice.
    taken = {key for _, key, _ in keys_on(node)} | set(project.table_defaults) - {"time_filter"}
    if "time_filter" in taken:
        settings, reason = {}, "it has a time filter already"
    written = {
        f"dq_{key}": value for key, value in {"monitored": True, **settings}.items() if key not in taken
    }
    return Proposal(
        key,
        name,
        reason,
        written,
        _day(chosen.newest, project.run_started_at) if chosen and not chosen.moves else None,
    )


def qualified_name(node: Node) -> str:
    return ".".join(filter(None, (node.get("source_name"), display_name(node))))


def _usable_declared_time(
    warehouse: Warehouse, node: Node, columns: Columns, policy: TablePolicy
) -> tuple[str, str] | None:
    """The time column that dbt's settings name, if it is public and can be a time filter.

    dbt does not check these settings, and a source's may not fit each of its tables.
    """
    declared = declared_time(node)
    if declared is None or policy.exposed_by(declared[0]):
        return None
    try:
        source = warehouse.dialect.source(node["relation_name"])
        read_time_filter(TableSettings(time_filter=declared[0]), source, columns, warehouse)
    except SettingsError:
        return None
    return declared


def _dating(
    declared: tuple[str, str] | None, candidates: list[TimeColumn], text: Column | None
) -> tuple[dict[str, str], str, TimeColumn | None]:
    if declared:
        written, place = declared
        return {"time_filter": written}, f"its {place}", next(iter(candidates), None)
    if not candidates and text:
        return (
            {},
            f"measured whole, as {text.name} is text; a dq_time_filter that casts it would date the rows",
            None,
        )
    if not candidates:
        return {}, "no column dates its rows, so it is measured whole", None
    best, *others = candidates
    if best.moves:
        settings = {"time_filter": best.column.name, "time_series_mode": "current_time"}
        return settings, "its rows are updated, so it is measured whole, with freshness", best
    reason = f"chosen over {others[0].column.name}" if others else "the one column that dates its rows"
    return {"time_filter": best.column.name}, reason, best


def _propose_grain(rows: int, time: TimeColumn) -> str:
    if time.oldest is None or time.newest is None:
        return "day"
    days = (time.newest - time.oldest) / DAY_SECONDS + 1
    # A longer window helps only if enough of them have passed to learn from.
    possible = [name for name, length in _DAYS.items() if days >= 14 * length] or ["day"]
    return next((name for name in possible if rows / days * _DAYS[name] >= _FEWEST_ROWS), possible[-1])


def _day(seconds: float | None, clock: datetime) -> date | None:
    if seconds is None or seconds < 0:
        return None
    return datetime.fromtimestamp(min(seconds, clock.timestamp()), timezone.utc).date()
