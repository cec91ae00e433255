"""Whose a history is: which project's, and measured in which warehouse."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from sqlalchemy import Table, select, union

from dq_dagster.history import schema
from dq_dagster.history.outbox import Outbox
from dq_dagster.history.section import Section
from dq_dagster.model.serializing import adapter_for


class KnownWarehouse(NamedTuple):
    #: A server's address or a file's path. It holds no user and no secret.
    location: str
    #: A file's path from the folder of a SQLite store. It stays the same when the two are moved or copied together.
    beside_store: str | None = None

    @classmethod
    def at(cls, location: str, store_folder: Path | None) -> "KnownWarehouse":
        if store_folder and Path(location).is_absolute() and Path(location).drive == store_folder.drive:
            return cls(location, os.path.relpath(location, store_folder))
        return cls(location)

    def is_same_as(self, other: "KnownWarehouse", store_folder: Path | None) -> bool:
        """Whether another warehouse is this one.

        A file of the same name counts as this one moved, if this one is gone.
        """
        if self.location == other.location or (self.beside_store and self.beside_store == other.beside_store):
            return True
        if not (Path(self.location).is_absolute() and Path(other.location).is_absolute()):
            return False
        paths = [Path(self.location)]
        if store_folder and self.beside_store:
            paths.append(store_folder / self.beside_store)
        return paths[0].name == Path(other.location).name and not any(map(os.path.exists, paths))


class HistoryIdentity(NamedTuple):
    #: Text that no other history has, not even one that is made anew for the same project.
    key: str
    #: It was begun in format 0003, which had no key to publish.
    is_upgraded: bool
    #: Each is an address of the same warehouse. There is none before the first run.
    warehouses: tuple[KnownWarehouse, ...]


class Ownership(Section):
    def read(self) -> HistoryIdentity | None:
        """Which history this is, and of which warehouses. None if it has not been registered."""
        for row in self._rows(self._select(schema.histories)):
            warehouses = adapter_for(tuple[KnownWarehouse, ...]).validate_json(row.warehouses)
            return HistoryIdentity(row.key, row.is_upgraded, warehouses)
        return None

    def set_warehouses(self, warehouses: Sequence[KnownWarehouse]) -> None:
        text = adapter_for(tuple[KnownWarehouse, ...]).dump_json(tuple(warehouses)).decode()
        self._connection.execute(self._update(schema.histories), {"warehouses": text})

    def has_unclaimed(self, environment: str) -> bool:
        """Whether rows of format 0003 are left.

        It kept all projects' rows under their target's name, for each to claim.
        """
        return bool(self._rows(select(schema.histories).filter_by(history=environment)))

    def register(self, environment: str, has_package: Callable[[str], bool]) -> None:
        """Give a new history its key, and the unclaimed rows about the tables of its project's packages."""
        if self.read():
            return
        is_upgraded = self.has_unclaimed(environment)
        self._upsert(schema.histories, [{"key": uuid4().hex, "is_upgraded": is_upgraded, "warehouses": "[]"}])
        if not is_upgraded:
            return
        queries = (
            select(table.c.table_id).filter_by(history=environment) for table in schema.WITH_A_TABLE_ID
        )
        unclaimed: set[str] = set(self._connection.scalars(union(*queries)))
        # dbt's ids have the form model.package.name.
        own = {table_id for table_id in unclaimed if has_package(table_id.split(".")[1])}
        for table in schema.WITH_A_TABLE_ID:
            self._claim(table, environment, table.c.table_id.in_(own))
        self._claim_alerts(environment)
        if own == unclaimed:
            for table in (schema.histories, schema.positions):
                self._connection.execute(table.delete().filter_by(history=environment))

    def _claim_alerts(self, environment: str) -> None:
        """The notices and messages about the incidents that have been claimed."""
        incident_ids = set(self._connection.scalars(self._select(schema.incidents, schema.incidents.c.id)))
        for table in (schema.notices, schema.messages):
            for row in self._rows(select(table.c.id, table.c.body).filter_by(history=environment)):
                stored = json.loads(row.body)
                if any(notice["incident_id"] in incident_ids for notice in stored.get("notices", [stored])):
                    self._claim(table, environment, table.c.id == row.id)

        # Each project's readers go on from where the shared ones had got to.
        shared = self._rows(select(schema.positions).filter_by(history=environment))
        self._upsert(schema.positions, [row._asdict() for row in shared])
        notice_ids = set(self._connection.scalars(self._select(schema.notices, schema.notices.c.id)))
        outbox = Outbox(self._connection, self._history)
        for destination, position in outbox.positions().items():
            held = [number for number in position.held if number in notice_ids]
            outbox.set_position(destination, replace(position, held=held, owed=position.owed & incident_ids))

    def _claim(self, table: Table, environment: str, *conditions: Any) -> None:
        statement = table.update().where(table.c.history == environment, *conditions)
        self._connection.execute(statement.values(history=self._history))
