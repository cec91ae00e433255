"""Writes reference.md from the settings' models."""

from datetime import timedelta
from pathlib import Path

from dq_dagster.project.config.settings import ProjectSettings, TableSettings
from dq_dagster.wording import counted

PAGE = Path(__file__).with_suffix(".md")


def default_of(field):
    value = field.default
    if field.json_schema_extra:
        return field.json_schema_extra["unset"]
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, timedelta):
        return counted(value // timedelta(hours=1), "hour")
    if isinstance(value, tuple) and value:
        return f"`[{', '.join(value)}]`"
    return f"`{value}`" if value else "none"


def table(heading, model):
    rows = [
        f"| `{name}` | {default_of(field)} | {field.description} |"
        for name, field in model.model_fields.items()
    ]
    return "\n".join([f"| {heading} | Default | Meaning |", "|---|---|---|", *rows])


def page():
    return f"""\
<!-- Written by `make docs`, from dq_dagster/project/config/settings.py. -->
# Settings reference

[Settings](settings.md) says where these go.

## Keys

On a table, as `dq_<key>`; or for all tables, as the var `dq:<key>`.

{table("Key", TableSettings)}

## Vars

As `dq:<var>`.

{table("Var", ProjectSettings)}
"""


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
