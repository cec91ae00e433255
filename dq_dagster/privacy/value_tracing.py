"""Where private values go in a piece of SQL. When in doubt, they are taken to go there."""

import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from dq_dagster.privacy.policy import TablePolicy
from dq_dagster.project.lineage.names import mentioned_in
from dq_dagster.project.lineage.shapes import ALIAS, OUTSIDE, Shape, rough_shape_of
from dq_dagster.project.lineage.sql_trees import THIS, UNLISTED

#: With these, a value can change its column although the code names neither the old one nor the new.
_MOVES_VALUES = re.compile(r"(?i)\b(union|pivot|columns\s*\(|lambda|todf)")


class InputTable(NamedTuple):
    #: Its name in the warehouse.
    name: str
    #: In lower case and in order. None if they are not known.
    columns: Sequence[str] | None
    policy: TablePolicy


@dataclass(frozen=True)
class Flow:
    """One query, and the tables that it reads by their ids."""

    #: None for code that is no SQL.
    sql: str | None
    engine: str
    inputs: Mapping[str, InputTable]
    #: These are private in any table that the query reads, and as any alias in it.
    own_names: Set[str] = frozenset()
    #: These are private as an alias, and in a table that is not among the inputs.
    inherited_names: Set[str] = frozenset()
    #: Those of the table that the query fills, which an incremental model may read. None if they are not known.
    own_columns: Sequence[str] | None = None

    @cached_property
    def shape(self) -> Shape | None:
        tables = {
            key: {name: name for name in table.columns or [*sorted(table.policy.private), UNLISTED]}
            for key, table in self.inputs.items()
        }
        if THIS in (self.sql or ""):
            tables[THIS] = {name: name for name in self.own_columns or [UNLISTED]}
        return rough_shape_of(self.sql, self.engine, tables) if self.sql else None

    @property
    def outputs(self) -> list[str] | None:
        """The query's columns, if they are all known."""
        shape = self.shape
        return list(shape.columns) if shape and shape.is_exact and UNLISTED not in shape.columns else None

    @cached_property
    def carried(self) -> dict[str, list[str]]:
        """For each column of the query, the private columns whose values can show in it."""
        formulas = self.shape.columns if self.shape else {}
        # An incremental model can read its own private columns back from `this`, and pass them on to others.
        read_back: set[tuple[str, str]] = set()
        while True:
            carried = {
                name: sorted(
                    {each[1] for each in formula.carried if each in read_back or self._is_private(*each)}
                )
                for name, formula in formulas.items()
            }
            filled = {(THIS, name) for name in carried if carried[name]}
            if filled == read_back:
                return carried
            read_back = filled

    def reads_private(self, code: str) -> bool:
        """Whether a private value can enter the query at all. `code` is all that its SQL came from."""
        inputs = self.inputs.values()
        return any(table.policy.has_private for table in inputs) or bool(mentioned_in(code, self.own_names))

    @property
    def names_read(self) -> set[str]:
        """Every column and alias whose values reach the result."""
        formulas = self.shape.columns.values() if self.shape else ()
        return {column for formula in formulas for _, column in formula.carried}

    @property
    def passes_unlisted(self) -> bool:
        """Whether the columns that the query does not name are public ones, which a star passes on."""
        return bool(self.shape and self.shape.is_exact) and self.carried.get(UNLISTED) == []

    def public_among(self, columns: Sequence[str], code: str) -> set[str]:
        """Those of a built table's columns that can hold no private value. `code` is all that its SQL came from."""
        shape, public = self.shape, set()
        by_position = list(self.carried) if len(self.carried) == len(columns) else []
        for at, name in enumerate(columns):
            # Each engine has its own name for a column without an alias.
            is_unnamed = name not in self.carried and by_position and by_position[at].startswith("_col_")
            carried = self.carried.get(by_position[at] if is_unnamed else name)
            if shape and carried is not None:
                # An expression that stands for several columns could have taken this one's name.
                is_public = not carried and (
                    shape.is_exact or bool(by_position) or self._is_public_input(name)
                )
            elif shape and not shape.is_exact:
                is_public = False
            else:
                is_public = self.passes_unlisted or self._is_untouched(name, code)
            if is_public:
                public.add(name)
        return public

    def _is_public_input(self, name: str) -> bool:
        """Whether an input has a public column of this name, or may have, and none has a private one."""
        having = [
            table
            for table in self.inputs.values()
            if (name in table.columns if table.columns else self.sql is not None)
        ]
        return bool(having) and not any(table.policy.hides(name) for table in having)

    def _is_untouched(self, name: str, code: str) -> bool:
        """Code that cannot be followed may have put anything into a column that it names."""
        text = f"{code} {self.sql or ''}"
        return (
            self._is_public_input(name) and not mentioned_in(text, [name]) and not _MOVES_VALUES.search(text)
        )

    def describe_exposure(self) -> str | None:
        """Why the query's values may be private, or None if they are not."""
        carried = [name for names in self.carried.values() for name in names]
        if self.shape and not carried:
            return None
        if not (self.shape and self.shape.is_exact):
            private = {name for table in self.inputs.values() for name in table.policy.private}
            carried = sorted(mentioned_in(self.sql or "", private))
        if carried and carried[0] != UNLISTED:
            return f"{carried[0]} is private"
        return "its SQL cannot be followed, and the table has a column that is private"

    def _is_private(self, table: str, column: str) -> bool:
        if column in self.own_names or (table in (OUTSIDE, ALIAS, THIS) and column in self.inherited_names):
            return True
        if table == OUTSIDE:
            return column == UNLISTED or self._names_a_private_table
        return table in self.inputs and self.inputs[table].policy.hides(column)

    @cached_property
    def _names_a_private_table(self) -> bool:
        """Whether one is written out by hand, in which case its columns cannot be told from each other."""
        rest = re.sub("|".join(map(re.escape, self.inputs)) or "^", "", self.sql or "")
        return bool(
            mentioned_in(rest, (table.name for table in self.inputs.values() if table.policy.has_private))
        )
