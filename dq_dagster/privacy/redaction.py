"""The history keeps what was stored before a column became private. The report must not show it."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from dq_dagster.model.incident import Problem
from dq_dagster.model.results import Finding
from dq_dagster.model.sample import JsonRows
from dq_dagster.model.window import Series, StoredColumn
from dq_dagster.monitoring.metrics.builtin import FRESHNESS, METRICS
from dq_dagster.privacy.declarations import PrivateNames
from dq_dagster.privacy.value_flow import mentioned_in
from dq_dagster.rendering.sentences import series_label


def private_now(names: PrivateNames | None, columns: Sequence[StoredColumn]) -> set[str]:
    """In lower case. Of a table that has left the project nothing is known, so all of it counts as private."""
    if names is None:
        return {column.name.lower() for column in columns}
    return {*names.all, *(column.name.lower() for column in columns if column.private_as)}


class Redactor:
    """What one table may show.

    The SQL of a custom metric cannot be had without the warehouse, so beside private columns only the `vetted`
    ones are shown: those that a run has measured since the last column became private.
    """

    def __init__(
        self, private: set[str], time_filter: str | None, vetted: Collection[Series], stored: Iterable[Series]
    ) -> None:
        self._private, self._vetted = private, vetted
        self._time_is_private = bool(mentioned_in(time_filter or "", private))
        self.withheld = {series[:2] for series in stored if not self.shows(series)}

    def shows(self, series: Series) -> bool:
        metric = METRICS.get(series.metric)
        if metric is None:
            return not self._private or series in self._vetted
        if metric is FRESHNESS:
            return not self._time_is_private
        return metric.is_count_or_rate or not self.is_private([series.column or ""])

    def is_private(self, columns: Iterable[str]) -> bool:
        return any(column.lower() in self._private for column in columns)

    def finding(self, finding: Finding) -> Finding:
        if finding.kind not in ("anomaly", "rule") or finding.metric is None:
            return finding
        subject = (finding.column, finding.metric)
        series = next((known for known in self._vetted if known[:2] == subject), Series(*subject))
        if (
            subject not in self.withheld
            and self.shows(series)
            and not self.is_private(finding.dimension or ())
        ):
            return finding
        what = "broke a rule" if finding.kind == "rule" else "was unusual"
        message = f"{series_label(*subject)} {what}; the values are left out, as they may be private"
        return replace(
            finding, message=message, dimension=None, value=None, expected_low=None, expected_high=None
        )

    def problem(self, problem: Problem) -> Problem:
        names_values = problem.also and any(map(self.is_private, problem.also.segments))
        return replace(
            problem,
            finding=self.finding(problem.finding),
            latest=problem.latest and self.finding(problem.latest),
            also=None if names_values else problem.also,
        )

    def rows(self, rows: JsonRows) -> JsonRows:
        return [{name: value for name, value in row.items() if not self.is_private([name])} for row in rows]
