"""A table's settings as a row, in the JSON shapes that re_data gave them."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from dq_dagster.monitoring.metrics.plan import known_groups
from dq_dagster.project.config.owners import Owners
from dq_dagster.project.config.settings import MetricGroup, MetricRequest, TableSettings
from dq_dagster.project.project import Project
from dq_dagster.publishing.subjects import PublishedTable
from dq_dagster.warehouse.connection import Row


def settings_row(project: Project, owners: Owners, subject: PublishedTable) -> Row:
    settings = subject.settings or TableSettings()
    extras = {
        "table": _as_written(settings.metrics.table),
        "column": {name: _as_written(requests) for name, requests in settings.metrics.column.items()},
    }
    names = project.settings.default_metrics if settings.metrics_groups is None else settings.metrics_groups
    groups = [group for name, group in known_groups(project.settings).items() if name in names]
    members = {
        member.identifier: {
            "notify_channel": member.kind.partition("_")[0],
            "owner": owners.team_of(member, settings.owners),
            "name": member.name,
        }
        for member in owners.of(project.manifest.tables[subject.id])
        if member.kind != "name"
    }
    metrics = {"group": _unite_groups(groups), "additional": extras}
    as_json: list[object] = [names, extras, metrics, settings.columns or [], subject.detector, members]
    return *subject.name_schema_database, settings.time_filter, *(json.dumps(x, default=str) for x in as_json)


def _unite_groups(groups: Sequence[MetricGroup]) -> dict[str, Any]:
    by_type: dict[str, list[MetricRequest]] = {}
    for group in groups:
        for kind, requests in group.column or ():
            by_type.setdefault(kind, []).extend(requests)
    return {
        "table": _as_written(request for group in groups for request in group.table),
        "column": {kind: _as_written(requests) for kind, requests in by_type.items() if requests},
    }


def _as_written(requests: Iterable[MetricRequest]) -> list[Any]:
    return [each.name if each.parameters is None else {each.name: each.parameters} for each in requests]
