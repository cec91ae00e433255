"""Whose a history is: which project's, and measured in which warehouse."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from dq_dagster.errors import StoreError
from dq_dagster.history import schema
from dq_dagster.history.section import Section, adapter_for


class OtherWarehouse(StoreError):
    """The history was measured in another warehouse than the one that is connected."""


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
        """A file of the same name is this one, moved, unless this one is still there."""
        if self.location == other.location or (self.beside_store and self.beside_store == other.beside_store):
            return True
        if not (Path(self.location).is_absolute() and Path(other.location).is_absolute()):
            return False
        paths = [
            self.location,
            *([store_folder / self.beside_store] if store_folder and self.beside_store else []),
        ]
        return Path(self.location).name == Path(other.location).name and not any(map(os.path.exists, paths))


class HistoryIdentity(NamedTuple):
    #: Text that no other history has, not even one that is made anew for the same project.
    key: str
    #: It was begun in format 0003, which had no key to publish.
    is_upgraded: bool
    #: Each is an address of the same warehouse. There is none before the first run.
    warehouses: tuple[KnownWarehouse, ...]


class Ownership(Section):
    def read(self) -> HistoryIdentity | None:
        """None if the history has not been registered."""
        for row in self._rows(self._select(schema.histories)):
            warehouses = adapter_for(tuple[KnownWarehouse, ...]).validate_json(row.warehouses)
            return HistoryIdentity(row.key, row.is_upgraded, warehouses)
        return None

    def set_warehouses(self, warehouses: Sequence[KnownWarehouse]) -> None:
        text = adapter_for(tuple[KnownWarehouse, ...]).dump_json(tuple(warehouses)).decode()
        self._connection.execute(self._update(schema.histories), {"warehouses": text})

    def register(self) -> None:
        known = self.read()
        if not (known and known.key):
            self._upsert(
                schema.histories, [{"key": uuid4().hex, "is_upgraded": bool(known), "warehouses": "[]"}]
            )
