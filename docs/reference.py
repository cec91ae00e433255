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
        hours, rest = divmod(value, timedelta(hours=1))
        return counted(value // timedelta(minutes=1), "minute") if rest else counted(hours, "hour")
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

This page lists every setting. [Settings](settings.md) shows how to write them.

## Keys

Write a key in a table's `meta` as `dq_<key>`. To give all tables a default, write it as the var `dq:<key>`, which works
for every key except `monitored` and `metrics_groups`.

{table("Key", TableSettings)}

## Vars

These apply to the whole project. Write each one under `vars` as `dq:<var>`.

{table("Var", ProjectSettings)}
"""


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
