"""Reading how tables stand, from the history alone."""

from typing import NamedTuple

from typing_extensions import Unpack

from dq_dagster.api.options import ProjectOptions, Selectors, selected_ids
from dq_dagster.model.moments import UTC, Moment, parse_moment
from dq_dagster.model.state import WORST_FIRST, TableState
from dq_dagster.monitoring.state import stored_states
from dq_dagster.privacy.screened_history import ScreenedHistory
from dq_dagster.project.artifacts.manifest import display_name
from dq_dagster.project.context import RunContext


class NamedState(NamedTuple):
    table: str
    table_id: str
    is_monitored: bool
    state: TableState


def read_states(
    *, select: Selectors = None, as_of: Moment | None = None, **options: Unpack[ProjectOptions]
) -> list[NamedState]:
    """The states that the report shows, worst first. By default they are those of the monitored tables."""
    context = RunContext.of(**options, clock=parse_moment(as_of, UTC, "--as-of") if as_of else None)
    project = context.project
    monitored = {table.id for table in project.all_monitored_tables()}
    selected = selected_ids(project, select, None)
    with ScreenedHistory.open(context, create=False) as history, history.reading() as tx:
        states = stored_states(tx, context, monitored if selected is None else selected)
    named = (
        NamedState(display_name(project.manifest.tables[key]), key, key in monitored, state)
        for key, state in states.items()
    )
    return sorted(named, key=lambda each: (WORST_FIRST.index(each.state.status), each.table))
