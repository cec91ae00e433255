"""The chosen target of profiles.yml."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Any

from dq_dagster.errors import ProjectError, SettingsError, unknown
from dq_dagster.project.config.spelling import attempts_in, where_it_belongs
from dq_dagster.project.files import read_yaml
from dq_dagster.project.jinja.templates import JinjaFailed, render, render_natively

_SECRET_WORDS = ("pass", "secret", "token", "key", "authorization", "connection_string")
_SECRET_IN_TEXT = re.compile(
    r"""(?i)(?:token|passw|pwd|secret)\w*\s*=\s*(?:'([^']+)'|"([^"]+)"|([^&\s]+))|://[^:/]+:([^@]+)@"""
)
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
        return {key: self._render(self.raw_target[key], (key,), context) for key in keys}

    def _render(self, value: Any, keys: tuple[str, ...], context: Context) -> Any:
        """Render a value of the target as dbt's ProfileRenderer does. `keys` lead from the target to the value."""
        if isinstance(value, Mapping):
            return {key: self._render(item, (*keys, key), context) for key, item in value.items()}
        if isinstance(value, list):
            return [self._render(item, keys, context) for item in value]
        if not isinstance(value, str):
            return value.isoformat() if isinstance(value, date) else value
        try:
            return render_natively(value, context)
        except JinjaFailed as error:
            # A password may hold {{ by chance.
            if "password" in keys:
                return value
            # Jinja's errors quote the text.
            is_secret = any(secrets_in({keys[0]: self.raw_target[keys[0]]}))
            advice = f"the Jinja in '{keys[0]}' failed. Give a secret that holds {{{{ or {{% through env_var."
            problem = advice if is_secret else f"'{keys[0]}': {error}"
        except SettingsError as error:
            problem = str(error)
        raise ProjectError(f"Target '{self.target_name}' in {self.path}: {problem}")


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
    if stray := next(chain(*map(attempts_in, (profiles[name], outputs[target_name]))), None):
        raise SettingsError(
            f"{path}: {stray.written} has no effect in a profile. {where_it_belongs(stray.key)}"
        )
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
        yield from ("".join(groups) for groups in _SECRET_IN_TEXT.findall(value))
