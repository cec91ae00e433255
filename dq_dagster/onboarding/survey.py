"""A look at a whole project, which ends in the settings to add to it."""

from collections.abc import Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial
from typing import Any

from dq_dagster.monitoring.run import Progress
from dq_dagster.onboarding.properties import FileChange, file_changes
from dq_dagster.onboarding.proposals import Proposal, propose, qualified_name, reason_to_leave_out
from dq_dagster.privacy.policies import Privacy
from dq_dagster.project.context import RunContext
from dq_dagster.warehouse.engines import connect

_FIRST_DAYS = 30
_SNIPPET = """\
import dagster as dg
from dq_dagster import build_dq_definitions

# my_defs, dbt_project (a DbtProject) and my_dbt_assets are the ones you have.
# Subtract dq_dagster.dq_selection() from any job that selects all assets.
defs = dg.Definitions.merge(
    my_defs,
    build_dq_definitions(project=dbt_project, dbt_assets=[my_dbt_assets], start_date="{start}"),
)
"""


@dataclass(frozen=True)
class InitResult:
    """What `init()` proposes.

    Example:
        >>> {table.name: table.settings for table in dq_dagster.init().proposed}
        {'orders': {'dq_monitored': True, 'dq_time_filter': 'ordered_at'}}
    """

    #: Every table that was considered. Those without settings are left out.
    tables: tuple[Proposal, ...]
    changes: tuple[FileChange, ...]
    today: date
    #: Whether the changes were made, as far as they could be.
    written: bool = False

    @property
    def proposed(self) -> list[Proposal]:
        return [table for table in self.tables if table.settings]

    @property
    def first_range(self) -> tuple[date, date]:
        """The last month for which most tables have data. A developer's are often old, but for a snapshot."""
        days = sorted(table.newest for table in self.proposed if table.newest) or [self.today]
        newest = days[(len(days) - 1) // 2]
        end = min(newest + timedelta(days=1), self.today)
        return end - timedelta(days=_FIRST_DAYS), end

    @property
    def first_command(self) -> str:
        start, end = self.first_range
        return f"dq run --start {start}" + (f" --end {end}" if end < self.today else "")

    @property
    def dagster_snippet(self) -> str:
        return _SNIPPET.format(start=self.first_range[0])

    def exit_code(self) -> int:
        is_left_undone = self.written and any(change.text is None for change in self.changes)
        return 2 if is_left_undone or any(table.failed for table in self.tables) else 0

    def to_dict(self) -> dict[str, Any]:
        return {
            "tables": [
                {"id": table.id, "name": table.name, "settings": dict(table.settings), "reason": table.reason}
                for table in self.tables
            ],
            "files": [
                {"path": item.path, "yaml": item.snippet, "written": self.written and item.text is not None}
                for item in self.changes
            ],
            "dagster": self.dagster_snippet,
            "next": self.first_command,
        }


def survey(
    context: RunContext,
    chosen: Set[str] | None,
    *,
    are_named: bool,
    progress: Progress | None,
) -> InitResult:
    project, tables, candidates = context.project, [], []
    for key, node in project.manifest.tables.items():
        if chosen is None or key in chosen:
            if reason := reason_to_leave_out(node, project.manifest, is_named=are_named):
                tables.append(Proposal(key, qualified_name(node), reason))
            else:
                candidates.append(node)
    with (
        closing(connect(context.credentials.used_by("init"))) as warehouse,
        ThreadPoolExecutor(context.threads) as pool,
    ):
        privacy = Privacy.in_warehouse(project, warehouse)
        policies = (privacy.of(node["unique_id"]) for node in candidates)
        try:
            for done, proposal in enumerate(
                pool.map(partial(propose, project, warehouse), candidates, policies), 1
            ):
                tables.append(proposal)
                if progress:
                    progress(done, len(candidates))
        except BaseException:
            warehouse.cancel()
            raise
    tables.sort(key=lambda table: table.name)
    changes = file_changes(project, [table for table in tables if table.settings])
    return InitResult(tuple(tables), tuple(changes), context.clock.date())
