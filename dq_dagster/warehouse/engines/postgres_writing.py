"""Writing to Postgres."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from dq_dagster.warehouse.connection import Row
from dq_dagster.warehouse.engines.postgres import PostgresWarehouse, fetch
from dq_dagster.warehouse.writer import Schema, TableColumns, Writer, as_csv

#: Any number will do, as long as every writer uses the same one.
_ADVISORY_LOCK = 0x64715F7772697465


class PostgresWriter(PostgresWarehouse, Writer):
    @contextmanager
    def transaction(self) -> Iterator[None]:
        # Closing the connection rolls back whatever was not committed.
        with self._cursor() as self._writing:
            self.execute("begin isolation level read committed read write")
            self.execute(f"select pg_advisory_xact_lock({_ADVISORY_LOCK})")
            yield
            self.execute("commit")

    def execute(self, sql: str) -> list[Row]:
        return self._send(sql, fetch, self._writing).rows

    def load(self, relation: str, columns: TableColumns, rows: Iterable[Row]) -> None:
        with as_csv(columns, rows) as file, file.open("rb") as stream:
            self._send(
                f"copy {relation} ({self.names(columns)}) from stdin (format csv)",
                lambda cursor, tagged: cursor.copy_expert(tagged, stream, size=1 << 18),
                self._writing,
            )

    def turn_into_table(self, schema: Schema, view: str, copy: str) -> None:
        """Views and grants are tied to the old view itself and not to its name, so they are made again.

        What cannot be, such as a materialized view or another role's, keeps the old view, which then shows the table.
        """
        relation, aside = schema.table(self.dialect, view), f"{view}_dq_old"
        old = f"{self.dialect.string(relation)}::regclass"
        remakes = self.execute(f"""
            select distinct format(
                'create or replace view %s %s as %s', reader.oid::regclass,
                'with (' || array_to_string(reader.reloptions, ', ') || ')', pg_get_viewdef(reader.oid)
            )
            from pg_depend
            join pg_rewrite on pg_rewrite.oid = objid and classid = 'pg_rewrite'::regclass
            join pg_class reader on reader.oid = ev_class
            where refobjid = {old} and reader.oid <> {old} and reader.relkind = 'v'
                and pg_has_role(reader.relowner, 'usage')
            union all
            select format(
                'grant select %s on %s to %s %s', '(' || quote_ident(attname) || ')', {old},
                case when grantee = 0 then 'public' else grantee::regrole::text end,
                case when is_grantable then 'with grant option' end
            )
            from (
                select null as attname, coalesce(relacl, acldefault('r', relowner)) as acl
                from pg_class where oid = {old}
                union all
                select attname::text, attacl from pg_attribute where attrelid = {old}
            ) rights, aclexplode(acl)
            where privilege_type = 'SELECT'""")
        self.execute(f"alter view {relation} rename to {self.dialect.quote(aside)}")
        self.execute(f"create table {relation} (like {schema.table(self.dialect, copy)})")
        for (statement,) in remakes:
            self.execute(statement)
        renamed = schema.table(self.dialect, aside)
        self.execute(f"create or replace view {renamed} as select * from {relation}")
        drop = f"begin drop view {renamed}; exception when dependent_objects_still_exist then null; end"
        self.execute(f"do {self.dialect.string(drop)}")
