"""The two builds of a project that a diff compares, each known by the artifacts that dbt left."""

import copy
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dq_dagster.errors import ProjectError
from dq_dagster.project.artifacts.manifest import Manifest
from dq_dagster.project.project import PathLike, Project
from dq_dagster.warehouse.connection import Credentials

DEFAULT_BASE = "target-base"
#: The status of a table whose file is newer than its build.
EDITED = "edited"
_BUILDING_COMMANDS = ("build", "run", "seed", "snapshot", "retry")


@dataclass(frozen=True)
class RunResults:
    """What run_results.json says of the last dbt command. One that builds nothing has no statuses."""

    statuses: Mapping[str, str] = field(default_factory=dict)
    deferred: bool = False


class Build(Project):
    """A project as one deployment has it."""

    @classmethod
    def of(cls, project: Project) -> "Build":
        build = cls.__new__(cls)
        vars(build).update(vars(project))
        return build

    @property
    def manifest_path(self) -> Path:
        return self._manifest_path or self.target_path / "manifest.json"

    def as_last_built(self) -> "Build":
        """With the manifest that dbt left in the target path, which is never parsed again."""
        if not self.manifest_path.is_file() and not self._manifest_path:
            _ = self.file
            raise ProjectError(
                f"There is no manifest at {self.manifest_path}. Build the branch with dbt first, "
                "or name its artifacts with --target-path or --manifest."
            )
        self._manifest_path = self.manifest_path
        return self

    def base(self, given: PathLike | None) -> "Build":
        """The same project as the base deployment has it. A relative path may also start at the project."""
        places = [Path(given).expanduser()] if given else []
        places.append(self.directory / (given or DEFAULT_BASE))
        files = [
            place / "manifest.json" if place.suffix != ".json" or place.is_dir() else place
            for place in places
        ]
        file = next((file for file in files if file.is_file()), None)
        if file is None:
            raise ProjectError(
                f"There is no base manifest at {files[0]}. Give production's manifest.json, or its folder, with "
                "--base. To make one, check out the main branch and run "
                f"`dbt compile --target <production> --target-path {DEFAULT_BASE}`."
            )
        if file.samefile(self.manifest_path):
            raise ProjectError(f"{file} is the branch's own manifest. Give production's with --base.")
        base = self.seen_through(Manifest.read(file))
        base._manifest_path = file
        if base.manifest.project_name != self.manifest.project_name:
            raise ProjectError(
                f"{file} is a manifest of the project '{base.manifest.project_name}', not of "
                f"'{self.manifest.project_name}'. Give this project's with --base."
            )
        return base

    def credentials_of(self, target: str | None, url: str | None) -> Credentials | None:
        """Another target of the same profile, or a URL; None if neither is given."""
        if not target and not url:
            return None
        other = copy.copy(self)
        for cached in ("credentials", "_profile"):
            vars(other).pop(cached, None)
        other._target_name, other._warehouse_url = target, url
        other.limits = self.limits
        return other.credentials

    def last_run(self) -> RunResults | None:
        try:
            results: dict[str, Any] = json.loads(
                self.manifest_path.with_name("run_results.json").read_bytes()
            )
            if results["args"]["which"] not in _BUILDING_COMMANDS:
                return RunResults()
            statuses = {result["unique_id"]: result["status"] for result in results["results"]}
        except (OSError, ValueError, LookupError, TypeError):
            return None
        if results.get("metadata", {}).get("invocation_id") != self.manifest.raw["metadata"].get(
            "invocation_id"
        ):
            # The project has been parsed since, so the manifest may describe code that was never built.
            built_at = self.manifest_path.with_name("run_results.json").stat().st_mtime
            for key, node in self.manifest.tables.items():
                file = self.directory / node.get("original_file_path", "")
                if (
                    file.suffix in (".sql", ".py", ".csv")
                    and file.is_file()
                    and file.stat().st_mtime > built_at
                ):
                    statuses[key] = EDITED
        return RunResults(statuses, bool(results["args"].get("defer")))
