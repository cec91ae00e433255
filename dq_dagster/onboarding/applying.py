"""Making the proposed changes, without ever leaving a project that dbt refuses."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

from dq_dagster.errors import ProjectError
from dq_dagster.onboarding.properties import FileChange
from dq_dagster.project.artifacts.manifest import Manifest
from dq_dagster.project.artifacts.parsing import source_files
from dq_dagster.project.config.tables import keys_on
from dq_dagster.project.files import read_text, read_yaml, replace_file
from dq_dagster.project.project import Project
from dq_dagster.wording import listed


def apply(project: Project, changes: Sequence[FileChange], parse: Callable[[], Manifest] | None) -> None:
    """Make all the changes or none. Without `parse` dbt is not run to check them, as it may not be at hand."""
    changes = [change for change in changes if change.text is not None]
    if parse is None:
        _refuse_second_entries(project, changes)
    with ExitStack() as undoing:
        for change in changes:
            file = project.directory / change.path
            before = read_text(file) if file.exists() else None
            replace_file(file, str(change.text))
            if before is None:
                undoing.callback(file.unlink)
            else:
                undoing.callback(replace_file, file, before)
        if parse and changes:
            _check_with_dbt(changes, parse)
        undoing.pop_all()


def _check_with_dbt(changes: Sequence[FileChange], parse: Callable[[], Manifest]) -> None:
    advice = "so no file was changed. `dq init` prints them, to be added by hand."
    try:
        tables = parse().tables
    except ProjectError as error:
        raise ProjectError(f"dbt refused the new settings, {advice} {error}") from None
    unread = [
        change.path
        for change in changes
        if not all(
            any(key == "monitored" for _, key, _ in keys_on(tables.get(id_, {}))) for id_ in change.tables
        )
    ]
    if unread:
        raise ProjectError(f"dbt did not take up the new settings in {listed(unread)}, {advice}")


def _refuse_second_entries(project: Project, changes: Sequence[FileChange]) -> None:
    """Refuse to write a new file for a table that another file describes.

    dbt refuses a table that two files describe, and an old manifest may not know of the first.
    """
    nodes = [
        project.manifest.tables[key]
        for change in changes
        if not (project.directory / change.path).exists()
        for key in change.tables
    ]
    new = {(f"{node['resource_type']}s", node["name"]) for node in nodes}
    for file in source_files(project.directory, project.file) if new else ():
        content = {}
        with suppress(ProjectError):
            content = read_yaml(file) if file.suffix in (".yml", ".yaml") else {}
        for section, entries in content.items():
            for entry in entries if isinstance(entries, list) else ():
                if isinstance(entry, dict) and (section, str(entry.get("name"))) in new:
                    raise ProjectError(
                        f"{file} describes {entry['name']}, which the manifest does not know, so no file was "
                        "changed. Renew the manifest with dbt parse, or leave --manifest out."
                    )
