"""Settings that would have no effect as they are written, wherever they stand."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from dq_dagster.errors import nearest, unknown
from dq_dagster.project.artifacts.manifest import TABLE_TYPES, Manifest, Node, dependencies, meta_of
from dq_dagster.project.config.property_files import dropped_settings
from dq_dagster.project.config.settings import PREFIXES, TableSettings
from dq_dagster.project.config.sources_on_disk import SourcesOnDisk
from dq_dagster.project.config.spelling import (
    PRIVATE,
    PRIVATE_COLUMNS,
    Attempt,
    attempts_below,
    attempts_in,
    buried_settings,
    is_list_of_names,
    may_hold_a_setting,
    where_it_belongs,
)
from dq_dagster.project.config.validation import as_list

_ON_TABLES = frozenset(f"{prefix}_{key}" for prefix in PREFIXES for key in TableSettings.model_fields)
_ON_COLUMNS = frozenset(f"{prefix}_{PRIVATE}" for prefix in PREFIXES)
#: Unlike owners, time filters and private columns, these are of use to monitoring alone.
_NEED_MONITORING = (
    *("dq_rules", "dq_metrics", "dq_dimensions", "dq_columns", "dq_metrics_groups", "dq_anomaly_detector"),
    *("dq_time_gradient", "dq_time_series_mode", "dq_holidays", "dq_blocking", "dq_watch_values"),
)
#: No other tool has these names, so beside dq_monitored they are ours even without their prefix.
_PLAINLY_OURS = (
    "time_filter",
    "time_gradient",
    "time_series_mode",
    "anomaly_detector",
    "metrics_groups",
    "diff_key",
)


@dataclass(frozen=True)
class Mistake:
    message: str
    is_about_privacy: bool


class Mistakes:
    """What is wrong with the spelling or the place of a project's settings. Their values are checked elsewhere."""

    def __init__(self, manifest: Manifest, project_file: Mapping[str, Any], directory: Path | None) -> None:
        self._manifest, self._file = manifest, project_file
        self._on_disk = SourcesOnDisk(directory, project_file) if directory else None
        self._known: dict[str, list[Mistake]] = {}

    def on(self, table_id: str) -> list[Mistake]:
        """The mistakes on a table, its columns, its tests and its folders. Those about privacy come first."""
        if table_id not in self._known:
            found = [*self._on_table(self._manifest.tables[table_id]), *self._elsewhere.get(table_id, ())]
            self._known[table_id] = sorted(found, key=lambda mistake: not mistake.is_about_privacy)
        return self._known[table_id]

    @property
    def of_no_table(self) -> list[Mistake]:
        """The mistakes that cannot be held against one table, and so stop a run."""
        return self._elsewhere.get(None, [])

    @property
    def of_missing_tables(self) -> dict[str, Mistake]:
        """The first mistake of each table or folder that has settings but does not exist, by its `kind.name`."""
        tables = self._manifest.tables
        return {key: found[0] for key, found in self._elsewhere.items() if key and key not in tables}

    def _on_table(self, node: Node) -> Iterator[Mistake]:
        meta, config = meta_of(node), node.get("config") or {}
        inherited = [*folder_settings(self._file, node), node.get("source_meta") or {}]
        yield from _mistakes_in(meta, _ON_TABLES)
        for place in (config, *inherited):
            yield from _mistakes_in(place, _ON_TABLES, skip=["meta", "column_types"])
        columns = node.get("columns") or {}
        for name, column in columns.items() if may_hold_a_setting(str(columns)) else ():
            lead = f"column {name}: "
            yield from _mistakes_in(meta_of(column), _ON_COLUMNS, lead)
            yield from _mistakes_in(column.get("config"), _ON_COLUMNS, lead, skip=["meta"])
            yield from _mistakes_in(column, frozenset(), lead, skip=["meta", "config"])
        written = {**config, **meta}
        yield from self._lacking_a_plus(node, written)
        for key in _unprefixed_keys(meta) if written.get("dq_monitored") or meta.get("monitored") else ():
            if not any(f"{prefix}_{key}" in written for prefix in PREFIXES):
                yield Mistake(f"unknown key '{key}'. Did you mean 'dq_{key}'?", False)
        # Without the project's file, a table's own keys cannot be told from its folder's.
        if self._file and not any(f"{prefix}_monitored" in written for prefix in PREFIXES):
            if "dq_monitored" in as_list(config.get("tags")):
                yield Mistake(f"the tag dq_monitored has no effect. {where_it_belongs('monitored')}", False)
            for name in _NEED_MONITORING:
                if written.get(name) and not any(name in place for place in inherited):
                    fix = "Add dq_monitored: true, or dq_monitored: false to keep the setting for later."
                    yield Mistake(f"{name} has no effect, as the table is not monitored. {fix}", False)

    def _lacking_a_plus(self, node: Node, written: Container[str]) -> Iterator[Mistake]:
        """In dbt_project.yml, dbt takes a key that holds a map for a folder's name, unless it begins with a plus."""
        for level in _levels_over(self._file, node):
            maps = {
                name: value
                for name, value in level.items()
                if name in _ON_TABLES and isinstance(value, Mapping)
                # A real folder or table may well be named dq_metrics.
                if not (_holds_configs(value) or name in self._folders_and_tables)
            }
            for attempt in (*attempts_in(level.get("meta")), *attempts_in(maps)):
                if attempt.written in _ON_TABLES and attempt.written not in written:
                    fix = "Write it under +meta, with the plus."
                    yield Mistake(
                        f"dbt_project.yml: {attempt.written} has no effect. {fix}", attempt.is_about_privacy
                    )

    @cached_property
    def _nodes(self) -> list[Node]:
        """The tables, with the disabled ones."""
        disabled = (self._manifest.raw.get("disabled") or {}).values()
        return [*self._manifest.tables.values(), *(node for versions in disabled for node in versions)]

    @cached_property
    def _folders_and_tables(self) -> set[str]:
        return {name for node in self._nodes for name in node["fqn"]}

    @cached_property
    def _elsewhere(self) -> dict[str | None, list[Mistake]]:
        found: dict[str | None, list[Mistake]] = {}
        for table_id, mistake in (*self._on_tests(), *self._in_property_files(), *self._in_unused_folders()):
            found.setdefault(table_id, []).append(mistake)
        return found

    def _on_tests(self) -> Iterator[tuple[str | None, Mistake]]:
        tables = self._manifest.tables
        for test in self._manifest.raw["nodes"].values():
            if test["resource_type"] != "test":
                continue
            arguments = (test.get("test_metadata") or {}).get("kwargs")
            for attempt in (
                *attempts_in(meta_of(test)),
                *attempts_in(test.get("config")),
                *attempts_in(arguments),
            ):
                if attempt.key == "owners":
                    fix = "Name a test's owner in its meta as `owner`."
                elif attempt.may_be_a_label:
                    continue
                else:
                    fix = where_it_belongs(attempt.key)
                message = f"test {test.get('name')}: {attempt.written} has no effect on a test. {fix}"
                for key in [test["attached_node"]] if test.get("attached_node") else dependencies(test):
                    if key in tables and not _is_inherited(attempt, test, tables[key]):
                        yield key, Mistake(message, attempt.is_about_privacy)

    def _in_property_files(self) -> Iterator[tuple[str | None, Mistake]]:
        if self._on_disk:
            for table_id, attempt, message in dropped_settings(self._manifest, self._on_disk):
                yield table_id, Mistake(message, attempt.is_about_privacy)

    def _in_unused_folders(self) -> Iterator[tuple[str | None, Mistake]]:
        """The settings in dbt_project.yml for folders that hold no table. A folder that is only empty may have some."""
        for kind in TABLE_TYPES:
            paths = [node["fqn"] for node in self._nodes if node["resource_type"] == kind]
            for path, known, level in _unused_folders(self._file.get(f"{kind}s"), paths, [f"{kind}s"]):
                for attempt in attempts_below(level):
                    place = f"dbt_project.yml: {attempt.written} under {'.'.join(path)} applies to no table"
                    mistake = Mistake(
                        f"{place}: {unknown('name', path[-1], known)}", attempt.is_about_privacy
                    )
                    if attempt.is_about_privacy or nearest(path[-1], known, 0.8):
                        yield None, mistake
                    elif self._on_disk and _needs_a_table(attempt, path) and not self._on_disk.has(path[-1]):
                        yield f"{kind}.{path[-1]}", mistake


