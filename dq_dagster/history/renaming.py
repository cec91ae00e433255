"""Moving all that is stored of a table to its new name."""

import json
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Table, exists

from dq_dagster.history import schema
from dq_dagster.history.section import Section

#: The columns whose JSON names a table or a definition.
_JSON_COLUMNS = (
    *(schema.windows.c.findings, schema.table_values.c.body),
    *(schema.incidents.c.body, schema.notices.c.body, schema.messages.c.body),
)


@dataclass(frozen=True, kw_only=True)
class Rename:
    old_id: str
    new_id: str
    old_name: str
    new_name: str
    #: The relation is part of a definition, so the same settings have another digest after a rename.
    old_definition: str
    new_definition: str

    def rewrite(self, value: Any) -> Any:
        """Stored JSON with the new id, name and definition in place of the old."""
        if isinstance(value, dict):
            is_named = value.get("table_id") == self.old_id and "table" in value
            rewritten = {key: self.rewrite(item) for key, item in value.items()}
            return {**rewritten, "table": self.new_name} if is_named else rewritten
        if isinstance(value, list):
            # An incident's table is stored as a list that begins with its id and name.
            if value[:2] == [self.old_id, self.old_name]:
                return [self.new_id, self.new_name, *value[2:]]
            return [self.rewrite(item) for item in value]
        return {self.old_id: self.new_id, self.old_definition: self.new_definition}.get(value, value)


class Renaming(Section):
    def apply(self, rename: Rename) -> None:
        """Move all that is stored of a table to its new name.

        Where something is stored under both names, the new name's is kept, unless it is only a look-back window.
        """
        old_id, new_id, old, new = rename.old_id, rename.new_id, rename.old_definition, rename.new_definition
        self._move(schema.windows, {"table_id": old_id, "definition": old}, {"definition": new})
        self._drop_repeated_look_back(rename)
        keys = self._select(schema.table_values, schema.table_values.c.key).filter_by(table_id=old_id)
        for key in set(self._connection.scalars(keys)):
            self._move(schema.table_values, {"table_id": old_id, "key": key}, {"key": key.replace(old, new)})

        # A table has one open incident at most. One that stays behind is closed by the next run.
        is_open = schema.incidents.c.resolved_at.is_(None)
        has_open = self._rows(self._select(schema.incidents).filter_by(table_id=new_id).where(is_open))
        for table in schema.WITH_A_TABLE_ID:
            movable = [~is_open] if table is schema.incidents and has_open else []
            name = {"table_name": rename.new_name} if "table_name" in table.c else {}
            self._move(table, {"table_id": old_id}, {"table_id": new_id, **name}, *movable)
        for column in _JSON_COLUMNS:
            self._rewrite(column, rename)

    def _drop_repeated_look_back(self, rename: Rename) -> None:
        """Delete the new name's look-back windows that the old name has too.

        They were measured later, when the rows may have been gone.
        """
        new, old = schema.windows.c, schema.windows.alias().c
        same = (old[part.name] == part for part in schema.windows.primary_key if part is not new.table_id)
        look_back = self._delete(schema.windows).filter_by(table_id=rename.new_id, status=None)
        if rename.old_id != rename.new_id:
            self._connection.execute(look_back.where(exists().where(old.table_id == rename.old_id, *same)))

    def _move(self, table: Table, old: dict[str, str], new: dict[str, str], *conditions: Any) -> None:
        """Give new values to the rows that have the old ones. A row whose new key is taken is deleted."""
        if all(old.get(name) == value for name, value in new.items()):
            return
        key = table.primary_key.columns
        if any(name in key and old.get(name) != value for name, value in new.items()):
            other = table.alias()
            is_taken = exists().where(*(other.c[part.name] == new.get(part.name, part) for part in key))
            self._connection.execute(self._delete(table).filter_by(**old).where(is_taken))
        self._connection.execute(self._update(table).filter_by(**old).where(*conditions).values(new))

    def _rewrite(self, column: Any, rename: Rename) -> None:
        table, key = column.table, column.table.primary_key.columns
        if "table_id" in table.c:
            is_about = table.c.table_id == rename.new_id
        else:
            is_about = column.contains(json.dumps(rename.old_id, ensure_ascii=False), autoescape=True)
        for *values, text in self._rows(
            self._select(table, *key, column).where(is_about, column.is_not(None))
        ):
            same_row = (part == value for part, value in zip(key, values, strict=True))
            rewritten = json.dumps(rename.rewrite(json.loads(text)), ensure_ascii=False)
            self._connection.execute(table.update().where(*same_row).values({column: rewritten}))
