"""Where re_data's tables are, and how they name ours."""

import re

from dq_dagster.errors import SettingsError
from dq_dagster.project.project import Project
from dq_dagster.warehouse.writer import Schema

_PART = re.compile(r'"((?:[^"]|"")*)"|`([^`]*)`|([^."`]+)')


def published_schema(project: Project, given: str | None) -> Schema:
    """The schema to publish to: `given`, or else the one in which dbt builds the package's models, or would."""
    if given is not None:
        *database, name = parts_of(given) or ("",)
        if len(database) > 1 or not name.strip():
            raise SettingsError(f"--schema '{given}' is not a schema. Write it like main_re or shop.main_re.")
        return Schema(next(iter(database), None), name)
    tables = project.manifest.tables
    if model := tables.get("model.re_data.re_data_metrics"):
        return Schema(model.get("database"), model["schema"])
    # Where a URL stands in for the profile, a model without a schema of its own shows the target's.
    built = (node for node in tables.values() if node["resource_type"] != "source")
    schemas = (node.get("schema") for node in built if not (node.get("config") or {}).get("schema"))
    if own := project.jinja_context()["target"].get("schema") or next(filter(None, schemas), None):
        return Schema(None, f"{own}_re")
    raise SettingsError("The dbt target names no schema. Give one with --schema.")


def parts_of(relation: str) -> tuple[str, ...]:
    """The names in a relation, without their quotes."""
    return tuple(double.replace('""', '"') or back or bare for double, back, bare in _PART.findall(relation))
