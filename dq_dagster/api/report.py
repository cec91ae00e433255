"""The monitoring report."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from dq_dagster.api.options import ProjectOptions, Selectors, selected_ids
from dq_dagster.errors import SettingsError, StoreError
from dq_dagster.model.moments import UTC, Moment, parse_moment
from dq_dagster.model.serializing import to_json_fields
from dq_dagster.monitoring.windows.schedule import check_moments
from dq_dagster.privacy.screened_history import ScreenedHistory
from dq_dagster.project.context import RunContext
from dq_dagster.project.files import replace_file
from dq_dagster.project.project import PathLike
from dq_dagster.web.page import document
from dq_dagster.web.report.content import ReportContent


@dataclass(frozen=True)
class ReportResult:
    """What `write_report` wrote.

    Attributes:
        path: The HTML file.
        tables: Each table's status, by dbt's unique id.
        checks: How many windows and runs of dbt tests in the range have each status.
        open_incidents: How many of the tables have an open incident.

    Example:
        result = dq_dagster.write_report("report.html")
        print(result.path, result.tables)
    """

    path: Path
    tables: Mapping[str, str]
    checks: Mapping[str, int]
    open_incidents: int

    def to_dict(self) -> dict[str, Any]:
        """The result as `dq report --json` prints it."""
        return to_json_fields(self)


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
    """Write the monitoring report as one offline file, as `dq report` does. The warehouse is not read.

    Args:
        html: The file to write.
        select: dbt selectors of the tables to show. By default all are shown.
        exclude: dbt selectors of the tables to leave out.
        start: The start of the range to show. By default it is 90 days before the end.
        end: The end of that range, which is exclusive. By default it is now.
        as_of: The clock by which tables are overdue.
        with_rows: Whether to include the stored samples and the rows that failed dbt tests.
        **options: The project and its history, as in `monitor`.

    Returns:
        The file's path, and a summary of what it shows.

    Raises:
        StoreError: The history is empty.

    Example:
        dq_dagster.write_report("finance.html", select="tag:finance", project_dir="shop")
    """
    context = RunContext.of(**options, clock=parse_moment(as_of, UTC, "--as-of") if as_of else None)
    project = context.project
    check_moments(start, end)
    project.file  # noqa: B018 - in the wrong folder, "the history is empty" would mislead
    with ScreenedHistory.open(context, create=False) as history:
        content = ReportContent(context, history, start, end, with_rows=with_rows) if history.exists else None
        if content is None or content.is_empty:
            raise StoreError(
                f"The history of the target '{context.environment}' is empty, so there is nothing to report. "
                "`dq run` fills it; --target and --store choose another."
            )
        known, chosen = content.table_ids(), selected_ids(project, select, exclude)
        if not (table_ids := known if chosen is None else known & chosen):
            raise SettingsError(
                f"No {'' if chosen is None else 'selected '}table is monitored, or has dbt test results or an incident."
            )
        data = content.page_data(table_ids)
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
