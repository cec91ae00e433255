"""Publishing replaces every row, so it must come from the history that the published rows came from."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from dq_dagster.errors import WarehouseError
from dq_dagster.monitoring.windows.calendar import UTC
from dq_dagster.warehouse.writer import Writer


class Reach(NamedTuple):
    """What a history has of one table. The times are in UTC, without a zone."""

    table_name: str
    first_start: datetime
    measured_at: set[datetime]


def refuse_losses(history: Sequence[Reach], take_over: bool, writer: Writer, metrics: str) -> None:
    """Refuse a history that is behind the published `metrics`, or that is another one and lacks their windows.

    A container or a fresh checkout starts a history of its own, and two projects may share a schema.
    """
    if history and take_over:
        return
    name, start, computed_on = (writer.names([c]) for c in ("table_name", "time_window_start", "computed_on"))
    published = writer.execute(f"""
        select {name}, {writer.dialect.epoch(f"min({start})")}, {writer.dialect.epoch(computed_on)}
        from {metrics} group by {name}, {computed_on}""")
    times = {_seconds(time) for table in history for time in table.measured_at}
    firsts = {table.table_name: _seconds(table.first_start) for table in history}
    is_another, newest = times.isdisjoint(at for *_, at in published), max(times, default=0)
    for table, first, at in published:
        if at > newest or (is_another and (table not in firsts or first < firsts[table])):
            otherwise = ", choose another --schema, or drop them with --take-over" if history else ""
            raise WarehouseError(
                f"{metrics} has metrics of {table} that this history lacks, so nothing was written. "
                f"Name the history that they came from with --store or DQ_STORE{otherwise}."
            )


def _seconds(time: datetime) -> float:
    return time.replace(tzinfo=UTC).timestamp()
