"""A dbt project, read piece by piece as each is first needed."""

import copy
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from functools import cached_property
from pathlib import Path
from typing import Any

from typing_extensions import Self

from dq_dagster.errors import ProjectError
from dq_dagster.model.digests import digest_text
from dq_dagster.project.artifacts.dbt_cli import DbtCli
from dq_dagster.project.artifacts.manifest import Manifest
from dq_dagster.project.artifacts.parsing import current_manifest
from dq_dagster.project.artifacts.selection import select_by_var, select_tables
from dq_dagster.project.config.mistakes import Mistakes
from dq_dagster.project.config.profile import Profile, find_profiles_file, read_profile, secrets_in
from dq_dagster.project.config.settings import ProjectSettings
from dq_dagster.project.config.tables import BrokenTable, Table, monitored_tables
from dq_dagster.project.config.variables import Variables, WrittenSetting, parse_overrides
from dq_dagster.project.environment import locate_project, read_dbt_variable
from dq_dagster.project.files import read_yaml
from dq_dagster.project.jinja.templates import base_context, render, secret_env_values
from dq_dagster.warehouse.connection import Credentials

PathLike = str | os.PathLike[str]


class Project:
    """A dbt project, as its files describe it.

    Options that are None come from dbt's environment variables, and then from dbt's defaults.
    """

    def __init__(
        self,
        project_dir: PathLike | None = None,
        *,
        profiles_dir: PathLike | None = None,
        profile: str | None = None,
        target: str | None = None,
        target_path: PathLike | None = None,
        vars: Mapping[str, Any] | str | None = None,
        manifest: PathLike | None = None,
        run_started_at: datetime | None = None,
        home: Path | None = None,
        dbt_runs_in_project_dir: bool = False,
    ) -> None:
        self.directory, self.env = locate_project(project_dir, dbt_runs_there=dbt_runs_in_project_dir)
        #: True under an orchestrator, whose working folder means nothing to dbt.
        self.dbt_runs_in_project_dir = dbt_runs_in_project_dir
        #: Holds .dq. It differs from the directory where that is a copy which may be thrown away.
        self.home = home or self.directory
        #: What Jinja calls `run_started_at`.
        self.run_started_at = run_started_at or datetime.now(timezone.utc)
        self._target_path = target_path or read_dbt_variable(self.env, "TARGET_PATH")
        self._profiles_dir = _path(profiles_dir) or self._profiles_dir_from_env()
        self._profile_name = profile or read_dbt_variable(self.env, "PROFILE")
        self._target_name = target or read_dbt_variable(self.env, "TARGET")
        self._overrides = parse_overrides(vars)
        self._manifest_path = _path(manifest)

    @cached_property
    def file(self) -> dict[str, Any]:
        """dbt_project.yml, which a given manifest can do without."""
        path = self.directory / "dbt_project.yml"
        if path.is_file():
            return read_yaml(path)
        if self._manifest_path and self.directory.is_dir():
            return {}
        raise ProjectError(
            f"There is no dbt_project.yml in {self.directory}. Name its folder with --project-dir."
        )

    @cached_property
    def target_path(self) -> Path:
        """Where dbt left the artifacts of its last build. Nothing of ours writes there."""
        return self.directory / (
            self._target_path or render(self.file.get("target-path"), self._profile_context) or "target"
        )

    @cached_property
    def name(self) -> str:
        """The project's name in dbt."""
        return str(render(self.file.get("name"), self._profile_context) or self.manifest.project_name)

    def has_package(self, name: str) -> bool:
        """Whether this is the project's own name, or that of an installed package with tables or tests."""
        if name == self.name:
            return True
        return any(key.split(".")[1] == name for key in (*self.manifest.tables, *self.manifest.raw["nodes"]))

    @cached_property
    def manifest(self) -> Manifest:
        if self._manifest_path:
            return Manifest.read(self._manifest_path)
        return current_manifest(self._dbt, self.file, self._public_target)

    @cached_property
    def variables(self) -> Variables:
        return Variables(self.file, self._overrides, self.jinja_context, self.directory)

    @property
    def settings(self) -> ProjectSettings:
        return self._settings_from_vars[0]

    @property
    def table_defaults(self) -> Mapping[str, WrittenSetting]:
        return self._settings_from_vars[1]

    def read_credentials(self) -> Credentials:
        """The profile's target, with its secrets."""
        target = self._required_profile().target(self._profile_context)
        return Credentials(
            str(target.get("type")), target, secrets=(*secrets_in(target), *secret_env_values(self.env))
        )

    @cached_property
    def mistakes(self) -> Mistakes:
        """The settings that are misspelt, or stand where they have no effect."""
        return Mistakes(self.manifest, self.file, self.directory)

    @property
    def missing_tables(self) -> list[BrokenTable]:
        """The tables that have settings of ours but do not exist, as when a model was renamed or deleted."""
        return [
            BrokenTable(key, name, f"{name}: {mistake.message}")
            for key, mistake in self.mistakes.of_missing_tables.items()
            for name in [key.partition(".")[2]]
        ]

    def all_monitored_tables(self) -> list[Table | BrokenTable]:
        """The monitored tables, with those that the var `select` leaves out of this run."""
        return list(self._monitored_tables)

    @cached_property
    def _monitored_tables(self) -> list[Table | BrokenTable]:
        return monitored_tables(self.manifest, self.table_defaults, self.mistakes)

    @cached_property
    def tables(self) -> list[Table | BrokenTable]:
        """The monitored tables, narrowed by the var `select`."""
        tables = self.all_monitored_tables()
        if self.settings.select is None:
            return tables
        chosen = select_by_var(self.manifest, self.settings.select)
        return [table for table in tables if table.id in chosen]

    def select(self, select: Sequence[str], exclude: Sequence[str]) -> set[str]:
        return select_tables(self.manifest, select, exclude, lambda words: self._dbt.list_tables(words))

    def with_options(self, **changes: Any) -> "Project":
        """The project as dbt would see it with other options, such as another target or manifest."""
        options: dict[str, Any] = {
            "profiles_dir": self._profiles_dir,
            "profile": self._profile_name,
            "target": self._target_name,
            "target_path": self._target_path,
            "dbt_runs_in_project_dir": self.dbt_runs_in_project_dir,
            "vars": self._overrides,
            "manifest": self._manifest_path,
        }
        return Project(
            self.directory, run_started_at=self.run_started_at, home=self.home, **options | changes
        )

    def with_settings(self, **settings: Any) -> "Project":
        """The same project and manifest, with some of our vars set as if on the command line."""
        overrides = {**self._overrides, **{f"dq:{key}": value for key, value in settings.items()}}
        return self.with_options(vars=overrides).seen_through(self.manifest)

    @property
    def manifest_path(self) -> Path:
        """The manifest that was given, or else the one that dbt's last command left."""
        return self._manifest_path or self.target_path / "manifest.json"

    @property
    def target_name(self) -> str:
        return self._profile.target_name if self._profile else self._target_name or "default"

    def seen_through(self, manifest: Manifest) -> Self:
        """The same settings and profile, with another manifest."""
        other = copy.copy(self)
        other.manifest = manifest
        other.mistakes = Mistakes(manifest, self.file, self.directory)
        vars(other).pop("_monitored_tables", None)
        return other

    def as_of(self, moment: datetime) -> Self:
        """The same project, for a run that takes another time for now."""
        other = copy.copy(self)
        other.run_started_at = moment
        return other

    def jinja_context(self) -> dict[str, Any]:
        target = {"name": self.target_name}
        # Where definitions are loaded, the target's environment variables may be unset, and are seldom needed.
        with suppress(ProjectError):
            target |= self._public_target
        return {
            **base_context(self.variables.var, self.env),
            "run_started_at": self.run_started_at,
            "target": target,
        }

    @cached_property
    def _settings_from_vars(self) -> tuple[ProjectSettings, dict[str, WrittenSetting]]:
        return self.variables.settings(self.env)

    @cached_property
    def _profile(self) -> Profile | None:
        path = find_profiles_file(self._profiles_dir, self.directory)
        name = self._profile_name or render(self.file.get("profile"), self._profile_context)
        if path is None or not name:
            return None
        return read_profile(path, str(name), self._target_name, self._profile_context)

    def _profiles_dir_from_env(self) -> Path | None:
        """A relative path starts where dbt runs, which is the working folder or the project's."""
        if not (named := read_dbt_variable(self.env, "PROFILES_DIR")):
            return None
        in_project = self.directory / named
        is_here = not self.dbt_runs_in_project_dir and Path(named, "profiles.yml").is_file()
        return _path(in_project if in_project.is_dir() and not is_here else named)

    def _required_profile(self) -> Profile:
        if self._profile:
            return self._profile
        if find_profiles_file(self._profiles_dir, self.directory):
            raise ProjectError("dbt_project.yml names no profile. Add 'profile:' to it, or use --profile.")
        raise ProjectError(
            f"There is no profiles.yml in {self._profiles_dir or f'{self.directory} or ~/.dbt'}. "
            "Name its folder with --profiles-dir, or give both --manifest and --warehouse."
        )

    def _profile_context(self) -> dict[str, Any]:
        # As in dbt, a profile sees only the vars of the command line.
        return base_context(Variables({}, self._overrides, self._profile_context).var, self.env)

    @cached_property
    def _public_target(self) -> dict[str, Any]:
        if self._profile is None:
            return {}
        target = self._profile.target(self._profile_context, with_secrets=False)
        database = target.get("dbname") or target.get("catalog") or target.get("project")
        return {
            "database": database,
            "schema": target.get("dataset"),
            **target,
            "name": self._profile.target_name,
        }

    @cached_property
    def _dbt(self) -> DbtCli:
        profile = self._required_profile()
        folder = (
            self._writable_folder() / "dbt" / re.sub(r"[^\w-]", "_", f"{profile.name}-{profile.target_name}")
        )
        folder.mkdir(parents=True, exist_ok=True)
        return DbtCli(
            self.directory, profile, self._overrides, folder, self.read_credentials().secrets, self.env
        )

    def _writable_folder(self) -> Path:
        folder = self.home / ".dq"
        try:
            folder.mkdir(exist_ok=True)
            (folder / ".gitignore").write_text("*\n")
        except OSError:
            # A deployed project is often read-only.
            digest = digest_text(f"{Path.home()}{self.directory}")
            folder = Path(tempfile.gettempdir()) / f"dq-{digest}"
            folder.mkdir(mode=0o700, exist_ok=True)
        return folder


def _path(given: PathLike | None) -> Path | None:
    return Path(given).expanduser().resolve() if given else None
