"""Finding what a setting names in a table: a column, a field of a struct or of JSON, or an SQL expression."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dq_dagster.errors import SettingsError, WarehouseError, unknown
from dq_dagster.project.time_filter import enclosed
from dq_dagster.warehouse.connection import Warehouse
from dq_dagster.warehouse.execution import Cancelled, TimedOut
from dq_dagster.warehouse.types import Column, Columns, Kind

_NAME = r'\w+|"[^"]+"|`[^`]+`'
_PATH = re.compile(rf"(?:{_NAME})(?:\.(?:{_NAME}))*")
#: Each engine escapes these differently in a JSON path, and some cannot.
_NOT_IN_A_KEY = re.compile(r"""['"\\]""")


class Fields:
    """The values of a table's rows that can be measured. Nothing here reads a row.

    Each is a `Column`, which every method of the `Dialect` takes. `Dialect.sql_of` gives its bare SQL.

    Example:
        >>> fields = Fields(warehouse, relation, warehouse.columns(relation))
        >>> fields.find("address.city").kind
        <Kind.TEXT: 'text'>
    """

    def __init__(self, warehouse: Warehouse, relation: str, columns: Columns) -> None:
        self._warehouse, self._dialect, self._columns = warehouse, warehouse.dialect, columns
        self._source = warehouse.dialect.source(relation)
        self._members: dict[Column, Columns] = {}

    def find(self, written: str, *, expressions: bool = True) -> Column:
        """What a user's text stands for. A real column wins over a field, and a field over an expression.

        Raises:
            SettingsError: It is none of the three, or is an expression although `expressions` is false.
        """
        written = written.strip()
        if column := self._columns.find(written):
            return column
        if _PATH.fullmatch(written):
            return self._follow(re.findall(_NAME, written))
        if all(self._columns.find(part.strip()) for part in written.split(",")):
            raise SettingsError(f"'{written}' names several columns. Write them as a list: [{written}].")
        if not expressions:
            raise SettingsError(unknown("column", written, self._columns.names))
        return self._evaluate(written)

    def leaves(self, column: Column) -> Iterator[Column]:
        """The fields of a struct at any depth, other than those that are structs. Any other column has none."""
        for member in self._members_of(column).all:
            field = self._field(column, member)
            if self._members_of(field).all:
                yield from self.leaves(field)
            elif not self._columns.find(field.name):
                yield field

    def _follow(self, steps: Sequence[str]) -> Column:
        # The column's own name may hold dots, so the longest one is tried first.
        for length in range(len(steps) - 1, 0, -1):
            if column := self._columns.find(".".join(steps[:length])):
                return self._descend(column, steps[length:])
        raise SettingsError(unknown("column", _unquote(steps[0]), self._columns.names))

    def _descend(self, column: Column, steps: Sequence[str]) -> Column:
        if not steps:
            return column
        members = self._members_of(column)
        if member := members.find(steps[0]):
            return self._descend(self._field(column, member), steps[1:])
        if members.all:
            raise SettingsError(f"{column.name}: {unknown('field', _unquote(steps[0]), members.names)}")
        keys = [_unquote(step) for step in steps]
        if any(map(_NOT_IN_A_KEY.search, keys)):
            raise SettingsError(f"{column.name}: a key with a quote or a backslash needs an SQL expression.")
        if sql := self._dialect.json_field(column, keys):
            return Column(".".join([column.name, *steps]), "text", Kind.TEXT, sql=sql, is_from_json=True)
        raise SettingsError(f"{column.name} is {column.type}, which has no field '{keys[0]}'.")

    def _members_of(self, column: Column) -> Columns:
        if column not in self._members:
            self._members[column] = self._warehouse.members_of(column, self._source)
        return self._members[column]

    def _field(self, struct: Column, member: Column) -> Column:
        sql = self._dialect.struct_field(struct, member.name)
        return replace(member, name=f"{struct.name}.{member.name}", nullable=True, sql=sql)

    def _evaluate(self, expression: str) -> Column:
        sql = enclosed(expression)
        if _reads_a_table(sql, self._dialect.name):
            raise SettingsError(
                f"'{expression}' may read only its own row. Join the other table in a model, and use that column."
            )
        try:
            return replace(self._warehouse.column_of(sql, self._source), name=expression, sql=sql)
        except (Cancelled, TimedOut):
            raise
        except WarehouseError as error:
            problem = unknown("column", expression, self._columns.names)
            raise SettingsError(f"{problem} As an SQL expression it fails too: {error}") from None


def _reads_a_table(sql: str, engine: str) -> bool:
    """Whether it may do so. The values would then be out of reach of this table's privacy settings."""
    if not re.search(r"(?i)\b(select|from|table)\b", sql):
        return False
    # It is slow to import, and few expressions need it.
    import sqlglot

    try:
        return sqlglot.parse_one(sql, dialect=engine).find(sqlglot.exp.Table) is not None
    except sqlglot.errors.SqlglotError:
        return True


def _unquote(name: str) -> str:
    return name[1:-1] if name[0] in '"`' else name
