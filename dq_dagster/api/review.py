"""The review page from plain Python. `dq review` is a thin layer over this."""

from pathlib import Path

from typing_extensions import Unpack

from dq_dagster.api.diffs import open_comparison, selection_of
from dq_dagster.api.options import ProjectOptions, Selectors
from dq_dagster.diffing.newer_rows import Until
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
    until: Until | None = None,
    select: Selectors = None,
    exclude: Selectors = None,
    package: Selectors = None,
    all: bool = False,
    checklist: PathLike | None = None,
    threads: int = DEFAULT_THREADS,
    port: int = 0,
    **options: Unpack[ProjectOptions],
) -> ReviewServer:
    """Make the server of the review page, as `dq review` does.

    Args:
        base: The base's manifest.json, or its folder. By default it is `target-base`.
        base_target: The dbt target through which the base is read.
        base_warehouse: A SQLAlchemy URL through which the base is read.
        allow_download: Whether rows may be brought to this machine when no connection reads both sides.
        until: Compare only the rows before this time. "auto" takes the newest time that the base has.
        select: dbt selectors for the models to compare when the page opens. By default, those that may differ.
        exclude: dbt selectors for models to leave out of those.
        package: Take only the models of these dbt packages.
        all: Compare every model when the page opens.
        checklist: The file of saved checks. By default it is dq_checklist.yml.
        threads: The most queries to run at once.
        port: Where to listen on this machine. By default, any free port.
        **options: The options that every command takes, such as `project_dir` and `target`.

    Returns:
        The server. Open its `url`, and call `run()`, which returns after `stop()` or Ctrl-C.

    Example:
        >>> server = dq_dagster.review(project_dir="shop")
        >>> webbrowser.open(server.url)
        >>> server.run()
    """

    def open_session() -> Session:
        comparison = open_comparison(
            base=base,
            base_target=base_target,
            base_warehouse=base_warehouse,
            allow_download=allow_download,
            until=until,
            threads=threads,
            **options,
        )
        selection = selection_of(select, exclude, package, all)
        return Session(comparison, selection, Path(checklist) if checklist else None, threads)

    return ReviewServer(open_session, port)
