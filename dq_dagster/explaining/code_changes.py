"""Which changes between two states of the code can alter a finding."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

from dq_dagster.project.artifacts.code import is_harmless_change, source_of
from dq_dagster.project.artifacts.code_parts import CodeParts, Parts
from dq_dagster.project.artifacts.manifest import materialization, reachable
from dq_dagster.project.lineage.effects import AFTER, BEFORE, Effect, Effects, OwnChange
from dq_dagster.project.lineage.model_code import ModelCode
from dq_dagster.project.lineage.names import mentioned_in
from dq_dagster.project.lineage.reach import upstream_of

#: Gives a table's columns in the warehouse, by its id; none if they cannot be read.
ColumnsOf = Callable[[str], Sequence[str]]

_TOKEN = re.compile(r"""--[^\n]*|/\*.*?\*/|\{#.*?#\}|('[^']*'|"[^"]*")|(\w+|\S)""", re.DOTALL)


@dataclass(frozen=True)
class Dependence:
    """What a finding was measured from."""

    table_id: str
    #: The series' column or expression. None if it reads no column, or may read any.
    column: str | None
    reads_any_column: bool
    #: The SQL that decides which rows were measured: the time filter, `dq_where` and the segment's columns.
    row_filter: str


class CodeChanges:
    """The changes between two states of the code. SQL is read only as far as a finding needs it."""

    def __init__(self, code: CodeParts, sides: tuple[Parts, Parts], columns_of: ColumnsOf) -> None:
        """`sides` is the code before and after."""
        self._code, self._sides, self._columns_of = code, sides, columns_of
        self._manifest = code.project.manifest
        projects = [code.as_project(parts) for parts in sides]
        self._manifests = [project.manifest for project in projects]
        self._model_code = [ModelCode(project, columns_of) for project in projects]
        self._render, self._own_change = cache(self._render_versions), cache(self._compare)

    @cached_property
    def changed_parts(self) -> dict[str, list[str]]:
        """By table id, those of its parts that differ in any way."""
        before, after = self._sides
        var_names = {part.removeprefix("var.") for part in (*before, *after) if part.startswith("var.")}
        changed = {
            key: [part for part in self._code.used_by(key, var_names) if before.get(part) != after.get(part)]
            for key in self._manifest.tables
        }
        return {key: parts for key, parts in changed.items() if parts}

    def find_altering(self, dependence: Dependence) -> dict[str, str | None]:
        """By the id of each table whose change can reach the finding, the column that it can alter.

        The column is None for a change that decides which rows there are. The most direct changes come first.
        """
        table_id = dependence.table_id
        lineage = {table_id, *upstream_of(self._manifest, self._manifest.tables[table_id])}
        if all(self._own_change(key) == "none" for key in lineage):
            return {}
        found: dict[str, str | None] = {}
        for effects in self._effects:
            for changed_tables, column in _ways_to_alter(effects.on(table_id), dependence):
                found |= {key: column for key in sorted(changed_tables) if key not in found}
        return found

    @cached_property
    def _effects(self) -> list[Effects]:
        """The effects on a full refresh, and those on an incremental run if any model has one."""
        affected = reachable(self.changed_parts, self._manifest.children.__getitem__)
        has_increments = any(materialization(self._manifest.tables[key]) == "incremental" for key in affected)
        return [
            Effects(
                self._manifests,
                affected,
                self._own_change,
                partial(self._sql, version),
                lambda key: [self._columns_of(key)] * 2,
            )
            for version in ((0, -1) if has_increments else (0,))
        ]

    def _compare(self, key: str) -> OwnChange:
        if key not in self.changed_parts:
            return "none"
        before, after = (manifest.tables.get(key) for manifest in self._manifests)
        if before is None or after is None or after["resource_type"] in ("seed", "source"):
            return "rows"
        configs = before["config"], after["config"]
        names = {*configs[BEFORE], *configs[AFTER]}
        if not all(is_harmless_change(name, *(config.get(name) for config in configs)) for name in names):
            return "unknown"
        sql_before, sql_after = self._render(key, BEFORE), self._render(key, AFTER)
        if sql_before and sql_after:
            return "none" if _read_tokens(sql_before) == _read_tokens(sql_after) else "sql"
        is_alike = _read_tokens(self._sources(key, BEFORE)) == _read_tokens(self._sources(key, AFTER))
        return "none" if is_alike else "unknown"

    def _sources(self, key: str, side: int) -> Iterator[str]:
        """The text of each changed part of a table, for code that cannot be rendered."""
        manifest = self._manifests[side]
        for part in self.changed_parts[key]:
            node = manifest.tables.get(part) or manifest.raw["macros"].get(part)
            yield source_of(node) if node else self._sides[side].get(part, "")

    def _sql(self, version: int, key: str, side: int) -> str | None:
        if rendered := self._render(key, side):
            return rendered[version]
        # dbt's compiled SQL is today's, so it can stand in only for code that has not changed.
        node = self._manifests[side].tables[key]
        return self._model_code[side].compiled(node) if self._own_change(key) == "none" else None

    def _render_versions(self, key: str, side: int) -> Sequence[str] | None:
        return self._model_code[side].render_versions(self._manifests[side].tables[key])


def _ways_to_alter(effect: Effect, dependence: Dependence) -> Iterator[tuple[set[str], str | None]]:
    columns = {**effect.added, **effect.columns}
    if dependence.reads_any_column:
        yield from ((changed_tables, name) for name, changed_tables in columns.items())
    for name in sorted(mentioned_in(dependence.column or "", columns)):
        yield columns[name], dependence.column
    for name in sorted(mentioned_in(dependence.row_filter, columns)):
        yield columns[name], name
    yield effect.rows, None
    yield effect.unknown, dependence.column


def _read_tokens(texts: Iterable[str]) -> list[str]:
    """What is left of code without its comments, its layout and the case of its words."""
    tokens = (token for text in texts for token in _TOKEN.findall(text))
    return [quoted or word.lower() for quoted, word in tokens if quoted or word]
