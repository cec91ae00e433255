"""The two builds of a project that a diff compares, each known by the artifacts that dbt left."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dq_dagster.errors import ProjectError
from dq_dagster.project.artifacts.manifest import Manifest
from dq_dagster.project.project import PathLike, Project

DEFAULT_BASE = "target-base"
#: The status of a table whose file is newer than its build.
EDITED = "edited"
_BUILDING_COMMANDS = ("build", "run", "seed", "snapshot", "retry")


@dataclass(frozen=True)
class RunResults:
    """What run_results.json says of the last dbt command. One that builds nothing has no statuses."""

    statuses: Mapping[str, str] = field(default_factory=dict)
    deferred: bool = False


@dataclass(frozen=True)
class Build:
    """A project as one deployment has it."""

    project: Project
    last_run: RunResults | None = None

    @classmethod
    def last_of(cls, project: Project) -> "Build":
        """The build whose artifacts dbt left in the target path. The project is not parsed again."""
        file = project.manifest_path
        if not file.is_file() and file.parent == project.target_path:
            _ = project.file
            raise ProjectError(
                f"There is no manifest at {file}. Build the branch with dbt first, "
                "or name its artifacts with --target-path or --manifest."
            )
        built = cls(project.with_options(manifest=file))
        return cls(built.project, built._read_last_run())

    @property
    def manifest(self) -> Manifest:
        return self.project.manifest

    @property
    def manifest_path(self) -> Path:
        return self.project.manifest_path

    @property
    def directory(self) -> Path:
        return self.project.directory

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
        base = Build(self.project.with_options(manifest=file))
        if base.manifest.project_name != self.manifest.project_name:
            raise ProjectError(
                f"{file} is a manifest of the project '{base.manifest.project_name}', not of "
                f"'{self.manifest.project_name}'. Give this project's with --base."
            )
        return base

    def _read_last_run(self) -> RunResults | None:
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
