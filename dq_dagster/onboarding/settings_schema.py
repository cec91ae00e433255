"""A JSON Schema that lets an editor complete and check our settings wherever they stand in a dbt file."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from dq_dagster.project.config.rules import DetectorSettings, OtherSeries
from dq_dagster.project.config.settings import (
    PREFIXES,
    MetricRequest,
    ProjectSettings,
    TableSettings,
)

_JINJA = {"type": "string", "pattern": r"\{[{%]"}
_PRIVATE = {"type": "boolean", "description": "On a column: only its counts and rates leave the warehouse."}


class _AsWritten(GenerateJsonSchema):
    """The models describe settings once they are read. People may write them more loosely."""

    def tuple_schema(self, schema: core_schema.TupleSchema) -> JsonSchemaValue:
        several = super().tuple_schema(schema)
        return {"anyOf": [several, several["items"]]}

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return {"type": ["string", "number"]}

    def timedelta_schema(self, schema: core_schema.TimedeltaSchema) -> JsonSchemaValue:
        return {"type": ["string", "number"]}

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        return {"anyOf": [self.generate_inner(schema["schema"]), _JINJA, {"type": "null"}]}

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        if schema["cls"] is MetricRequest:
            return {"type": ["string", "object"]}
        written = {**super().model_schema(schema), "additionalProperties": False}
        if schema["cls"] is DetectorSettings:
            return {"anyOf": [written, written["properties"]["name"], {"const": True}]}
        if schema["cls"] is OtherSeries:
            return {"anyOf": [written, {"type": "string"}]}
        return written

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def settings_schema() -> dict[str, Any]:
    models = [(model, "validation") for model in (TableSettings, ProjectSettings)]
    definitions = models_json_schema(models, schema_generator=_AsWritten)[1]["$defs"]  # type: ignore[arg-type]
    keys = {**definitions.pop("TableSettings")["properties"], "private": _PRIVATE}
    variables = {key: keys[key] for key in keys if key not in ("monitored", "private")}
    variables |= definitions.pop("ProjectSettings")["properties"]
    names = {
        **{f"{plus}{prefix}_{key}": keys[key] for key in keys for prefix in PREFIXES for plus in ("", "+")},
        **{f"{prefix}:{key}": variables[key] for key in variables for prefix in PREFIXES},
    }
    anywhere = {"$ref": "#"}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "dq-dagster's settings in a dbt project",
        "properties": names,
        # Elsewhere a name that starts like ours may be a folder's or a model's.
        "patternProperties": {
            r"^\+?meta$": {**_only_known("^dq_", names), "allOf": [anywhere]},
            "^vars$": {**_only_known("^dq:", names), "allOf": [anywhere]},
        },
        "additionalProperties": anywhere,
        "items": anywhere,
        "$defs": definitions,
    }


def _only_known(pattern: str, names: dict[str, Any]) -> dict[str, Any]:
    known = [name for name in names if name.startswith(pattern[1:])]
    return {"propertyNames": {"anyOf": [{"not": {"pattern": pattern}}, {"enum": known}]}}
