"""Telling whether the code behind a table has changed, which may have rewritten its past."""

from dq_dagster.model.digests import digest_json
from dq_dagster.project.artifacts.manifest import dependencies, materialization
from dq_dagster.project.lineage.reach import upstream_of
from dq_dagster.project.project import Project


def digest_code(project: Project, table_id: str) -> str:
    """A digest of the files of a table and its ancestors, the macros that they call, and the project's vars."""
    manifest = project.manifest
    ids = sorted({table_id, *upstream_of(manifest, manifest.tables[table_id])})
    nodes = [manifest.tables[key] for key in ids]
    macros = manifest.raw["macros"]
    called = manifest.macros_reached(key for node in nodes for key in dependencies(node, "macros"))
    code = [
        ids,
        [(node.get("checksum"), node.get("raw_code"), materialization(node)) for node in nodes],
        [macros.get(key, {}).get("macro_sql") for key in sorted(called)],
        str(project.file.get("vars")),
    ]
    return digest_json(code)
