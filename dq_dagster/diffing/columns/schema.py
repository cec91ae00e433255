"""Which column on one side is which on the other."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from dq_dagster.diffing.measures import Both, ColumnChange
from dq_dagster.warehouse.types import Column, Columns

RenameEvidence = Literal["case", "sql", "values"]


@dataclass(frozen=True)
class Pairing:
    #: Each with the evidence, if its name changed.
    pairs: tuple[tuple[Both[Column], RenameEvidence | None], ...]
    removed: tuple[Column, ...]
    added: tuple[Column, ...]

    @classmethod
    def by_name(cls, columns: Both[Columns]) -> "Pairing":
        pairing = cls((), columns.base.all, columns.current.all)
        exact = {column.name: column for column in pairing.removed}
        pairing = pairing.joining(
            [Both(exact[column.name], column) for column in pairing.added if column.name in exact], None
        )
        return pairing.renaming(
            {column.name.lower(): column.name.lower() for column in pairing.added}, "case"
        )

    def renaming(self, base_names: Mapping[str, str], evidence: RenameEvidence) -> "Pairing":
        """Pair the columns that were renamed.

        `base_names` gives each one's old name by its new one, both in lower case.
        """
        free = {column.name.lower(): column for column in self.removed}
        found = ((free.pop(base_names.get(column.name.lower(), ""), None), column) for column in self.added)
        return self.joining([Both(base, current) for base, current in found if base], evidence)

    def joining(self, pairs: Sequence[Both[Column]], evidence: RenameEvidence | None) -> "Pairing":
        used = Both({pair.base for pair in pairs}, {pair.current for pair in pairs})
        return replace(
            self,
            pairs=(*self.pairs, *((pair, evidence) for pair in pairs)),
            removed=tuple(column for column in self.removed if column not in used.base),
            added=tuple(column for column in self.added if column not in used.current),
        )

    @property
    def is_open(self) -> bool:
        """Whether an added and a removed column may still turn out to be one that was renamed."""
        return bool(self.removed and self.added)

    def changes(self, *, one_engine: bool) -> Iterator[ColumnChange]:
        """The changes of schema.

        Two engines spell types and names differently, so between them only a type's kind counts.
        """
        for column in self.removed:
            yield ColumnChange("removed", column.name, base_type=column.type)
        for (base, current), evidence in self.pairs:
            if evidence and (one_engine or evidence != "case"):
                yield ColumnChange("renamed", current.name, base.name, current.type, base.type, evidence)
            if base.type != current.type if one_engine else base.kind is not current.kind:
                yield ColumnChange("retyped", current.name, base.name, current.type, base.type)
        for column in self.added:
            yield ColumnChange("added", column.name, type=column.type)
