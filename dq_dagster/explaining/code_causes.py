"""Naming the change of code behind a finding, down to the macro or the var, with its commit."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial

from dq_dagster.errors import DqError
from dq_dagster.explaining.code_changes import CodeChanges, ColumnsOf, Dependence
from dq_dagster.explaining.known_words import words_of_the_languages
from dq_dagster.model.cause import CodeCause
from dq_dagster.project.artifacts.code import plain_lines
from dq_dagster.project.artifacts.code_parts import CodeParts, Parts, to_part
from dq_dagster.project.artifacts.manifest import dependencies, display_name
from dq_dagster.project.artifacts.masking import Unmasker, mask_part
from dq_dagster.project.commits import Commit, Commits
from dq_dagster.project.config.variables import FILES_WITH_VARS, Variables
from dq_dagster.project.files import parse_yaml

_MOST_CAUSES = 3


class CodeCauses:
    """Compares today's code with an earlier state of it."""

    def __init__(self, code: CodeParts, masked: Parts, columns_of: ColumnsOf, columns: Iterable[str]) -> None:
        """`masked` is the earlier code as the history keeps it. `columns` are names that it may hold."""
        self._code, self._project, self._columns_of = code, code.project, columns_of
        self._unmasker = Unmasker(code.all)
        self._before = self._unmask(masked, columns)
        self._changes = self._changes_to(code.all)
        self._commits = Commits(code.project.directory)
        self._known: dict[Dependence, list[CodeCause]] = {}

    def find(self, dependence: Dependence) -> list[CodeCause]:
        """The changes that can alter what a finding was measured from, the most direct first."""
        if dependence not in self._known:
            altering = list(self._changes.find_altering(dependence).items())[:_MOST_CAUSES]
            self._known[dependence] = [self._describe(key, column, dependence) for key, column in altering]
        return self._known[dependence]

    def _unmask(self, masked: Parts, columns: Iterable[str]) -> Parts:
        unmasker = self._unmasker
        unmasker.teach([*words_of_the_languages(), *".".join(masked).split("."), *columns])
        for part, text in masked.items():
            if part in self._project.manifest.tables and not unmasker.knows_all_of(part, text):
                # A model may have stopped reading a column that its parent still has.
                for parent in dependencies(json.loads(text)):
                    unmasker.teach(self._columns_of(parent))
        return {part: unmasker.unmask_part(part, text) for part, text in masked.items()}

    def _changes_to(self, after: Parts) -> CodeChanges:
        return CodeChanges(self._code, (self._before, after), self._columns_of)

    def _describe(self, key: str, column: str | None, dependence: Dependence) -> CodeCause:
        parts = self._changes.changed_parts[key]
        alters = partial(self._alters_alone, key, dependence)
        if len(parts) > 1:
            parts = [part for part in parts if alters(part, self._code.all.get(part))] or parts
        commit = self._find_commit(parts[0], alters)
        return CodeCause(
            table=display_name(self._project.manifest.tables[key]),
            table_id=key,
            commit=commit and commit.short_hash,
            subject=commit and commit.subject,
            through=() if key in parts else tuple(map(_name_part, parts)),
            column=column,
        )

    def _alters_alone(self, key: str, dependence: Dependence, part: str, text: str | None) -> bool:
        """Whether a table would alter the finding if this text of one part were its only change."""
        if text == self._before.get(part):
            return False
        undone = {other: self._before.get(other) for other in self._changes.changed_parts[key]}
        trial = {**self._code.all, **{other: old for other, old in undone.items() if old}, part: text}
        after = {name: kept for name, kept in trial.items() if kept}
        changes = self._changes if after == self._code.all else self._changes_to(after)
        return key in changes.find_altering(dependence)

    def _find_commit(self, part: str, alters: Callable[[str, str | None], bool]) -> Commit | None:
        def has_change(content: str) -> bool:
            text = self._read_part(part, content)
            return text == self._code.all.get(part) != self._before.get(part) or alters(part, text)

        commits = (self._commits.find(file, has_change) for file in self._files_of(part))
        return next(filter(None, commits), None)

    def _files_of(self, part: str) -> Sequence[str]:
        """The project's own files that may hold a part. An installed package is not in its repository."""
        kind, _, name = part.partition(".")
        if kind == "var":
            return () if name in self._project.variables.overrides else FILES_WITH_VARS
        manifest = self._project.manifest
        node = manifest.tables.get(part) or manifest.raw["macros"][part]
        file = node.get("original_file_path")
        return [file.replace("\\", "/")] if file and node["package_name"] == manifest.project_name else []

    def _read_part(self, part: str, content: str) -> str | None:
        """A part as an earlier content of its file has it, or None if that lacks it."""
        text = self._find_part(part, content)
        if text is None:
            return None
        # It is compared with stored code, so it must have the same placeholders.
        text, earlier = self._unmasker.unmask_part(part, mask_part(part, text)), self._before.get(part)
        if earlier is None or part.startswith(("var.", "macro.")):
            return text
        # The file decides the table's config and parents too, so the earlier text stands for the earlier part.
        field = "checksum" if part.startswith("seed.") else "raw_code"
        return earlier if json.loads(text)[field] == json.loads(earlier)[field] else text

    def _find_part(self, part: str, content: str) -> str | None:
        kind, _, name = part.partition(".")
        if kind == "var":
            return self._read_var(name, content)
        today, content = json.loads(self._code.all[part]), plain_lines(content)
        if kind == "macro":
            block = rf"(?s)\{{%-?\s*macro\s+{re.escape(today['name'])}\s*\(.*?endmacro\s*-?%\}}"
            found = re.search(block, content)
            return to_part({**today, "macro_sql": found[0]}) if found else None
        if kind == "seed":
            checksum = hashlib.sha256(content.encode()).hexdigest()
            return to_part({**today, "checksum": {"name": "sha256", "checksum": checksum}})
        return to_part({**today, "raw_code": content})

    def _read_var(self, name: str, content: str) -> str | None:
        with suppress(DqError):
            if isinstance(file := parse_yaml(content), dict):
                written = Variables({**file, "name": self._project.name}, {}, dict).as_written()
                return to_part(written[name]) if name in written else None
        return None


def _name_part(part: str) -> str:
    """Such as "macro cents" or "var rate"."""
    kind, _, name = part.partition(".")
    return f"{kind} {name.rpartition('.')[2] if kind == 'macro' else name}"
