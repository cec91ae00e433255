"""What one command adds to a project: its clock, where its history is kept, and how it reaches the warehouse."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import Any

from dq_dagster.errors import SettingsError
from dq_dagster.project.config.settings import ProjectSettings
from dq_dagster.project.config.validation import validate
from dq_dagster.project.deployment import branch_deployment, throwaway_platform
from dq_dagster.project.environment import read_variable
from dq_dagster.project.project import Project
from dq_dagster.warehouse.connection import Credentials
from dq_dagster.warehouse.engines import credentials_from_url
from dq_dagster.warehouse.execution import DEFAULT_THREADS, QueryLimits


@dataclass(frozen=True, kw_only=True)
class RunContext:
    project: Project
    #: The history's URL, if one was given.
    store: str | None = field(repr=False)
    #: A URL that is used in place of the project's dbt profile.
    warehouse_url: str | None = field(repr=False)
    #: How many queries may run at once.
    threads: int
    #: Setting it, from any thread, ends the queries as Ctrl-C does.
    cancel: Event | None
    #: Where a relative path in the profile is looked for.
    folders: tuple[Path, ...]
    #: False turns the search for causes off, whatever the project's settings say.
    may_explain: bool = True
    #: Whether the process may be forked, to share a run's work among its cores.
    may_fork: bool = False

    @classmethod
    def of(
        cls,
        *,
        store: str | None = None,
        warehouse: str | None = None,
        threads: int = DEFAULT_THREADS,
        cancel: Event | None = None,
        clock: datetime | None = None,
        explain: bool = True,
        fork: bool = False,
        **project_options: Any,
    ) -> "RunContext":
        """Make a context from a command's options.

        The store and the warehouse default to DQ_STORE and DQ_WAREHOUSE.
        """
        project = Project(**project_options, run_started_at=clock)
        return cls(
            project=project,
            store=store or read_variable(project.env, "DQ_STORE"),
            warehouse_url=warehouse or read_variable(project.env, "DQ_WAREHOUSE"),
            threads=threads,
            cancel=cancel,
            folders=(project.directory,)
            if project.dbt_runs_in_project_dir
            else (Path.cwd(), project.directory),
            may_explain=explain,
            may_fork=fork,
        )

    @property
    def clock(self) -> datetime:
        """The moment that the whole run takes to be now."""
        return self.project.run_started_at

    @cached_property
    def environment(self) -> str:
        """Which of the project's histories this is: the branch deployment's, or else the dbt target's."""
        return branch_deployment() or self.project.target_name

    @cached_property
    def store_url(self) -> str:
        if self.store:
            return self.store
        if platform := throwaway_platform():
            raise SettingsError(
                f"On {platform} each run gets a fresh container, so a history kept in the project would be lost. "
                "Set DQ_STORE to a database that lasts, such as postgresql://user:password@host/database."
            )
        return f"sqlite:///{self.project.home / '.dq' / 'history.db'}"

    @cached_property
    def limits(self) -> QueryLimits:
        given = read_variable(self.project.env, "DQ_QUERY_TIMEOUT")
        settings = (
            validate(ProjectSettings, {"query_timeout": given}, lambda _: "DQ_QUERY_TIMEOUT")
            if given
            else self.project.settings
        )
        return QueryLimits(self.threads, settings.query_timeout, self.cancel)

    @cached_property
    def credentials(self) -> Credentials:
        return self._credentials(self.project, self.warehouse_url)

    def other_credentials(self, *, target: str | None, url: str | None) -> Credentials:
        """The credentials of another target of the profile, or of a URL.

        They share this run's limits on queries.
        """
        return self._credentials(self.project.with_options(target=target), url)

    def _credentials(self, project: Project, url: str | None) -> Credentials:
        credentials = credentials_from_url(url) if url else project.read_credentials()
        return replace(credentials, folders=self.folders, limits=self.limits)
