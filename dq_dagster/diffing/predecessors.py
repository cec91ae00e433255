"""Telling a renamed or moved table from one that was removed and another that was added."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from dq_dagster.diffing.measures import Both
from dq_dagster.project.artifacts.builds import Build
from dq_dagster.project.artifacts.code import lacks_checksum, source_of
from dq_dagster.project.artifacts.manifest import (
    Manifest,
    Node,
    dependencies,
    display_name,
    physical_name,
    reachable,
)

#: Two models are one if they share more than this part of their words, and of their columns.
_LEAST_SHARED = 0.5
_COMMENTS_AND_CONFIG = re.compile(r"(?s)--[^\n]*|/\*.*?\*/|\{#.*?#\}|\{\{-?\s*config\s*\(.*?\)\s*-?\}\}")
#: Nearly every model has these, so they say nothing about which one it is.
_COMMON_WORDS = frozenset(
    {
        "select",
        "from",
        "where",
        "as",
        "with",
        "group",
        "order",
        "by",
        "join",
        "left",
        "on",
        "and",
        "ref",
        "source",
    }
)


@dataclass(frozen=True)
class _Traits:
    node: Node
    words: frozenset[str]
    #: Empty if they cannot be read from the SQL.
    columns: frozenset[str]
    children: frozenset[str]
    ancestors: frozenset[str]


def follow_renames(builds: Both[Build]) -> tuple[Both[Build], dict[str, str]]:
    """The builds with each renamed table under its new id in the base too, and its name in the base by that id."""
    base, current = builds.map(lambda build: build.manifest)
    new_ids = _successors(base, current)
    if not new_ids:
        return builds, {}
    old_ids = {new: old for old, new in new_ids.items()}
    followed = replace(
        builds.base,
        project=builds.base.project.seen_through(_with_new_ids(base, new_ids)),
        last_attempt=lambda key: builds.base.last_attempt(old_ids.get(key, key)),
    )
    return Both(followed, builds.current), {
        new: display_name(base.tables[old]) for new, old in old_ids.items()
    }


def id_in_base(node: Node) -> str:
    """The id that a node of the base had before `follow_renames`. Production's history knows it by that."""
    return str(node.get("dq_base_id") or node["unique_id"])


def _successors(base: Manifest, current: Manifest) -> dict[str, str]:
    """The new id by the old. A pair counts only if each is the other's one best match."""
    removed, added = (
        [key for key in own.tables.keys() - other.tables if own.tables[key]["resource_type"] != "source"]
        for own, other in ((base, current), (current, base))
    )
    if not removed or not added:
        return {}
    before, after = (
        {key: _traits(side, key) for key in keys} for side, keys in ((base, removed), (current, added))
    )
    scores = {
        (old, new): score for old in before for new in after if (score := _score(before[old], after[new]))
    }
    return {
        old: new
        for (old, new), score in scores.items()
        if all(scores.get((old, rival), 0) < score for rival in after if rival != new)
        and all(scores.get((rival, new), 0) < score for rival in before if rival != old)
    }


def _score(old: _Traits, new: _Traits) -> float:
    """0 for two tables that are not one. Otherwise it is higher the more speaks for them."""
    if old.node["resource_type"] != new.node["resource_type"]:
        return 0
    keeps_name = old.node["name"] == new.node["name"] or physical_name(old.node) == physical_name(new.node)
    is_seed = old.node["resource_type"] == "seed"
    keeps_rows = (
        is_seed and not lacks_checksum(old.node) and old.node.get("checksum") == new.node.get("checksum")
    )
    words, keeps_readers = _shared(old.words, new.words), bool(old.children & new.children)
    keeps_columns = not (old.columns and new.columns) or _shared(old.columns, new.columns) > _LEAST_SHARED
    # Staging models are often alike in every word but the name of the table that they read.
    keeps_inputs = old.ancestors == new.ancestors or bool(old.ancestors & new.ancestors)
    keeps_shape = len(old.columns) > 1 and old.columns == new.columns and bool(old.ancestors)
    is_alike = keeps_columns and (
        (keeps_inputs and words > _LEAST_SHARED)
        or (keeps_shape and old.ancestors == new.ancestors)
        or (keeps_readers and bool(old.columns or is_seed))
    )
    return (
        2 * (keeps_name + keeps_rows) + words + keeps_readers if keeps_name or keeps_rows or is_alike else 0
    )


def _shared(one: frozenset[str], other: frozenset[str]) -> float:
    return len(one & other) / (len(one | other) or 1)


def _traits(manifest: Manifest, key: str) -> _Traits:
    node = manifest.tables[key]
    code = _COMMENTS_AND_CONFIG.sub(" ", source_of(node)).lower()
    words = frozenset(re.findall(r"\w+", code)) - _COMMON_WORDS
    columns = frozenset(_column_names(code, manifest.engine))
    ancestors = reachable(dependencies(node), lambda parent: dependencies(manifest.tables.get(parent, {})))
    return _Traits(node, words, columns, frozenset(manifest.children[key]), frozenset(ancestors))


def _column_names(code: str, engine: str) -> Iterator[str]:
    import sqlglot

    sql = re.sub(r"(?s)\{\{.*?\}\}", "jinja", re.sub(r"(?s)\{%.*?%\}", " ", code))
    try:
        query = sqlglot.parse_one(sql, dialect=engine)
    except (sqlglot.errors.SqlglotError, ValueError):
        return
    if isinstance(query, sqlglot.exp.Query) and not query.is_star:
        yield from query.named_selects


def _with_new_ids(manifest: Manifest, new_ids: Mapping[str, str]) -> Manifest:
    def renamed(node: Node) -> dict[str, Any]:
        parents = [new_ids.get(parent, parent) for parent in dependencies(node)]
        ids = {
            name: new_ids.get(node[name], node[name])
            for name in ("unique_id", "attached_node")
            if name in node
        }
        ids["dq_base_id"] = node["unique_id"]
        return {**node, **ids, "depends_on": {**(node.get("depends_on") or {}), "nodes": parents}}

    nodes = {new_ids.get(key, key): renamed(node) for key, node in manifest.raw["nodes"].items()}
    return Manifest({**manifest.raw, "nodes": nodes})
