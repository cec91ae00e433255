"""dbt vars. The manifest lacks them, so they are read from dbt_project.yml, vars.yml and --vars."""

import copy
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dq_dagster.errors import ProjectError, SettingsError, nearest, unknown
from dq_dagster.project.artifacts.parsing import source_files
from dq_dagster.project.config.settings import PREFIXES, ProjectSettings, TableSettings
from dq_dagster.project.config.spelling import (
    KEYS,
    PRIVATE_COLUMNS,
    Attempt,
    attempts_in,
    is_list_of_names,
    where_it_belongs,
)
from dq_dagster.project.config.validation import as_list, validate
from dq_dagster.project.environment import VARIABLES, EnvVars
from dq_dagster.project.files import MAX_YAML_MEGABYTES, parse_yaml, read_bytes
from dq_dagster.project.jinja.templates import REQUIRED, render

FILES_WITH_VARS = ("dbt_project.yml", "vars.yml")
#: re_data's vars that are no settings here. They are accepted so that its projects load unchanged.
_IGNORED = frozenset(
    f"re_data:{name}"
    for name in (
        *("alerting_z_score", "max_columns_in_query", "monitored", "re_data_anomalies_filtered"),
        *("schemas", "show_warns_as_alerts"),
    )
)


@dataclass(frozen=True)
class WrittenSetting:
    """A setting's value, and the name under which the user wrote it."""

    name: str
    value: Any


class Variables:
    def __init__(
        self,
        project_file: Mapping[str, Any],
        overrides: Mapping[str, Any],
        context: Callable[[], Mapping[str, Any]],
        directory: Path | None = None,
    ) -> None:
        """`directory` is the project's, in which vars.yml is sought."""
        self._project_file, self._directory = project_file, directory
        declared = _declared_vars(project_file, directory)
        scoped = [declared.get(scope) for scope in ("re_data", str(project_file.get("name")))]
        #: From the weakest to the strongest.
        self._layers: Sequence[Mapping[str, Any]] = [
            declared,
            *(layer for layer in scoped if isinstance(layer, Mapping)),
            overrides,
        ]
        self._layers_of_settings: Sequence[Mapping[str, Any]] = self._layers
        self._context = context
        #: Those of --vars.
        self.overrides = overrides

    def var(self, name: str, default: Any = REQUIRED) -> Any:
        """dbt's var()."""
        for layer in reversed(self._layers):
            if name in layer:
                return render(layer[name], self._context)
        if default is REQUIRED:
            raise SettingsError(f"the var '{name}' is not set.")
        return default

    def as_written(self) -> dict[str, Any]:
        """Each var's value before its Jinja is rendered."""
        return {name: value for layer in self._layers for name, value in layer.items()}

    def with_settings_from(self, declared: Mapping[str, Any]) -> "Variables":
        """The same vars, but our settings are read from these in place of those in the project's files."""
        other = copy.copy(self)
        project_file = {**self._project_file, "vars": declared}
        other._layers_of_settings = Variables(project_file, self.overrides, self._context)._layers
        return other

    def settings(self, env: EnvVars) -> tuple[ProjectSettings, dict[str, WrittenSetting]]:
        """The project's own settings, and the defaults that it gives to table keys."""
        layers = [self._ours_in(layer) for layer in self._layers_of_settings]
        self._refuse_strays(env)
        strongest = {key: written for layer in layers for key, written in layer.items()}
        ours = {key: self._rendered(written) for key, written in strongest.items()}
        if lists := [self._rendered(layer[PRIVATE_COLUMNS]) for layer in layers if PRIVATE_COLUMNS in layer]:
            ours[PRIVATE_COLUMNS] = _unite_lists(lists)
        project = {key: ours[key].value for key in ours if key in ProjectSettings.model_fields}
        table_defaults = {key: written for key, written in ours.items() if key not in project}
        return validate(ProjectSettings, project, lambda key: ours[key].name), table_defaults

    def _rendered(self, written: WrittenSetting) -> WrittenSetting:
        try:
            return WrittenSetting(written.name, render(written.value, self._context))
        except SettingsError as error:
            raise SettingsError(f"{written.name}: {error}") from None

    def _refuse_strays(self, env: EnvVars) -> None:
        for place, attempt in (*self._strays(), *_strays_in_environment(env)):
            if not self._is_read_by_the_project(attempt.written):
                raise SettingsError(f"{place} has no effect. {where_it_belongs(attempt.key)}")

    def _strays(self) -> Iterator[tuple[str, Attempt]]:
        """What looks like a setting of ours, but is spelt otherwise or stands where it is not read."""
        for place in (self._project_file, self._project_file.get("flags")):
            for attempt in attempts_in(place):
                yield f"{attempt.written} in dbt_project.yml, outside 'vars',", attempt
        for layer in self._layers:
            for name, value in layer.items():
                if _is_spelt_as_our_var(name):
                    continue
                found = list(attempts_in({name: value}))
                if any(value is scoped for scoped in self._layers):
                    # A scope that is read is a layer of its own, so only its keys without a prefix are left.
                    found = [attempt for attempt in found if ":" not in attempt.written]
                else:
                    found += [
                        inner._replace(written=f"{name}.{inner.written}") for inner in attempts_in(value)
                    ]
                yield from ((f"The var {attempt.written}", attempt) for attempt in found)

    def _is_read_by_the_project(self, name: str) -> bool:
        """A project may have a variable of its own with a name like ours, and read it with var() or env_var()."""
        names = "|".join(map(re.escape, {name, name.partition(".")[0], name.rpartition(".")[2]}))
        lookup = re.compile(rf"""\b(?:env_)?var\s*\(\s*\\?['"]+({names})\\?['"]""".encode())
        files = source_files(self._directory, self._project_file) if self._directory else ()
        return any(lookup.search(file.read_bytes()) for file in files if file.suffix != ".csv")

    @staticmethod
    def _ours_in(layer: Mapping[str, Any]) -> dict[str, WrittenSetting]:
        known = {*ProjectSettings.model_fields, *TableSettings.model_fields}
        found: dict[str, WrittenSetting] = {}
        for name, value in layer.items():
            prefix, _, key = str(name).partition(":")
            if not _is_spelt_as_our_var(name) or name in _IGNORED:
                continue
            if key == "monitored":
                raise SettingsError(f"{name} cannot be a var. Set dq_monitored on a table or a folder.")
            if key not in known and (key in KEYS or f"DQ_{key.upper()}" in VARIABLES):
                raise SettingsError(f"{name} cannot be a var. {where_it_belongs(key)}")
            if key not in known:
                raise SettingsError(unknown("var", name, (f"{prefix}:{key}" for key in known)))
            keep_consistent(found, key, WrittenSetting(f"var {name}", value))
        return found


