"""Files that were saved or deleted after dbt wrote a manifest, and that it therefore does not show."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path

from dq_dagster.project.artifacts.attempts import parse_time
from dq_dagster.project.artifacts.code import lacks_checksum
from dq_dagster.project.artifacts.parsing import source_files
from dq_dagster.project.project import Project

FILES_WITH_VARS = ("dbt_project.yml", "vars.yml")


def unread_files(project: Project) -> set[Path]:
    """A checkout touches files that it does not change, so a newer file counts only if its text is new to dbt."""
    manifest, folder = project.manifest, project.directory
    listed = {
        folder / node["original_file_path"]: node
        for node in manifest.tables.values()
        if node["package_name"] == manifest.project_name and node.get("original_file_path")
    }
    # A manifest that was copied here is newer than the files, whatever it was parsed from.
    generated_at = manifest.raw.get("metadata", {}).get("generated_at")
    parsed_at = parse_time(generated_at) or saved_at(project.manifest_path)
    packages = packages_folder(project)
    # A package also ships files that dbt never reads, such as its own tests' project.
    of_packages = {
        packages / part["package_name"] / path.rpartition("://")[2]
        for part in (*manifest.tables.values(), *manifest.raw["macros"].values())
        for path in filter(None, (part.get("original_file_path"), part.get("patch_path")))
    }
    newer = {
        file
        for file in source_files(folder, project.file)
        if saved_at(file) > parsed_at
        and (file.parent != folder or file.name in FILES_WITH_VARS)
        and (file in of_packages or not file.is_relative_to(packages))
        and not (file in listed and lacks_checksum(listed[file]))
    }
    known = _checksums_known_to_dbt(project.manifest_path.parent) if newer else set()
    # A folder that was shipped with the artifacts and without the models has lost nothing.
    deleted = {
        file
        for file, node in listed.items()
        if not file.exists() and (folder / Path(node["original_file_path"]).parts[0]).is_dir()
    }
    return deleted | {file for file in newer if known.isdisjoint(_checksums(file))}


def packages_folder(project: Project) -> Path:
    return project.directory / str(project.file.get("packages-install-path") or "dbt_packages")


def saved_at(file: Path) -> float:
    return file.stat().st_mtime if file.is_file() else 0.0


def _checksums_known_to_dbt(target_path: Path) -> set[bytes]:
    """dbt keeps the SHA-256 of each file that it has parsed, as text."""
    with suppress(OSError):
        return set(re.findall(rb"[0-9a-f]{64}", (target_path / "partial_parse.msgpack").read_bytes()))
    return set()


def _checksums(file: Path) -> list[bytes]:
    """dbt strips every file but dbt_project.yml before it hashes it."""
    content = file.read_bytes()
    return [hashlib.sha256(form).hexdigest().encode() for form in (content, content.strip())]
