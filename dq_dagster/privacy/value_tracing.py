"""Where private values go in a piece of SQL. When in doubt, they are taken to go there."""

import re
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from dq_dagster.privacy.policy import TablePolicy
from dq_dagster.project.lineage.names import mentioned_in
from dq_dagster.project.lineage.shapes import ALIAS, OUTSIDE, Shape, rough_shape_of
from dq_dagster.project.lineage.sql_trees import UNLISTED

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

    @cached_property
    def shape(self) -> Shape | None:
        tables = {
            key: {name: name for name in table.columns or [*sorted(table.policy.private), UNLISTED]}
            for key, table in self.inputs.items()
        }
        return rough_shape_of(self.sql, self.engine, tables) if self.sql else None

    @property
    def outputs(self) -> list[str] | None:
        """The query's columns, if they are all known."""
        shape = self.shape
        return list(shape.columns) if shape and shape.is_exact and UNLISTED not in shape.columns else None

    @cached_property
    def carried(self) -> dict[str, list[str]]:
        """For each column of the query, the private columns whose values can show in it."""
        return {
            name: sorted({column for table, column in formula.carried if self._is_private(table, column)})
            for name, formula in (self.shape.columns.items() if self.shape else ())
        }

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
                is_public = not carried and (shape.is_exact or self.is_public_input(name))
            elif shape and not shape.is_exact:
                is_public = False
            else:
                is_public = self.passes_unlisted or self._is_untouched(name, code)
            if is_public:
                public.add(name)
        return public

    def is_public_input(self, name: str) -> bool:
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
            self.is_public_input(name) and not mentioned_in(text, [name]) and not _MOVES_VALUES.search(text)
        )

    def _is_private(self, table: str, column: str) -> bool:
        if column in self.own_names or (table in (OUTSIDE, ALIAS) and column in self.inherited_names):
            return True
        if table == OUTSIDE:
            return column == UNLISTED or self._names_a_private_table
        return table != ALIAS and self.inputs[table].policy.hides(column)

    @cached_property
    def _names_a_private_table(self) -> bool:
        """Whether one is written out by hand, in which case its columns cannot be told from each other."""
        rest = re.sub("|".join(map(re.escape, self.inputs)) or "^", "", self.sql or "")
        return bool(
            mentioned_in(rest, (table.name for table in self.inputs.values() if table.policy.has_private))
        )


def describe_exposure(flow: Flow, private: Iterable[str]) -> str | None:
    """Why the query's values may be private, or None if they are not."""
    carried = [name for names in flow.carried.values() for name in names]
    if flow.shape and not carried:
        return None
    named = carried if flow.shape and flow.shape.is_exact else sorted(mentioned_in(flow.sql or "", private))
    if named and named[0] != UNLISTED:
        return f"{named[0]} is private"
    return "its SQL cannot be followed, and the table has a column that is private"
