"""Which files are a project's checklists, and which only look as if they were."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dq_dagster.errors import ProjectError, nearest
from dq_dagster.project.files import MAX_YAML_MEGABYTES, read_bytes

FILES = ("dq_checklist.yml", "dq_checklist.yaml", "recce.yml")
#: The extensions that a slip or an editor gives. Those of backups and examples are not among them.
_EXTENSIONS = re.compile(r"(\.(ya?ml|ym|yam|json|txt))*$")
#: A name without its extensions and punctuation.
_OUR_STEM = "dqchecklist"
#: A file of such a name may be another tool's, so it counts only if it holds a list of checks.
_LOOSE_STEMS = ("checklist", "dq", "dqcheck", "dqchecks", "dqdagsterchecklist")
#: Only in YAML, since the JSON that `dq diff` and Recce write has the key `checks` too.
_HAS_CHECKS = re.compile(rb"(?m)(^|\xef\xbb\xbf)checks *:")


def checklist_files(project_dir: Path, given: Path | None) -> list[Path]:
    """The given file, or else whichever of the usual ones the project has."""
    if given and not (given.is_file() or (given := project_dir / given).is_file()):
        raise ProjectError(f"There is no checklist at {given}.")
    return [given] if given else [project_dir / name for name in FILES if (project_dir / name).is_file()]


def misnamed_checklists(project_dir: Path) -> Iterator[tuple[str, str]]:
    """The files that were meant as the checklist but are not read, each with what to do about it."""
    read = checklist_files(project_dir, None)
    for file in sorted(_files_nearby(project_dir)):
        if _is_meant_as_checklist(file, has_checklist=bool(read)) and not any(map(file.samefile, read)):
            name = os.path.relpath(file, project_dir)
            fix = f"Keep its checks in {FILES[0]} beside dbt_project.yml, or name the file with --checklist."
            yield name, f"{name} is not read. {fix}"


def _files_nearby(project_dir: Path) -> Iterator[Path]:
    """Those in the project's folder, in the folders just inside it, and at the top of a repository just above it."""
    above = [project_dir.parent] if (project_dir.parent / ".git").exists() else []
    for folder in (project_dir, *project_dir.glob("*/"), *above):
        with suppress(OSError):
            if folder == project_dir or not (folder / "dbt_project.yml").exists():
                yield from folder.iterdir()


def _is_meant_as_checklist(file: Path, *, has_checklist: bool) -> bool:
    stem = re.sub(r"[\W_]", "", _EXTENSIONS.sub("", file.name.lower()))
    if stem == _OUR_STEM:
        return file.is_file()
    is_a_slip = abs(len(stem) - len(_OUR_STEM)) <= 1 and nearest(stem, [_OUR_STEM], 0.8)
    # Beside a checklist that is read, a file with a like name is a second one, for --checklist.
    is_named_alike = stem == "recce" or (not has_checklist and (is_a_slip or stem in _LOOSE_STEMS))
    if is_named_alike and file.is_file():
        with suppress(ProjectError):
            return bool(_HAS_CHECKS.search(read_bytes(file, MAX_YAML_MEGABYTES)))
    return False