def _strays_in_environment(env: EnvVars) -> Iterator[tuple[str, Attempt]]:
    """Variables such as DQ_TIME_ZONE, which name a setting that is not read from the environment."""
    for name in env:
        key = nearest(name[3:], KEYS, 0.88) if name.upper().startswith("DQ_") and env[name] else None
        if key and f"DQ_{key.upper()}" not in VARIABLES:
            yield f"The environment variable {name}", Attempt(name, key, env[name])


def _is_spelt_as_our_var(name: Any) -> bool:
    prefix, _, key = str(name).partition(":")
    return prefix in PREFIXES and bool(key)


def _declared_vars(project_file: Mapping[str, Any], directory: Path | None) -> Mapping[str, Any]:
    """The project's vars. As in dbt 1.12, they stand in dbt_project.yml or in vars.yml, and not in both."""
    source, declared = "dbt_project.yml", project_file.get("vars") or {}
    for path in sorted(directory.iterdir()) if directory else ():
        if (name := path.name).lower() not in ("vars.yml", "vars.yaml") or not path.is_file():
            continue
        content = parse_yaml(read_bytes(path, MAX_YAML_MEGABYTES), str(path))
        in_file = content.get("vars") if isinstance(content, Mapping) else None
        if stray := next(attempts_in(content), None):
            raise SettingsError(f"{name}: {stray.written} has no effect. Put it under the key 'vars'.")
        if name != "vars.yml":
            if stray := next(attempts_in(in_file), None):
                raise SettingsError(f"{name}: {stray.written} has no effect. Name the file vars.yml.")
        elif in_file and declared:
            raise SettingsError(
                "Both vars.yml and dbt_project.yml have vars, which dbt refuses. Keep them in one."
            )
        elif in_file:
            source, declared = name, in_file
    if not isinstance(declared, Mapping):
        raise SettingsError(f"'vars' in {source} must hold names and values.")
    return declared


def _unite_lists(lists: Sequence[WrittenSetting]) -> WrittenSetting:
    """Join the lists of private columns.

    A stronger var usually replaces a weaker, but that could make one public.
    """
    names: list[Any] = []
    for written in lists:
        if not is_list_of_names(written.value):
            raise SettingsError(f"{written.name} is a list of column names, not {written.value!r}.")
        names += written.value.split(",") if isinstance(written.value, str) else as_list(written.value)
    return WrittenSetting(lists[-1].name, names)


def keep_consistent(found: dict[str, WrittenSetting], key: str, written: WrittenSetting) -> None:
    """Record a setting, unless another spelling or place gave it another value."""
    first = found.setdefault(key, written)
    if first.value != written.value:
        raise SettingsError(
            f"{first.name} is {first.value!r}, but {written.name} is {written.value!r}. Keep one of them."
        )


def parse_overrides(given: Mapping[str, Any] | str | None) -> dict[str, Any]:
    """The value of --vars."""
    if isinstance(given, str):
        try:
            given = parse_yaml(given)
        except ProjectError:
            given = ""
    if not isinstance(given, Mapping | None):
        raise SettingsError("""--vars must be a YAML or JSON map, such as '{"dq:time_gradient": "hour"}'.""")
    return {str(key): value for key, value in (given or {}).items()}
