"""Settings in dbt's YAML files that dbt leaves out of the manifest."""

import re
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from dq_dagster.errors import ProjectError, nearest, unknown
from dq_dagster.project.artifacts.manifest import TABLE_TYPES, Manifest, Node
from dq_dagster.project.config.repeats import repeated_settings
from dq_dagster.project.config.sources_on_disk import SourcesOnDisk
from dq_dagster.project.config.spelling import (
    KEYS,
    PRIVATE,
    PRIVATE_COLUMNS,
    Attempt,
    attempts_below,
    attempts_in,
    buried_settings,
    key_meant_by,
    may_hold_a_setting,
    where_it_belongs,
)
from dq_dagster.project.files import MAX_YAML_MEGABYTES, parse_yaml, read_bytes

_KEY_LINE = re.compile(r"(?m)^([ -]*)['\"]?([^\s#'\"]+?)['\"]? *:(?: +(.*))?\r?$")
#: What stands under these keys of an entry reaches the manifest, or is an entry of its own.
_READ_BY_DBT = ("meta", "config", "columns", "versions", "tables")
_TESTS = ("tests", "data_tests")
_TABLE_SECTIONS = [f"{kind}s" for kind in TABLE_TYPES]
_OTHER_SECTIONS = ("exposures", "groups", "unit_tests", "macros", "analyses", "semantic_models", "metrics")
_ANCHOR = re.compile(r"[:-]\s+&\w")
_NAMED_AS_OURS = re.compile(
    r"\.?dq([_.-](dagster|config|settings|rules|monitors?|monitoring))?", re.IGNORECASE
)
_OUR_SECTION = re.compile(r"(?ms)^\[(?:tool[.:])?dq(?:[_-]dagster)?[].](.*?)(?=^\[|\Z)")
_ASSIGNED_KEY = re.compile(r"""(?m)^ *['"]?([\w:]+)['"]? *=""")

#: The table that a setting was meant for, the setting, and what is wrong. A missing table is given as `kind.name`.
Dropped = tuple[str | None, Attempt, str]
Entry = Mapping[str, Any]
#: By section of a file, such as `models`, the names that its entries may have.
EntryNames = Mapping[str, Container[str]]


def dropped_settings(manifest: Manifest, on_disk: SourcesOnDisk) -> Iterator[Dropped]:
    """Those that stand outside `meta` and `config`, or on an entry that describes no table."""
    disabled = (node for versions in (manifest.raw.get("disabled") or {}).values() for node in versions)
    nodes = [*disabled, *manifest.tables.values()]
    names = {
        f"{kind}s": {
            node.get("source_name") or node["name"] for node in nodes if node["resource_type"] == kind
        }
        for kind in TABLE_TYPES
    }
    directory = on_disk.directory
    yield from _dropped_with_other_formats(directory)
    read_by_dbt = set(on_disk.files)
    files = (
        file for file in {*read_by_dbt, *directory.iterdir()} if file.suffix.lower() in (".yml", ".yaml")
    )
    for file in sorted(files):
        is_at_top = file.parent == directory
        # The files at the top of an installed package are that package's affair.
        if is_at_top or not (file.parent / "dbt_project.yml").exists():
            # dbt reports a file that cannot be read.
            with suppress(ProjectError):
                text = read_bytes(file, MAX_YAML_MEGABYTES).decode(errors="replace")
                if is_at_top and file not in read_by_dbt:
                    found = _dropped_with_file(file, text)
                elif _needs_a_closer_look(text, names):
                    content = parse_yaml(text)
                    is_gone = partial(_is_gone, on_disk, file)
                    found = chain(
                        _dropped_with_sections(content, text, is_of_properties=not is_at_top),
                        () if is_at_top else _dropped_with_entries(content, manifest, names, is_gone),
                        _dropped_by_repeats(text, manifest),
                    )
                else:
                    continue
                yield from ((key, attempt, f"{file.name}: {problem}") for key, attempt, problem in found)


