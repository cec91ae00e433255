"""Which tables are monitored, and with what settings."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from dq_dagster.errors import SettingsError, nearest, unknown
from dq_dagster.project.artifacts.manifest import Manifest, Node, display_name, meta_of
from dq_dagster.project.config.mistakes import Mistakes
from dq_dagster.project.config.settings import PREFIXES, TableSettings
from dq_dagster.project.config.spelling import key_meant_by
from dq_dagster.project.config.validation import validate
from dq_dagster.project.config.variables import WrittenSetting, keep_consistent


@dataclass(frozen=True)
class Table:
    #: dbt's unique id.
    id: str
    name: str
    #: The quoted name in the warehouse; None for an ephemeral model.
    relation: str | None
    settings: TableSettings


@dataclass(frozen=True)
class BrokenTable:
    """A table whose settings are wrong. It fails alone."""

    id: str
    name: str
    reason: str
    #: Those that shape its windows, as far as they can be read.
    settings: TableSettings | None = None


def monitored_tables(
    manifest: Manifest, defaults: Mapping[str, WrittenSetting], mistakes: Mistakes | None = None
) -> list[Table | BrokenTable]:
    """The tables that are monitored.

    A table with a misspelt or misplaced setting is among them, as a broken one, even if it is not monitored.
    """
    mistakes = mistakes or Mistakes(manifest, {}, None)
    if mistakes.of_no_table:
        raise SettingsError(mistakes.of_no_table[0].message)
    nodes = [node for key, node in manifest.tables.items() if _is_switched_on(node) or mistakes.on(key)]
    uses = Counter(map(display_name, nodes))
    tables: list[Table | BrokenTable] = []
    for node in nodes:
        name = display_name(node)
        if uses[name] > 1 and node["resource_type"] == "source":
            name = f"{node['source_name']}.{name}"
        try:
            if found := mistakes.on(node["unique_id"]):
                raise SettingsError(" ".join(dict.fromkeys(mistake.message for mistake in found[:3])))
            settings = settings_of(node, defaults)
        except SettingsError as error:
            tables.append(
                BrokenTable(node["unique_id"], name, f"{name}: {error}", _salvage_settings(node, defaults))
            )
            continue
        if settings.monitored:
            tables.append(Table(node["unique_id"], name, node.get("relation_name"), settings))
    return sorted(tables, key=lambda table: (table.name, table.id))


def settings_of(node: Node, defaults: Mapping[str, WrittenSetting]) -> TableSettings:
    found: dict[str, WrittenSetting] = {}
    for prefix, key, written in keys_on(node):
        if key in TableSettings.model_fields:
            keep_consistent(found, key, written)
        elif key_meant_by(f"{prefix}_{key}") or _is_switched_on(node):
            # On a table that is only compared, a key that is like none of ours is the team's own label.
            known = (f"{prefix}_{name}" for name in TableSettings.model_fields)
            raise SettingsError(unknown("key", f"{prefix}_{key}", known))
    merged = {**defaults, **found}
    return validate(TableSettings, {key: merged[key].value for key in merged}, lambda key: merged[key].name)


def keys_on(node: Node) -> list[tuple[str, str, WrittenSetting]]:
    """(prefix, key, value) of everything that is written on a table or column in either spelling and place."""
    return [
        (prefix, name.removeprefix(f"{prefix}_"), WrittenSetting(f"{place}.{name}", value))
        for place, values in (("meta", meta_of(node)), ("config", node.get("config") or {}))
        for name, value in values.items()
        if name.startswith(PREFIXES)
        for prefix in PREFIXES
        if name.startswith(f"{prefix}_")
    ]


def _salvage_settings(node: Node, defaults: Mapping[str, WrittenSetting]) -> TableSettings:
    """The settings of a broken table that can still be read.

    They keep a typo in another setting from changing the table's partitions, or whether it blocks.
    """
    written = {**defaults, **{key: written for _, key, written in keys_on(node)}}
    kept = {"time_filter": "misspelt"} if any(nearest(key, ["time_filter"], 0.85) for key in written) else {}
    for key in (
        "time_filter",
        "time_series_mode",
        "time_gradient",
        "time_zone",
        "excluded_recent_periods",
        "blocking",
    ):
        with suppress(KeyError, SettingsError):
            validate(TableSettings, {**kept, key: written[key].value}, str)
            kept[key] = written[key].value
    return validate(TableSettings, kept, str)


def _is_switched_on(node: Node) -> bool:
    return any(written.value for _, key, written in keys_on(node) if key == "monitored")
