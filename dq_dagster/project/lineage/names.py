"""Finding the names of tables and columns in SQL without parsing it."""

import re
from collections.abc import Iterable

from dq_dagster.project.artifacts.manifest import Node


def with_ids(sql: str, nodes: Iterable[Node]) -> str:
    """The SQL with each node's relation replaced by its quoted unique id."""
    ids = {
        str(place["relation_name"]): f'"{node["unique_id"]}"'
        for node in nodes
        for place in (node, node.get("defer_relation") or {})
        if place.get("relation_name")
    }
    if not ids:
        return sql
    pattern = "|".join(map(re.escape, sorted(ids, key=len, reverse=True)))
    return re.sub(rf"(?<![\w.])(?:{pattern})(?!\w)", lambda match: ids[match[0]], sql)


def mentioned_in(text: str, names: Iterable[str]) -> set[str]:
    """Those of the names that stand in the text as whole words, in any case."""
    text = text.lower()
    return {
        name
        for name in names
        if name.lower() in text and re.search(rf"(?<!\w){re.escape(name.lower())}(?!\w)", text)
    }