def _dropped_with_other_formats(directory: Path) -> Iterator[Dropped]:
    """The settings in dq.toml, or in a section of ours in pyproject.toml or setup.cfg."""
    for file in sorted(file for pattern in ("*.toml", "*.ini", "*.cfg") for file in directory.glob(pattern)):
        with suppress(ProjectError):
            text = read_bytes(file, MAX_YAML_MEGABYTES).decode(errors="replace")
            ours = text if _NAMED_AS_OURS.fullmatch(file.stem) else "".join(_OUR_SECTION.findall(text))
            for attempt in _any_of_our_keys(dict.fromkeys(_ASSIGNED_KEY.findall(ours))):
                yield None, attempt, f"{file.name}: this file is not read. {where_it_belongs(attempt.key)}"


def _dropped_with_file(file: Path, text: str) -> Iterator[Dropped]:
    """The settings in a file at the top of the project that neither dbt nor we read, such as dq.yml."""
    is_named_as_ours = _NAMED_AS_OURS.fullmatch(file.stem)
    content = parse_yaml(text) if is_named_as_ours or may_hold_a_setting(text) else None
    # A diff's checklist may have any name.
    if not isinstance(content, Mapping) or "checks" in content:
        return
    sections = [content.get(section) for section in _TABLE_SECTIONS]
    for attempt in _any_of_our_keys(content) if is_named_as_ours else attempts_below(sections):
        yield None, attempt, f"this file is not read. {where_it_belongs(attempt.key)}"


def _any_of_our_keys(content: Any) -> Iterator[Attempt]:
    """Our keys at any depth, with or without their prefix."""
    for name, inner in content.items() if isinstance(content, Mapping) else ():
        # A deployment's file may have this name too, with DQ_STORE in it.
        if str(name).islower() and (key := name if name in KEYS else key_meant_by(name)):
            yield Attempt(name, key, inner)
        yield from _any_of_our_keys(inner)
    for item in content if isinstance(content, list) else ():
        yield from _any_of_our_keys(item)


def _dropped_by_repeats(text: str, manifest: Manifest) -> Iterator[Dropped]:
    for names, attempt, problem in repeated_settings(text):
        table = next((node for name in names for node in manifest.named(name)), None)
        yield table["unique_id"] if table else None, attempt, problem


def _needs_a_closer_look(text: str, names: EntryNames) -> bool:
    """Parsing every file would take seconds in a large project, and the indentation clears nearly all.

    A file with a privacy setting is always parsed, as a wrong guess there would leave a column public.
    """
    if not may_hold_a_setting(text):
        return False
    # The keys above the current line, each with its indentation, and the name and the keys of its latest entry.
    above: list[list[Any]] = []
    top_keys: set[str] = set()
    for indent, key, rest in _KEY_LINE.findall(text):
        while above and above[-1][0] >= len(indent):
            above.pop()
        siblings = above[-1][3] if above else top_keys
        if "-" in indent:
            siblings.clear()
        if key in siblings:
            return True
        siblings.add(key)
        if key == "name" and above:
            above[-1][2] = rest.split("#")[0].strip(" '\"\r")
        if key.startswith("{") or (rest[:1] in ("{", "[") and may_hold_a_setting(rest)):
            return True
        if (meant := key_meant_by(key)) in (PRIVATE, PRIVATE_COLUMNS):
            return True
        if meant is not None:
            path = [step for _, step, *_ in above]
            is_in_place = path[-1:] == ["meta"] or (path[-1:] == ["config"] and path[0] != "sources")
            is_in_place &= all(step in _READ_BY_DBT for step in path[1:])
            if not is_in_place or above[0][2] not in names.get(path[0], ()):
                return True
        above.append([len(indent), key, None, set()])
    # JSON is YAML too, and may have no key at the start of a line.
    return not above


