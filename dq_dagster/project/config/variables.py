"""dbt vars. The manifest lacks them, so they are read from dbt_project.yml and --vars."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dq_dagster.errors import ProjectError, SettingsError, unknown
from dq_dagster.project.config.settings import PREFIXES, ProjectSettings, TableSettings
from dq_dagster.project.config.validation import validate
from dq_dagster.project.files import parse_yaml
from dq_dagster.project.jinja.templates import REQUIRED, render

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
    ) -> None:
        declared = project_file.get("vars") or {}
        if not isinstance(declared, Mapping):
            raise SettingsError("'vars' in dbt_project.yml must hold names and values.")
        scoped = [declared.get(scope) for scope in ("re_data", project_file.get("name"))]
        #: From the weakest to the strongest.
        self._layers: Sequence[Mapping[str, Any]] = [
            declared,
            *(layer for layer in scoped if isinstance(layer, Mapping)),
            overrides,
        ]
        self._context = context

    def var(self, name: str, default: Any = REQUIRED) -> Any:
        """dbt's var()."""
        for layer in reversed(self._layers):
            if name in layer:
                return render(layer[name], self._context)
        if default is REQUIRED:
            raise SettingsError(f"the var '{name}' is not set.")
        return default

    def settings(self) -> tuple[ProjectSettings, dict[str, WrittenSetting]]:
        """The project's own settings, and the defaults that it gives to table keys."""
        ours = {key: written for layer in self._layers for key, written in self._ours_in(layer).items()}
        for key, written in ours.items():
            try:
                ours[key] = WrittenSetting(written.name, render(written.value, self._context))
            except SettingsError as error:
                raise SettingsError(f"{written.name}: {error}") from None
        project = {key: ours[key].value for key in ours if key in ProjectSettings.model_fields}
        table_defaults = {key: written for key, written in ours.items() if key not in project}
        return validate(ProjectSettings, project, lambda key: ours[key].name), table_defaults

    @staticmethod
    def _ours_in(layer: Mapping[str, Any]) -> dict[str, WrittenSetting]:
        known = {*ProjectSettings.model_fields, *TableSettings.model_fields}
        found: dict[str, WrittenSetting] = {}
        for name, value in layer.items():
            prefix, _, key = str(name).partition(":")
            if prefix not in PREFIXES or not key or name in _IGNORED:
                continue
            if key == "monitored":
                raise SettingsError(f"{name} cannot be a var. Set dq_monitored on a table or a folder.")
            if key not in known:
                raise SettingsError(unknown("var", name, (f"{prefix}:{key}" for key in known)))
            keep_consistent(found, key, WrittenSetting(f"var {name}", value))
        return found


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
