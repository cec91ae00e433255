"""What a project's folder holds, whatever its manifest says."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from dq_dagster.project.artifacts.parsing import source_files

_VERSION = re.compile(r"_v[\d_.]+$")
_SNAPSHOT = re.compile(rb"{%-?\s*snapshot\s+(\w+)")


@dataclass(frozen=True)
class SourcesOnDisk:
    """A manifest may be older than the files, or be another branch's. What it lacks may therefore still exist."""

    directory: Path
    project_file: Mapping[str, Any]

    @cached_property
    def files(self) -> list[Path]:
        return list(source_files(self.directory, self.project_file))

    def has(self, name: str) -> bool:
        """Whether a model, seed, snapshot, folder or package has this name."""
        return name in self._names or name in self._snapshots

    def is_of_a_package(self, file: Path) -> bool:
        packages = self.project_file.get("packages-install-path") or "dbt_packages"
        return file.is_relative_to(self.directory / str(packages))

    @cached_property
    def _names(self) -> set[str]:
        stems = {file.stem for file in self.files if file.suffix in (".sql", ".py", ".csv")}
        parents = {file.parent for file in self.files} - {self.directory}
        folders = {path.name for parent in parents for path in (parent, *parent.glob("*/"))}
        return {
            *stems,
            *(_VERSION.sub("", stem) for stem in stems),
            *folders,
            str(self.project_file.get("name")),
        }

    @cached_property
    def _snapshots(self) -> set[str]:
        texts = (file.read_bytes() for file in self.files if file.suffix == ".sql")
        return {name.decode() for text in texts for name in _SNAPSHOT.findall(text)}
