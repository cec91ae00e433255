"""Settings in dbt's YAML files that dbt leaves out of the manifest."""

import re
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from dq_dagster.errors import ProjectError, nearest, unknown
from dq_dagster.project.artifacts.manifest import TABLE_TYPES, Manifest, Node
from dq_dagster.project.artifacts.parsing import source_files
from dq_dagster.project.config.spelling import (
    PRIVATE,
    PRIVATE_COLUMNS,
    Attempt,
    attempts_below,
    attempts_in,
    buried_privacy,
    key_meant_by,
    may_hold_a_setting,
    where_it_belongs,
)
from dq_dagster.project.files import MAX_YAML_MEGABYTES, parse_yaml, read_bytes

_KEY_LINE = re.compile(r"(?m)^([ -]*)['\"]?([^\s#'\"]+?)['\"]? *:(?: +(.*))?\r?$")
#: What stands under these keys of an entry reaches the manifest, or is an entry of its own.
_READ_BY_DBT = ("meta", "config", "columns", "versions", "tables")

#: The table that a setting was meant for, the setting, and what is wrong.
Dropped = tuple[str | None, Attempt, str]


def dropped_settings(
    manifest: Manifest, project_file: Mapping[str, Any], directory: Path
) -> Iterator[Dropped]:
    """Those that stand outside `meta` and `config`, or on an entry that describes no table."""
    disabled = (node for versions in (manifest.raw.get("disabled") or {}).values() for node in versions)
    nodes = [*disabled, *manifest.tables.values()]
    names = {name for node in nodes for name in (node.get("name"), node.get("source_name")) if name}
    for file in sorted(source_files(directory, project_file)):
        if file.suffix in (".yml", ".yaml") and not (file.parent / "dbt_project.yml").exists():
            # dbt reports a file that cannot be read.
            with suppress(ProjectError):
                text = read_bytes(file, MAX_YAML_MEGABYTES).decode(errors="replace")
                if _needs_a_closer_look(text, names):
                    for table_id, attempt, problem in _dropped_from(parse_yaml(text), manifest, names):
                        yield table_id, attempt, f"{file.name}: {problem}"


def _needs_a_closer_look(text: str, names: Container[str]) -> bool:
    """Parsing every file would take seconds in a large project, and the indentation clears nearly all.

    A file with a privacy setting is always parsed, as a wrong guess there would leave a column public.
    """
    if not may_hold_a_setting(text):
        return False
    # The keys above the current line, each with its indentation and the name of its latest entry.
    above: list[list[Any]] = []
    for indent, key, rest in _KEY_LINE.findall(text):
        while above and above[-1][0] >= len(indent):
            above.pop()
        if key == "name" and above:
            above[-1][2] = rest.split("#")[0].strip(" '\"\r")
        if key.startswith("{") or (rest[:1] in ("{", "[") and may_hold_a_setting(rest)):
            return True
        if (meant := key_meant_by(key)) in (PRIVATE, PRIVATE_COLUMNS):
            return True
        if meant is not None:
            path = [step for _, step, _ in above]
            is_in_place = path[-1:] == ["meta"] or (path[-1:] == ["config"] and path[0] != "sources")
            if not is_in_place or above[0][2] not in names:
                return True
        above.append([len(indent), key, None])
    # JSON is YAML too, and may have no key at the start of a line.
    return not above


def _dropped_from(content: Any, manifest: Manifest, names: Container[str]) -> Iterator[Dropped]:
    for attempt in (
        *attempts_in(content),
        *buried_privacy(content, skip=[f"{kind}s" for kind in TABLE_TYPES]),
    ):
        yield None, attempt, _outside_meta(attempt)
    for kind in TABLE_TYPES:
        tables = [node for node in manifest.tables.values() if node["resource_type"] == kind]
        for entry in _entries(content, f"{kind}s"):
            name = str(entry.get("name"))
            if kind == "source":
                of_source = [node for node in tables if node.get("source_name") == name]
                yield from _dropped_from_entry(entry, of_source)
                for table in _entries(entry, "tables"):
                    yield from _dropped_from_entry(
                        table, [n for n in of_source if n["name"] == table.get("name")]
                    )
            elif name in names:
                yield from _dropped_from_entry(entry, [node for node in tables if node["name"] == name])
            elif "{{" not in name:
                yield from _dropped_with_entry(entry, name, kind, tables)


def _dropped_from_entry(entry: Mapping[str, Any], tables: list[Node]) -> Iterator[Dropped]:
    places = [("", entry), *(("", version) for version in _entries(entry, "versions"))]
    places += [
        (f"column {column.get('name')}: ", column)
        for _, place in places
        for column in _entries(place, "columns")
    ]
    for lead, place in places:
        for attempt in (*attempts_in(place), *buried_privacy(place, skip=_READ_BY_DBT)):
            yield from ((node["unique_id"], attempt, lead + _outside_meta(attempt)) for node in tables)


def _dropped_with_entry(
    entry: Mapping[str, Any], name: str, kind: str, tables: list[Node]
) -> Iterator[Dropped]:
    """An entry often outlives its table. That is wrong only if its name is a slip, or if it makes a column private."""
    undescribed = {node["name"]: node["unique_id"] for node in tables if not node.get("patch_path")}
    meant = nearest(name, undescribed, 0.8)
    for attempt in attempts_below(entry):
        if meant or attempt.is_about_privacy:
            problem = f"{attempt.written} has no effect: {unknown(kind, name, undescribed)}"
            yield undescribed.get(meant), attempt, problem


def _entries(parent: Any, key: str) -> list[Mapping[str, Any]]:
    listed = parent.get(key) if isinstance(parent, Mapping) else None
    return [entry for entry in listed if isinstance(entry, Mapping)] if isinstance(listed, list) else []


def _outside_meta(attempt: Attempt) -> str:
    return f"{attempt.written} has no effect outside meta. {where_it_belongs(attempt.key)}"
