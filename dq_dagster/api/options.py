"""What the functions have in common."""

from collections.abc import Mapping, Sequence
from threading import Event
from typing import Any, TypedDict

from dq_dagster.project.context import RunContext
from dq_dagster.project.project import PathLike, Project

Selectors = str | Sequence[str] | None


class ProjectOptions(TypedDict, total=False):
    """The options that every command takes, under the same names."""

    project_dir: PathLike | None
    profiles_dir: PathLike | None
    profile: str | None
    target: str | None
    target_path: PathLike | None
    vars: Mapping[str, Any] | str | None
    manifest: PathLike | None
    store: str | None
    warehouse: str | None
    #: Only in Python. Setting it, from any thread, ends the queries as Ctrl-C does.
    cancel: Event | None


def context_in_project(options: ProjectOptions) -> RunContext:
    """The context of a command, which must be in a dbt project. Elsewhere "no incident is open" would mislead."""
    context = RunContext.of(**options)
    context.project.file  # noqa: B018 - raises where there is no project
    return context


def selected_ids(project: Project, select: Selectors, exclude: Selectors) -> set[str] | None:
    return project.select(words(select), words(exclude)) if select or exclude else None


def words(selectors: Selectors) -> Sequence[str]:
    return [selectors] if isinstance(selectors, str) else selectors or ()
