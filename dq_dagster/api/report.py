"""The monitoring report."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from dq_dagster.api.monitoring import check_moments
from dq_dagster.api.options import ProjectOptions, Selectors, selected_ids
from dq_dagster.errors import SettingsError, StoreError
from dq_dagster.history.store import Store
from dq_dagster.monitoring.windows.calendar import UTC, Moment, parse_moment
from dq_dagster.project.files import replace_file
from dq_dagster.project.project import PathLike, Project
from dq_dagster.web.page import document
from dq_dagster.web.report.content import ReportContent


@dataclass(frozen=True)
class ReportResult:
    path: Path
    #: Each table's status, by dbt's unique id.
    tables: Mapping[str, str]
    #: How many windows and runs of dbt tests in the range have each status.
    checks: Mapping[str, int]
    open_incidents: int

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "path": str(self.path)}


def write_report(
    html: PathLike,
    *,
    select: Selectors = None,
    exclude: Selectors = None,
    start: Moment | None = None,
    end: Moment | None = None,
    as_of: Moment | None = None,
    with_rows: bool = False,
    **options: Unpack[ProjectOptions],
) -> ReportResult:
    """Write the monitoring report as one offline file, as `dq report` does. The warehouse is not read."""
    project = Project(**options, clock=parse_moment(as_of, UTC, "--as-of") if as_of else None)
    check_moments(start, end)
    project.file  # noqa: B018 - in the wrong folder, "the history is empty" would mislead
    with Store(project.store_url) as store:
        content = (
            ReportContent(project, store, start, end, with_rows=with_rows)
            if store.prepare(create=False)
            else None
        )
        if content is None or content.is_empty:
            raise StoreError(
                f"The history of the target '{project.environment}' is empty, so there is nothing to report. "
                "`dq run` fills it; --target and --store choose another."
            )
        known, chosen = content.table_ids(), selected_ids(project, select, exclude)
        if not (table_ids := known if chosen is None else known & chosen):
            raise SettingsError(
                f"No {'' if chosen is None else 'selected '}table is monitored, or has dbt test results or an incident."
            )
        data = content.to_dict(table_ids)
    title = f"Data quality of {data['project'] or 'the project'}"
    replace_file(
        Path(html), document(title, "report/main.js", ["report/report.css", "report/table.css"], data)
    )
    tables = data["tables"]
    checks: Counter[str] = Counter()
    for table in tables:
        for counted in (table, *table["tests"]):
            checks.update(counted.get("counts"))
    return ReportResult(
        Path(html).resolve(),
        {table["id"]: table["status"] for table in tables},
        dict(checks),
        sum(not incident["resolvedAt"] for table in tables for incident in table["incidents"]),
    )
