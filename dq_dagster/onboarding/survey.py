"""A look at a whole project, which ends in the settings to add to it."""

from collections.abc import Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from dq_dagster.errors import DqError
from dq_dagster.monitoring.run import Progress
from dq_dagster.onboarding.choices import Choice, TableLook
from dq_dagster.onboarding.passing_over import reason_to_pass_over
from dq_dagster.onboarding.properties import FileChange, file_changes
from dq_dagster.onboarding.proposals import Proposal, leave_out, propose
from dq_dagster.onboarding.trials import TRIED_DAYS, choose_by_trial, find_end_of_data
from dq_dagster.privacy.policies import Privacy
from dq_dagster.privacy.policy import TablePolicy
from dq_dagster.project.artifacts.manifest import Node
from dq_dagster.project.config.tables import keys_on
from dq_dagster.project.context import RunContext
from dq_dagster.warehouse.connection import MissingRelation
from dq_dagster.warehouse.engines import connect
from dq_dagster.warehouse.execution import on_behalf_of

_SNIPPET = """\
import dagster as dg
from dq_dagster import build_dq_definitions

# defs, dbt_project (a DbtProject) and my_dbt_assets are the ones you have.
# Subtract dq_dagster.dq_selection() from any job that selects all assets.
defs = dg.Definitions.merge(
    defs,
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
    #: The day after the last complete one in the project's busiest tables. It is today if they are up to date.
    end_of_data: date
    #: Whether the changes were made, as far as they could be.
    written: bool = False

    @property
    def proposed(self) -> list[Proposal]:
        return [table for table in self.tables if table.settings]

    @property
    def first_range(self) -> tuple[date, date]:
        """The last month for which the project has data, on which the proposals were tried."""
        return self.end_of_data - timedelta(days=TRIED_DAYS), self.end_of_data

    @property
    def first_command(self) -> str:
        start, end = self.first_range
        # Unlike --end, this leaves out a week or a month in the middle of which the data ends.
        return f"dq run --start {start}" + (f" --as-of {end}" if end < self.today else "")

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
    backtest: bool,
    progress: Progress | None,
) -> InitResult:
    """Propose settings for the chosen table ids, or for all. `are_named` is true if the user selected them."""
    project, today = context.project, context.clock.date()
    tables, candidates = [], []
    for key, node in project.manifest.tables.items():
        if chosen is None or key in chosen:
            if reason := reason_to_pass_over(node, project.manifest, is_named=are_named):
                tables.append(leave_out(node, reason))
            else:
                candidates.append(node)
    looks = _look_at_tables(context, candidates, progress)
    tables += [look for look in looks.values() if isinstance(look, Proposal)]
    choices = {key: look for key, look in looks.items() if not isinstance(look, Proposal)}
    end = find_end_of_data(choices.values(), today)
    best = (
        choose_by_trial(context, choices, end) if backtest else {key: own[0] for key, own in choices.items()}
    )
    tables += [propose(project, project.manifest.tables[key], choice) for key, choice in best.items()]
    tables.sort(key=lambda table: table.name)
    changes = file_changes(project, [table for table in tables if table.settings])
    return InitResult(tuple(tables), tuple(changes), today, end)


def _look_at_tables(
    context: RunContext, nodes: Sequence[Node], progress: Progress | None
) -> dict[str, list[Choice] | Proposal]:
    """By id, each table's choices, or the proposal to leave it out."""

    def look_at(node: Node, policy: TablePolicy) -> list[Choice] | Proposal:
        try:
            policy.check()
            with on_behalf_of(node["unique_id"]):
                look = TableLook(warehouse, node, policy, context.clock.date())
                if any(key == "time_filter" for _, key, _ in keys_on(node)):
                    return [Choice("it has a time filter already")]
                return look.list_choices()
        except MissingRelation:
            return leave_out(node, "not in the warehouse yet")
        except DqError as error:
            return leave_out(node, str(error), failed=True)

    looks = {}
    with (
        closing(connect(context.credentials.used_by("init"))) as warehouse,
        ThreadPoolExecutor(context.threads) as pool,
    ):
        privacy = Privacy.in_warehouse(context.project, warehouse)
        policies = (privacy.of(node["unique_id"]) for node in nodes)
        try:
            for node, look in zip(nodes, pool.map(look_at, nodes, policies), strict=True):
                looks[node["unique_id"]] = look
                if progress:
                    progress(len(looks), len(nodes))
        except BaseException:
            warehouse.cancel()
            raise
    return looks
