"""Changing one entry of a checklist file, and leaving every other line as its author wrote it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from dq_dagster.errors import ProjectError
from dq_dagster.project.files import parse_yaml, read_text, replace_file
from dq_dagster.project.yaml_edits import rewrite

Entry = dict[str, Any]
#: Takes the entries that the file holds at the moment. It gives a place among them, or one past them, and what is
#: to be there: None for nothing.
Edit = Callable[[list[Entry]], tuple[int, Entry | None]]


def edit_checklist(file: Path, edit: Edit) -> None:
    """Apply an edit to the file. If somebody saves it meanwhile, the edit is made again on what they saved."""
    while True:
        text = _read(file)
        edited = _apply(edit, text, str(file))
        if edited is None:
            raise ProjectError(
                f"{file} was left as it is: it is not a valid checklist, or this change would alter other entries "
                "through a YAML anchor. Edit it by hand."
            )
        if _read(file) == text:
            replace_file(file, edited)
            return


def _read(file: Path) -> str:
    return read_text(file) if file.exists() else ""


def _apply(edit: Edit, text: str, file_name: str) -> str | None:
    text += "\n" if text and not text.endswith("\n") else ""
    content = parse_yaml(text, file_name, unique_keys=True) or {}
    if not isinstance(content, dict) or not isinstance(entries := content.get("checks") or [], list):
        return None
    at, entry = edit(entries)
    wanted = [*entries[:at], *([entry] if entry else []), *entries[at + 1 :]]
    return rewrite(text, {**content, "checks": wanted or None})
