"""Judging the past in a history of its own, which is then thrown away."""

from collections.abc import Sequence
from dataclasses import replace
from tempfile import TemporaryDirectory

from dq_dagster.history import History
from dq_dagster.model.results import MonitorResult
from dq_dagster.monitoring.run import Progress, run_stages
from dq_dagster.monitoring.windows.schedule import WindowRequest
from dq_dagster.project.config.tables import BrokenTable, Table
from dq_dagster.project.context import RunContext


def run_backtest(
    context: RunContext,
    tables: Sequence[Table | BrokenTable],
    request: WindowRequest,
    *,
    command: str = "backtest",
    progress: Progress | None = None,
) -> MonitorResult:
    """Take tables through the stages without touching the real history. `command` names the run in the query log."""
    with TemporaryDirectory(prefix="dq-backtest-") as folder:
        context = replace(context, store=f"sqlite:///{folder}/history.db")
        with History.open(context) as history:
            return run_stages(context, history, tables, request, progress=progress, command=command)