def folder_settings(project_file: Mapping[str, Any], node: Node) -> list[Mapping[str, Any]]:
    """The config and the meta of each level of dbt_project.yml that applies to a table, outermost first."""
    places: list[Mapping[str, Any]] = []
    for level in _levels_over(project_file, node):
        config = {
            str(name).removeprefix("+"): value for name, value in level.items() if _is_config(name, value)
        }
        places += [place for place in (config, config.get("meta")) if place and isinstance(place, Mapping)]
    return places


def _levels_over(project_file: Mapping[str, Any], node: Node) -> Iterator[Mapping[str, Any]]:
    level = project_file.get(f"{node['resource_type']}s")
    for step in (*node["fqn"], None):
        if not isinstance(level, Mapping):
            break
        yield level
        level = level.get(step)


def _needs_a_table(attempt: Attempt, path: list[str]) -> bool:
    """Whether something under this path of dbt_project.yml is a setting that is lost if no table is there.

    dbt's own configs are not: those of a folder named like ours, and those left from re_data's package.
    """
    is_for_dbt = path[1:] == ["re_data"] or ".+" in attempt.written or _holds_configs(attempt.value)
    return not (attempt.is_off or is_for_dbt)


def _holds_configs(value: Any) -> bool:
    return isinstance(value, Mapping) and any(str(name).startswith("+") for name in value)


