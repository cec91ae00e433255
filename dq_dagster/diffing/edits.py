"""Edits that were saved after dbt wrote the manifest, and that it therefore does not show."""

import hashlib
from functools import cache
from pathlib import Path

from dq_dagster.diffing.recompiling import Recompiler
from dq_dagster.project.artifacts.builds import Build
from dq_dagster.project.artifacts.code import lacks_checksum, plain_lines, source_of
from dq_dagster.project.artifacts.manifest import Node

_FILES_WITH_VARS = ("dbt_project.yml", "vars.yml")


class Edits:
    """A checkout touches files that it does not change, so a newer file is read before it counts as edited."""

    def __init__(self, build: Build) -> None:
        self._build = build
        self._recompiler = Recompiler(build)
        self._saved_at = cache(_saved_at)
        self.is_edited = cache(self._is_edited)

    def _is_edited(self, key: str) -> bool:
        build = self._build
        if not build.is_checked_out:
            return False
        node = build.manifest.tables[key]
        if lacks_checksum(node):
            attempt = build.last_attempt(key)
            return attempt is not None and self._saved_at(self._file(node)) > attempt.at
        if any(map(self._has_other_text, (node, *build.code.macros(key).values()))):
            return True
        has_newer_vars = any(self._is_newer(build.directory / name) for name in _FILES_WITH_VARS)
        return has_newer_vars and build.code.reads_vars(key) and not self._recompiler.reproduces(node)

    def _has_other_text(self, part: Node) -> bool:
        file = self._file(part)
        is_own = part.get("package_name") == self._build.manifest.project_name
        if not (is_own and file.suffix in (".sql", ".py", ".csv") and self._is_newer(file)):
            return False
        text = plain_lines(file.read_text(encoding="utf-8", errors="replace"))
        if part["resource_type"] == "seed":
            # Whether dbt changes the line ends before hashing depends on its version.
            forms = (text.encode(), file.read_bytes().strip())
            return part["checksum"]["checksum"] not in (hashlib.sha256(form).hexdigest() for form in forms)
        if part["resource_type"] == "model" and file.suffix == ".sql":
            return text != source_of(part)
        # A file of macros or of snapshots may hold several.
        return source_of(part) not in text

    def _file(self, part: Node) -> Path:
        return self._build.directory / str(part.get("original_file_path", ""))

    def _is_newer(self, file: Path) -> bool:
        return self._saved_at(file) > self._saved_at(self._build.manifest_path)


def _saved_at(file: Path) -> float:
    return file.stat().st_mtime if file.is_file() else 0.0
