"""Writing to Redshift. Its COPY reads only from S3 and the like, so rows are inserted."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse.connection import Row
from dq_dagster.warehouse.engines.redshift import LONGEST_TEXT_BYTES, RedshiftWarehouse
from dq_dagster.warehouse.remote_writing import NOT_FINITE, RemoteWriter
from dq_dagster.warehouse.writer import Existing, Schema


class RedshiftWriter(RedshiftWarehouse, RemoteWriter):
    @contextmanager
    def transaction(self) -> Iterator[None]:
        """A real one. One thread writes, so the pool gives each statement the same connection."""
        #: The copy of each view that is taken over.
        self._views: dict[str, str] = {}
        self.execute("begin")
        try:
            with super().transaction():
                yield
        except BaseException:
            with suppress(WarehouseError):
                self.execute("rollback")
            raise
        self.execute("commit")

    def survey(self, schema: Schema) -> dict[str, Existing]:
        [(database,)] = self.execute("select current_database()")
        if schema.database and not self.dialect.same_name(schema.database, database):
            raise WarehouseError(
                f"The target connects to the database {database}, so nothing was written to {schema.database}. "
                "Choose another --schema or --target."
            )
        found: dict[str, Existing] = {}
        # A late-binding view has no columns here.
        for name, kind, column in self.execute(f"""
            select relname, relkind = 'v', attname
            from pg_catalog.pg_class as c
            join pg_catalog.pg_namespace as n on n.oid = relnamespace
            left join pg_catalog.pg_attribute on attrelid = c.oid and attnum > 0
            where {self._is_schema(schema)}"""):
            found.setdefault(self.folded(name), Existing(kind)).columns.add((column or "").lower())
        return found

    def create_schema(self, schema: Schema) -> None:
        # The information schema lists only those that the user owns.
        if not self.execute(f"select 1 from pg_catalog.pg_namespace where {self._is_schema(schema)}"):
            self.execute(f"create schema if not exists {self.dialect.quote(schema.name)}")

    def turn_into_table(self, schema: Schema, view: str, copy: str) -> None:
        if not self._views:
            self._last_step.append(self._replace_views)
        self._views[schema.table(self.dialect, view)] = schema.table(self.dialect, copy)

    def _replace_views(self) -> None:
        # Some are bound to others, and can be dropped only with them.
        self.execute(f"drop view {', '.join(self._views)}")
        for relation, copy in self._views.items():
            self.execute(f"create table {relation} (like {copy})")

    def spelt(self, row: Row) -> str:
        return super().spelt(tuple(_fitted(cell) if isinstance(cell, str) else cell for cell in row))

    def float_literal(self, number: float) -> str:
        return self.dialect.float_literal(NOT_FINITE.get(str(number), number))

    def folded(self, name: str) -> str:
        return name.lower()

    def _is_schema(self, schema: Schema) -> str:
        return f"lower(nspname) = {self.dialect.string(self.folded(schema.name))}"


def _fitted(text: str) -> str:
    """Cut to what a column holds, since one long value would fail the whole insert."""
    stored = text.replace("\0", "\ufffd").encode(errors="replace")
    if len(stored) <= LONGEST_TEXT_BYTES:
        return text
    return stored[: LONGEST_TEXT_BYTES - len("…".encode())].decode(errors="ignore") + "…"
