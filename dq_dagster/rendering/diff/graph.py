"""The lineage diff as a Mermaid flowchart."""

import re
from collections.abc import Mapping

from dq_dagster.diffing.changes import UNKNOWN
from dq_dagster.diffing.results import Graph, GraphNode, ModelDiff
from dq_dagster.wording import percent

#: Mermaid refuses more than 500 edges or 50,000 characters, and is unreadable well before that.
MOST_NODES, MOST_EDGES, _LONGEST_NAME = 60, 300, 60
_STYLES = {
    "added": "stroke:#1a7f37,stroke-width:3px",
    "removed": "stroke:#cf222e,stroke-width:3px,stroke-dasharray:5",
    "modified": "stroke:#bf8700,stroke-width:3px",
    "renamed": "stroke:#bf8700,stroke-width:3px",
    "unchanged": "opacity:0.6",
}


def flowchart(graph: Graph, models: Mapping[str, ModelDiff]) -> tuple[str, int]:
    """The chart, and how many nodes it leaves out. `models` is by id, worst first."""
    places = {key: at for at, key in enumerate(models)}

    def importance(node: GraphNode) -> tuple[bool, int]:
        return node.change in ("downstream", "unchanged"), places.get(node.id, len(places))

    kept = sorted(graph.nodes, key=importance)[:MOST_NODES]
    names = {node.id: f"n{at}" for at, node in enumerate(kept)}
    lines = ["flowchart LR"]
    for node in kept:
        name = node.name[:_LONGEST_NAME] + "…" * (len(node.name) > _LONGEST_NAME)
        label = "<br>".join(_text(part) for part in (name, _status(node, models.get(node.id))) if part)
        box = f'(["{label}"])' if node.type == "exposure" else f'["{label}"]'
        lines.append(f"  {names[node.id]}{box}" + (f":::{node.change}" if node.change in _STYLES else ""))
    edges = [
        f"  {names[parent]} --> {names[child]}"
        for parent, child in graph.edges
        if parent in names and child in names
    ]
    styles = [
        f"  classDef {change} {style}"
        for change, style in _STYLES.items()
        if any(node.change == change for node in kept)
    ]
    return "\n".join([*lines, *edges[:MOST_EDGES], *styles]), len(graph.nodes) - len(kept)


def _status(node: GraphNode, model: ModelDiff | None) -> str:
    change = "" if node.change in ("downstream", "unchanged") else node.change
    if change == "modified" and node.modified == (UNKNOWN,):
        change = "possibly modified"
    if model is None or change in ("added", "removed"):
        return change or (node.type if node.type in ("exposure", "source") else "")
    found = model.verdict.replace("_", " ")
    if model.breaks_key:
        found = "key no longer unique"
    elif model.only_newer_rows and not model.schema:
        found = "newer rows differ"
    elif model.verdict == "different" and model.differing_rows:
        found = f"{percent(model.differing_share)} of rows differ"
    elif model.verdict == "different" and model.schema:
        found = "schema differs"
    return ", ".join(filter(None, (change, found, model.caveat and "possibly stale")))


def _text(text: str) -> str:
    return re.sub(r"[^\w .,%…-]", lambda match: f"#{ord(match[0])};", text)
