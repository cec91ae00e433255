"""What one command adds to a project: its clock, where its history is kept, and how it reaches the warehouse."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from dq_dagster.project.project import Project
from dq_dagster.warehouse.connection import Credentials
from dq_dagster.warehouse.execution import QueryLimits


@dataclass(frozen=True)
class RunContext:
    project: Project

    @classmethod
    def of(cls, **options: Any) -> "RunContext":
        return cls(Project(**options))

    def with_warehouse(self, *, target: str | None = None, url: str | None = None) -> "RunContext":
        """The same run against another target of the profile, or a URL. Both share one set of query limits."""
        other = self.project.with_options(target=target, warehouse=url)
        other._warehouse_url, other.limits = url, self.limits
        return RunContext(other)

    @property
    def warehouse_url(self) -> str | None:
        return self.project._warehouse_url

    @property
    def clock(self) -> datetime:
        return self.project.clock

    @property
    def threads(self) -> int:
        return self.project.threads

    @property
    def environment(self) -> str:
        return self.project.environment

    @property
    def store_url(self) -> str:
        return self.project.store_url

    @property
    def limits(self) -> QueryLimits:
        return self.project.limits

    @property
    def credentials(self) -> Credentials:
        return self.project.credentials
