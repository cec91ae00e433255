"""What a table is built from, and which exposures depend on it."""

from dq_dagster.project.artifacts.manifest import Manifest, Node, dependencies, reachable


def upstream_of(manifest: Manifest, node: Node) -> set[str]:
    """The ids of all tables that lead to a node, however indirectly."""
    return reachable(
        (key for key in dependencies(node) if key in manifest.tables),
        lambda key: (parent["unique_id"] for parent in manifest.parents(manifest.tables[key])),
    )


def exposures_by_table(manifest: Manifest) -> dict[str, list[str]]:
    """The names of the dashboards, applications and so on that each table feeds."""
    found: dict[str, list[str]] = {}
    for exposure in (manifest.raw.get("exposures") or {}).values():
        for table_id in upstream_of(manifest, exposure):
            found.setdefault(table_id, []).append(str(exposure.get("label") or exposure["name"]))
    return found
