"""The checklist files, as the page reads and changes them. They are read afresh each time, as people edit them too."""

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dq_dagster.diffing.checklist.edits import Entry, edit_checklist
from dq_dagster.diffing.checklist.file import (
    BrokenCheck,
    Check,
    read_checklist,
    read_entry,
    unread_checklists,
)
from dq_dagster.diffing.checklist.places import FILES, checklist_files
from dq_dagster.errors import ProjectError, SettingsError
from dq_dagster.web.review.views import View, entry_ids, entry_view, run_id

_EDITABLE = ("name", "description", "approved")


class SavedChecks:
    def __init__(self, project_dir: Path, given: Path | None) -> None:
        self._project_dir = project_dir
        self._given = checklist_files(project_dir, given)[0] if given else None
        self._lock = threading.Lock()

    @property
    def files(self) -> list[Path]:
        return [self._given] if self._given else checklist_files(self._project_dir, None)

    @property
    def home(self) -> Path:
        """Where new checks go. Recce's file is left to hold what Recce can read."""
        own = (file for file in self.files if file.name in FILES[:2])
        return self._given or next(own, self._project_dir / FILES[0])

    def read(self) -> dict[str, Check | BrokenCheck]:
        """Every file's checks, by id."""
        found: dict[str, Check | BrokenCheck] = {}
        for file in self.files:
            checks = read_checklist(file)
            found |= {
                f"{file.name}/{key}": check for key, check in zip(entry_ids(checks), checks, strict=True)
            }
        unread = () if self._given else unread_checklists(self._project_dir)
        return found | {check.name: check for check in unread}

    def view(self) -> View:
        return {"file": self.home.name, "entries": [entry_view(*item) for item in self.read().items()]}

    def add(self, entry: Entry) -> None:
        """Add a check. If it is there already, as after the first half of a double click, nothing changes."""
        check = checked(entry)
        with self._lock:
            known = (saved for saved in self.read().values() if isinstance(saved, Check))
            if not any((saved.name, run_id(saved)) == (check.name, run_id(check)) for saved in known):
                edit_checklist(self.home, lambda entries: (len(entries), entry))

    def change(self, key: str, was: Mapping[str, Any], now: Mapping[str, Any] | None) -> None:
        """Set some of an entry's fields, or with None remove it, provided that it still holds what the page showed."""
        file_name, _, own_id = key.rpartition("/")
        conflict = ProjectError(
            f"Not saved: that check has just been changed in {file_name}. Look at it again."
        )

        def edit(entries: list[Entry]) -> tuple[int, Entry | None]:
            checks = [read_entry(entry, "") for entry in entries]
            at = next((at for at, found in enumerate(entry_ids(checks)) if found == own_id), None)
            if at is None:
                raise conflict
            for name in set(_EDITABLE).intersection(was):
                # A page sends a change again if it was reloaded before it heard the answer.
                if getattr(checks[at], name) not in (was[name], (now or was).get(name, was[name])):
                    raise conflict
            if now is None:
                return at, None
            changes = {name: now[name] for name in _EDITABLE if name in now}
            entry = {
                name: value for name, value in (entries[at] | changes).items() if changes.get(name, True)
            }
            checked(entry)
            return at, entry

        file = next((file for file in self.files if file.name == file_name), None)
        if file is None:
            raise conflict
        with self._lock:
            edit_checklist(file, edit)


def checked(entry: Entry) -> Check:
    check = read_entry(entry, "The check")
    if isinstance(check, BrokenCheck):
        raise SettingsError(check.reason)
    return check
