"""The review page from plain Python. `dq review` is a thin layer over this."""

from pathlib import Path

from typing_extensions import Unpack

from dq_dagster.api.diffs import open_comparison, selection_of
from dq_dagster.api.options import ProjectOptions, Selectors
from dq_dagster.project.project import PathLike
from dq_dagster.warehouse.execution import DEFAULT_THREADS
from dq_dagster.web.review.server import ReviewServer
from dq_dagster.web.review.session import Session


def review(
    *,
    base: PathLike | None = None,
    base_target: str | None = None,
    base_warehouse: str | None = None,
    allow_download: bool = False,
    select: Selectors = None,
    exclude: Selectors = None,
    package: Selectors = None,
    all: bool = False,
    checklist: PathLike | None = None,
    threads: int = DEFAULT_THREADS,
    port: int = 0,
    **options: Unpack[ProjectOptions],
) -> ReviewServer:
    """The server of `dq review`. Open its `url`, and call `run()`, which returns after `stop()` or Ctrl-C."""

    def open_session() -> Session:
        comparison = open_comparison(
            base=base,
            base_target=base_target,
            base_warehouse=base_warehouse,
            allow_download=allow_download,
            threads=threads,
            **options,
        )
        selection = selection_of(select, exclude, package, all)
        return Session(comparison, selection, Path(checklist) if checklist else None, threads)

    return ReviewServer(open_session, port)