def _dropped_with_sections(content: Any, text: str, *, is_of_properties: bool) -> Iterator[Dropped]:
    """The settings that stand outside `models` and the other sections that describe tables."""
    sections = content.items() if isinstance(content, Mapping) else ()
    for section, entries in sections:
        is_misspelt = section not in _TABLE_SECTIONS and nearest(str(section), _TABLE_SECTIONS, 0.8)
        for attempt in attempts_below(entries) if is_misspelt or section in _OTHER_SECTIONS else ():
            if not attempt.may_be_a_label:
                problem = f"{attempt.written} has no effect under '{section}'."
                yield None, attempt, f"{problem} {where_it_belongs(attempt.key)}"
    if is_of_properties:
        buried = buried_settings(content, skip=[*_TABLE_SECTIONS, "anchors"])
        # Any section may hold the anchors that entries refer to.
        strays = (attempt for attempt in buried if attempt.is_about_privacy or not _ANCHOR.search(text))
        yield from ((None, attempt, _outside_meta(attempt)) for attempt in (*attempts_in(content), *strays))


def _dropped_with_entries(
    content: Any, manifest: Manifest, names: EntryNames, is_gone: Callable[[Entry], bool]
) -> Iterator[Dropped]:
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
            elif name in names[f"{kind}s"]:
                yield from _dropped_from_entry(entry, [node for node in tables if node["name"] == name])
            elif others := [node for node in manifest.named(name) if node["resource_type"] != "source"]:
                fix = f"{name} is a {others[0]['resource_type']}, so list it under '{others[0]['resource_type']}s'."
                for attempt in attempts_below(entry):
                    yield (
                        others[0]["unique_id"],
                        attempt,
                        f"{attempt.written} has no effect under '{kind}s'. {fix}",
                    )
            elif "{{" not in name:
                yield from _dropped_with_entry(entry, kind, tables, is_gone=is_gone(entry))


def _dropped_from_entry(entry: Entry, tables: list[Node]) -> Iterator[Dropped]:
    places = [("", entry), *(("", version) for version in _entries(entry, "versions"))]
    places += [
        (f"column {column.get('name')}: ", column)
        for _, place in places
        for column in _entries(place, "columns")
    ]
    for lead, place in places:
        for attempt in (*attempts_in(place), *buried_settings(place, skip=(*_READ_BY_DBT, *_TESTS))):
            yield from ((node["unique_id"], attempt, lead + _outside_meta(attempt)) for node in tables)


def _dropped_with_entry(entry: Entry, kind: str, tables: list[Node], *, is_gone: bool) -> Iterator[Dropped]:
    """The settings of an entry that the manifest has no table for. dbt only warns of such an entry."""
    name = str(entry.get("name"))
    undescribed = {node["name"]: node["unique_id"] for node in tables if not node.get("patch_path")}
    meant = nearest(name, undescribed, 0.8)
    for attempt in attempts_below(entry):
        if meant or attempt.is_about_privacy:
            problem = f"{attempt.written} has no effect: {unknown(kind, name, undescribed)}"
            yield undescribed.get(meant), attempt, problem
        elif is_gone and not (attempt.is_off or attempt.may_be_a_label):
            problem = f"{attempt.written} has no effect, as the project has no {kind} named '{name}'."
            yield f"{kind}.{name}", attempt, f"{problem} Correct the entry's name, or delete the entry."


def _is_gone(on_disk: SourcesOnDisk, file: Path, entry: Entry) -> bool:
    """Whether no file defines the entry's table. What a package has left behind is not the user's to mend."""
    if "relation" in entry or on_disk.is_of_a_package(file):
        return False
    names = (entry.get("name"), *(version.get("defined_in") for version in _entries(entry, "versions")))
    return not any(on_disk.has(str(name)) for name in names if name)


def _entries(parent: Any, key: str) -> list[Entry]:
    listed = parent.get(key) if isinstance(parent, Mapping) else None
    return [entry for entry in listed if isinstance(entry, Mapping)] if isinstance(listed, list) else []


def _outside_meta(attempt: Attempt) -> str:
    return f"{attempt.written} has no effect outside meta. {where_it_belongs(attempt.key)}"
