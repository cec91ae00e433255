"""What each change in a diff can reach: columns, tables and exposures."""

from collections.abc import Callable, Mapping, Sequence

from dq_dagster.diffing.changes import UNKNOWN, changed_config
from dq_dagster.diffing.lineage import Lineage
from dq_dagster.diffing.measures import Both
from dq_dagster.diffing.results import Impact, ImpactKind
from dq_dagster.errors import DqError
from dq_dagster.project.artifacts.builds import Build
from dq_dagster.project.artifacts.code import is_harmless_change
from dq_dagster.project.jinja.model_sql import SqlRenderer
from dq_dagster.project.lineage.effects import AFTER, BEFORE, Effect, Effects, OwnChange, TracedSql
from dq_dagster.project.lineage.shapes import Shape
from dq_dagster.warehouse.connection import Warehouse


class Impacts:
    def __init__(
        self,
        lineage: Lineage,
        builds: Both[Build],
        warehouse: Warehouse,
        columns_of: Callable[[str], Both[Sequence[str]]],
        known: TracedSql | None = None,
    ) -> None:
        """`columns_of` gives a table's columns in the warehouse; none for a side that lacks it."""
        self._lineage, self._manifests = lineage, tuple(lineage.manifests)
        self._renderers = [SqlRenderer.naming_ids(build.project, warehouse) for build in builds]
        self._effects = Effects(
            self._manifests, lineage.affected, self._own_change, self._sql, columns_of, known
        )
        #: By cause, the tables that it reaches.
        self._reached: dict[str, dict[str, Effect]] = {}
        for key in sorted(lineage.affected):
            effect = self._effects.on(key)
            for cause in effect.causes:
                self._reached.setdefault(cause, {})[key] = effect

    def traced(self) -> TracedSql:
        return self._effects.traced.copy()

    def of(self, key: str) -> Impact:
        effect, nodes = self._effects.on(key), self._lineage.nodes
        reached = self._reached.get(key, {})
        readers = (nodes[child] for other in reached for child in self._lineage.children[other])
        return Impact(
            _kind_of(effect),
            columns=tuple(effect.columns),
            added_columns=tuple(effect.added),
            causes=tuple(
                sorted(nodes[cause].name for cause in effect.causes.union(*effect.added.values()) - {key})
            ),
            reaches={
                nodes[other].name: ()
                if key in found.rows or key in found.unknown
                else tuple(name for name, causes in found.columns.items() if key in causes)
                for other, found in sorted(reached.items())
                if other != key
            },
            exposures=tuple(sorted({node.name for node in readers if node.type == "exposure"})),
        )

    def renames(self, key: str) -> Mapping[str, str]:
        """Base name by current name, lower-cased, of the columns that kept their expression."""
        return self._effects.renames(key)

    def origins(self, key: str) -> dict[str, list[tuple[str, str]]] | None:
        """For each column, the (parent, column) pairs that it is made from. None if the SQL cannot be followed."""
        base, current = self.shapes(key)
        shape = base if self._lineage.nodes[key].change == "removed" else current
        if shape is None:
            return None
        # A shape knows a renamed column by its name in the base.
        names_now = {
            (parent, old): new
            for parent in self._lineage.parents[key]
            for new, old in self.renames(parent).items()
        }
        return {
            name: sorted(
                (table, names_now.get((table, column), column)) for table, column in formula.inputs if table
            )
            for name, formula in shape.columns.items()
        }

    def shapes(self, key: str) -> Both[Shape | None]:
        """Which of its parents' columns each column of a model is made from. None where that cannot be read."""
        return Both(self._effects.shape(key, BEFORE), self._effects.shape(key, AFTER))

    def _own_change(self, key: str) -> OwnChange:
        node = self._lineage.nodes[key]
        if node.change in ("added", "removed"):
            return "rows"
        if node.type in ("seed", "source"):
            return "none" if set(node.modified) <= {"config"} and self._is_harmless_config(key) else "rows"
        if UNKNOWN in node.modified or ("config" in node.modified and not self._is_harmless_config(key)):
            return "unknown"
        return "sql" if node.modified else "none"

    def _is_harmless_config(self, key: str) -> bool:
        changed = changed_config(self._lineage.manifests.map(lambda manifest: manifest.tables[key]))
        return all(is_harmless_change(name, *values) for name, values in changed.items())

    def _sql(self, key: str, side: int) -> str | None:
        changes, node = self._lineage.changes, self._manifests[side].tables[key]
        if key in self._manifests[1 - side].tables and (compiled := changes.compiled(key)):
            return tuple(compiled)[side]
        try:
            return self._renderers[side].model_sql(node)
        except DqError:
            return changes.compiled_with_ids(node) if node.get("compiled_code") else None


def _kind_of(effect: Effect) -> ImpactKind:
    found: dict[ImpactKind, object] = {
        "rows": effect.rows,
        "unknown": effect.unknown,
        "columns": effect.columns,
        "additive": effect.added,
    }
    return next((kind for kind, causes in found.items() if causes), "none")
