"""The chosen target of profiles.yml."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dq_dagster.errors import ProjectError, SettingsError, unknown
from dq_dagster.project.files import read_yaml
from dq_dagster.project.jinja.templates import JinjaFailed, render

_SECRET_WORDS = ("pass", "secret", "token", "key", "authorization", "connection_string")
_PUBLIC_FIELDS = (
    *("type", "schema", "database", "dbname", "path", "host", "port", "user", "role", "threads"),
    *("catalog", "project", "dataset", "account", "warehouse"),
)

Context = Callable[[], Mapping[str, Any]]


@dataclass(frozen=True)
class Profile:
    name: str
    path: Path
    target_name: str
    #: Left unrendered until it is used: reading the history needs no warehouse password.
    raw_target: Mapping[str, Any] = field(repr=False)

    def target(self, context: Context, *, with_secrets: bool = True) -> dict[str, Any]:
        keys = (key for key in self.raw_target if with_secrets or key in _PUBLIC_FIELDS)
        return {key: self._rendered(key, context) for key in keys}

    def _rendered(self, key: str, context: Context) -> Any:
        try:
            return render(self.raw_target[key], context)
        except SettingsError as error:
            problem = str(error)
            # Jinja's errors quote the text.
            if isinstance(error, JinjaFailed) and any(secrets_in({key: self.raw_target[key]})):
                problem = (
                    f"the Jinja in '{key}' failed. Give a secret that holds {{{{ or {{% through env_var."
                )
            raise ProjectError(f"Target '{self.target_name}' in {self.path}: {problem}") from None


def find_profiles_file(profiles_dir: Path | None, project_dir: Path) -> Path | None:
    folders = [profiles_dir] if profiles_dir else [project_dir, Path.cwd(), Path.home() / ".dbt"]
    return next((folder / "profiles.yml" for folder in folders if (folder / "profiles.yml").is_file()), None)


def read_profile(path: Path, name: str, target_name: str | None, context: Context) -> Profile:
    profiles = read_yaml(path)
    if not isinstance(profiles.get(name), dict):
        raise ProjectError(f"{path}: {unknown('profile', name, map(str, profiles))}")
    outputs = profiles[name].get("outputs")
    if not isinstance(outputs, dict):
        raise ProjectError(f"{path}: the profile '{name}' needs 'outputs', with one entry for each target.")
    try:
        target_name = target_name or str(render(profiles[name].get("target") or "default", context))
    except SettingsError as error:
        raise ProjectError(f"The default target in {path}: {error}") from None
    if not isinstance(outputs.get(target_name), dict):
        raise ProjectError(f"{path}: {unknown('target', target_name, map(str, outputs))}")
    return Profile(name, path, target_name, outputs[target_name])


def secrets_in(value: Any, key: str = "") -> Iterator[str]:
    """The passwords, tokens and keys in a rendered target."""
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from secrets_in(item, str(name).lower())
    elif isinstance(value, list):
        for item in value:
            yield from secrets_in(item, key)
    elif value and any(word in key for word in _SECRET_WORDS) and "keepalive" not in key:
        yield str(value)
    elif isinstance(value, str):
        # A DuckDB path can be a connection string.
        in_text = re.findall(r"(?i)(?:token|password|secret)\w*=([^&\s]+)|://[^:/]+:([^@]+)@", value)
        yield from (named or in_url for named, in_url in in_text)
