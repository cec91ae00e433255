"""The edits that no manifest shows: to a seed over 1 MB, and to the project's vars."""

from functools import cache

from dq_dagster.diffing.recompiling import Recompiler
from dq_dagster.project.artifacts.builds import Build
from dq_dagster.project.artifacts.code import lacks_checksum
from dq_dagster.project.artifacts.unread_files import FILES_WITH_VARS, saved_at


class Edits:
    def __init__(self, build: Build) -> None:
        self._build = build
        self._recompiler = Recompiler(build)
        self.is_edited = cache(self._is_edited)

    def _is_edited(self, key: str) -> bool:
        build = self._build
        if not build.is_checked_out:
            return False
        node = build.manifest.tables[key]
        if lacks_checksum(node):
            attempt = build.last_attempt(key)
            return attempt is not None and saved_at(build.file_of(node)) > attempt.at
        has_new_vars = any(build.directory / name in build.unread_files for name in FILES_WITH_VARS)
        return has_new_vars and build.code.reads_vars(key) and not self._recompiler.reproduces(node)
