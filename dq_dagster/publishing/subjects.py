"""A table of the history, as the published rows name it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

from dq_dagster.project.config.settings import TableSettings
from dq_dagster.project.project import Project
from dq_dagster.publishing.places import parts_of
from dq_dagster.warehouse.blocks import Hashes


@dataclass(frozen=True)
class PublishedTable:
    id: str
    #: Its database, schema and name in the warehouse. A table that has left the project has only its dbt name.
    parts: tuple[str, ...]
    #: None if it is not monitored.
    settings: TableSettings | None

    @property
    def quoted(self) -> str:
        return ".".join('"' + part.replace('"', '""') + '"' for part in self.parts)

    @property
    def plain(self) -> str:
        return ".".join(self.parts)

    @property
    def name_schema_database(self) -> tuple[str | None, ...]:
        return (*reversed(self.parts), None, None)[:3]

    @property
    def detector(self) -> dict[str, Any]:
        if self.settings is None:
            return {}
        return {"name": "auto", **self.settings.anomaly_detector.model_dump(exclude_none=True)}

    @property
    def is_muted(self) -> bool:
        return bool(self.settings and self.settings.muted)


class PublishedTables(dict[str, PublishedTable]):
    """The tables by their ids. Each is looked up when it is first needed."""

    def __init__(self, project: Project) -> None:
        self._nodes = project.manifest.tables
        tables = project.all_monitored_tables()
        self._settings = {table.id: table.settings for table in tables}
        #: Also those whose settings are wrong, so that their status is published.
        self.monitored = [self[table.id] for table in tables if self._nodes[table.id].get("relation_name")]

    def __missing__(self, table_id: str) -> PublishedTable:
        relation = self._nodes.get(table_id, {}).get("relation_name")
        parts = parts_of(relation) if relation else (table_id.split(".", 2)[-1],)
        return self.setdefault(table_id, PublishedTable(table_id, parts, self._settings.get(table_id)))


def row_id(*key: object) -> str:
    """A row's id, which is the same each time that the row is published."""
    return hashlib.md5(join_key(*key).encode(), usedforsecurity=False).hexdigest()


def row_ids(before: Sequence[object], middles: list[str], after: Sequence[object] = ()) -> Hashes:
    """The `row_id` of many keys that differ only in the middle. `join_key` gives the middles."""
    return Hashes(join_key(*before, ""), middles, join_key("", *after))


def join_key(*key: object) -> str:
    return "\0".join(map(str, key)).encode(errors="replace").decode()


def in_utc(moment: datetime) -> datetime:
    """The time in UTC and without a zone, as re_data's timestamps are."""
    return moment.astimezone(timezone.utc).replace(tzinfo=None, microsecond=0)
