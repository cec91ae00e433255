"""Where a table's settings belong in the project's property files."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dq_dagster.onboarding.proposals import Proposal
from dq_dagster.onboarding.yaml_edits import Addition, Entries, EntryStep, with_additions
from dq_dagster.project.artifacts.manifest import Node
from dq_dagster.project.files import read_text, read_yaml
from dq_dagster.project.project import Project
from dq_dagster.project.yaml_edits import as_yaml

#: Describes the tables that no file describes yet.
NEW_FILE = "dq_monitoring"


@dataclass(frozen=True)
class FileChange:
    #: From the project's folder, or `package://path` in a package.
    path: str
    #: What the file gains, as a document of its own.
    snippet: str
    #: The whole file with that in it. None if it cannot be added without changing something else.
    text: str | None
    #: The ids of the tables that it is about.
    tables: tuple[str, ...]


def file_changes(project: Project, proposals: Sequence[Proposal]) -> list[FileChange]:
    by_file: dict[tuple[str, str] | None, list[tuple[Node, Proposal]]] = {}
    for proposal in proposals:
        node = project.manifest.tables[proposal.id]
        by_file.setdefault(_described_in(node), []).append((node, proposal))
    return [
        _to_existing(project, *place, tables) if place else _to_new(project, tables)
        for place, tables in sorted(by_file.items(), key=lambda item: item[0] or ("~",))
    ]


def _described_in(node: Node) -> tuple[str, str] | None:
    """The file's package, which need not be the table's, and its path there."""
    if node["resource_type"] == "source":
        return node["package_name"], node["original_file_path"]
    package, _, path = (node.get("patch_path") or "").rpartition("://")
    return (package or node["package_name"], path) if path else None


def _to_existing(
    project: Project, package: str, path: str, tables: Sequence[tuple[Node, Proposal]]
) -> FileChange:
    file = project.directory / path
    # A package's files are replaced by the next `dbt deps`.
    is_ours = package == project.manifest.project_name
    entries = Entries(read_yaml(file) if is_ours else {})
    additions = [_addition(node, proposal, entries) for node, proposal in tables]
    text = with_additions(read_text(file), additions) if is_ours else None
    shown = path if is_ours else f"{package}://{path}"
    return FileChange(
        shown, as_yaml(_document(additions)), text, tuple(proposal.id for _, proposal in tables)
    )


def _to_new(project: Project, tables: Sequence[tuple[Node, Proposal]]) -> FileChange:
    folder = Path((project.file.get("model-paths") or ["models"])[0])
    paths = (folder / f"{NEW_FILE}{f'_{number}' if number > 1 else ''}.yml" for number in range(1, 1000))
    path = next(path for path in paths if not (project.directory / path).exists())
    snippet = as_yaml({"version": 2, **_document([_addition(*table, Entries({})) for table in tables])})
    return FileChange(path.as_posix(), snippet, snippet, tuple(proposal.id for _, proposal in tables))


def _addition(node: Node, proposal: Proposal, entries: Entries) -> Addition:
    entry: list[EntryStep] = [f"{node['resource_type']}s", ("name", node.get("source_name") or node["name"])]
    if node["resource_type"] == "source":
        entry += ["tables", ("name", node["name"])]
    elif node.get("version") is not None:
        entry += ["versions", ("v", str(node["version"]))]
    meta = {"meta": dict(proposal.settings)}
    # dbt refuses an entry that has `meta` both beside `config` and inside it.
    with suppress(LookupError, TypeError):
        if "meta" in entries.at(entry):
            return Addition(entry, meta)
    return Addition(entry, {"config": meta})


def _document(additions: Sequence[Addition]) -> dict[str, Any]:
    document: dict[str, Any] = {}
    entries: dict[tuple[EntryStep, ...], dict[str, Any]] = {(): document}
    for addition in additions:
        path = tuple(addition.entry)
        for depth in range(2, len(path) + 1, 2):
            if path[:depth] not in entries:
                section, identity = path[depth - 2 : depth]
                entries[path[:depth]] = {identity[0]: identity[1]}
                entries[path[: depth - 2]].setdefault(str(section), []).append(entries[path[:depth]])
        entries[path].update(addition.values)
    return document