def as_switch(value: Any) -> bool | None:
    """A setting as true or false. None if it is neither."""
    return {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}.get(
        str(value).lower()
    )


def _mistakes_in(
    place: Any, allowed: frozenset[str], lead: str = "", *, skip: Container[str] = ()
) -> Iterator[Mistake]:
    for attempt in (*attempts_in(place), *buried_settings(place, skip=skip)):
        name, key, value = attempt
        if name not in allowed:
            spelling = next((right for right in sorted(allowed) if right.endswith(f"dq_{key}")), None)
            if spelling and not name.endswith(f".{spelling}"):
                problem = f"unknown key '{name}'. Did you mean '{spelling}'?"
            elif attempt.may_be_a_label:
                continue
            else:
                problem = f"{name} has no effect here. {where_it_belongs(key)}"
            yield Mistake(lead + problem, attempt.is_about_privacy)
        elif key == PRIVATE and as_switch(value) is None:
            yield Mistake(f"{lead}{name} is true or false, not {value!r}.", True)
        elif key == PRIVATE_COLUMNS and not is_list_of_names(value):
            yield Mistake(f"{lead}{name} is a list of column names, not {value!r}.", True)


def _unprefixed_keys(meta: Mapping[str, Any]) -> Iterator[str]:
    yield from (key for key in _PLAINLY_OURS if key in meta)
    if any(isinstance(rule, Mapping) and "metric" in rule for rule in as_list(meta.get("rules"))):
        yield "rules"


def _is_inherited(attempt: Attempt, test: Node, table: Node) -> bool:
    """Whether a test has the setting only from its column.

    Some versions of dbt copy a column's meta to its tests.
    """
    column = (table.get("columns") or {}).get(test.get("column_name")) or {}
    return attempt in attempts_in(meta_of(column))


def _is_config(name: Any, value: Any) -> bool:
    """Whether a key of dbt_project.yml is a config. Any other key is a folder's name."""
    return str(name).startswith("+") or name == "meta" or not isinstance(value, Mapping)


def _unused_folders(
    level: Any, paths: list[list[str]], path: list[str]
) -> Iterator[tuple[list[str], set[str], Any]]:
    """Each level of dbt_project.yml that matches no table, with the names that would."""
    known = {steps[0] for steps in paths if steps}
    for name, inner in level.items() if isinstance(level, Mapping) and (known or path[1:]) else ():
        if name in known:
            below = [steps[1:] for steps in paths if steps[:1] == [name]]
            yield from _unused_folders(inner, below, [*path, name])
        elif not _is_config(name, inner) and name not in _ON_TABLES:
            yield [*path, str(name)], known, {name: inner}
