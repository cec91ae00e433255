"""Diffs from plain Python. `dq diff` is a thin layer over this, and none of it loads the monitoring code."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from typing_extensions import Unpack

from dq_dagster.api.options import ProjectOptions
from dq_dagster.diffing.checklist.file import BrokenCheck, Check, read_checklists
from dq_dagster.diffing.columns.top_k import DEFAULT_K
from dq_dagster.diffing.comparison import Comparison
from dq_dagster.diffing.measures import Both
from dq_dagster.diffing.options import DiffRequest, diff_names
from dq_dagster.diffing.results import DiffResult
from dq_dagster.diffing.run import Progress, Selection, run_diff
from dq_dagster.errors import SettingsError
from dq_dagster.project.artifacts.builds import Build
from dq_dagster.project.project import PathLike
from dq_dagster.warehouse.execution import DEFAULT_THREADS

Words = str | Sequence[str] | None


def diff(
    *,
    base: PathLike | None = None,
    base_target: str | None = None,
    base_warehouse: str | None = None,
    allow_download: bool = False,
    select: Words = None,
    exclude: Words = None,
    package: Words = None,
    all: bool = False,
    diffs: Words = None,
    samples: int = 0,
    top_k: int = DEFAULT_K,
    query: str | None = None,
    key: Words = None,
    checklist: PathLike | bool = True,
    with_page: bool = False,
    threads: int = DEFAULT_THREADS,
    progress: Progress | None = None,
    **options: Unpack[ProjectOptions],
) -> DiffResult:
    """Compare the last build with the base deployment, as `dq diff` does.

    With `query`, only that query is compared, on `key` if there is one. A model that fails is in the result with
    the verdict `error`. `DqError` is raised only if nothing could be done. `with_page` puts what `--html` writes
    in the result's `page`.
    """
    request = DiffRequest(diff_names(diffs), samples, top_k)
    selection = selection_of(select, exclude, package, all)
    if key and query is None:
        raise SettingsError("--key goes with --query. For a model, set dq_diff_key in its meta.")
    if query is not None and selection != Selection():
        raise SettingsError("--query is compared by itself, without --select, --exclude, --package or --all.")
    with open_comparison(
        base=base,
        base_target=base_target,
        base_warehouse=base_warehouse,
        allow_download=allow_download,
        threads=threads,
        **options,
    ) as comparison:
        checks: list[Check | BrokenCheck] = []
        if query is not None:
            from dq_dagster.diffing.compare.queries import diff_query

            names = tuple(name.strip() for word in _words(key) for name in word.split(","))
            result = diff_query(comparison, query, names or None, request)
        else:
            if checklist:
                checks = read_checklists(
                    comparison.builds.current.directory, None if checklist is True else Path(checklist)
                )
            result = run_diff(comparison, selection, request, checks, threads=threads, progress=progress)
        if with_page:
            from dq_dagster.web.review.offline import offline_page

            return replace(result, page=offline_page(comparison, result, selection, checks, query))
        return result


def open_comparison(
    *,
    base: PathLike | None = None,
    base_target: str | None = None,
    base_warehouse: str | None = None,
    allow_download: bool = False,
    threads: int = DEFAULT_THREADS,
    **options: Unpack[ProjectOptions],
) -> Comparison:
    """The last build beside its base, for running single diffs. Use it in a `with` statement."""
    build = Build(**options, threads=threads).as_last_built()
    return Comparison(
        Both(build.base(base), build),
        base_credentials=build.credentials_of(base_target, base_warehouse),
        allow_download=allow_download,
        last_run=build.last_run(),
    )


def selection_of(select: Words, exclude: Words, package: Words, everything: bool) -> Selection:
    return Selection(_words(select), _words(exclude), _words(package), everything)


def _words(given: Words) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())
