"""Diffs from plain Python. `dq diff` is a thin layer over this."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from typing_extensions import Unpack

from dq_dagster.api.options import ProjectOptions, Selectors, words
from dq_dagster.diffing.checklist.file import BrokenCheck, Check, read_checklists
from dq_dagster.diffing.columns.top_k import DEFAULT_K
from dq_dagster.diffing.comparison import Comparison
from dq_dagster.diffing.measures import Both
from dq_dagster.diffing.newer_rows import Until
from dq_dagster.diffing.options import DiffRequest, diff_names
from dq_dagster.diffing.results import DiffResult
from dq_dagster.diffing.run import DiffProgress, Selection, run_diff
from dq_dagster.errors import SettingsError
from dq_dagster.project.artifacts.builds import Build
from dq_dagster.project.context import RunContext
from dq_dagster.project.project import PathLike
from dq_dagster.warehouse.execution import DEFAULT_THREADS


@dataclass(frozen=True)
class BaseOptions:
    """Where the base's manifest is, and how its tables are reached."""

    path: PathLike | None = None
    target: str | None = None
    warehouse: str | None = None
    allow_download: bool = False


@dataclass(frozen=True)
class DiffOptions:
    """What `diff()` takes besides the project's own options."""

    base: BaseOptions = field(default_factory=BaseOptions)
    selection: Selection = field(default_factory=Selection)
    request: DiffRequest = field(default_factory=DiffRequest)
    until: Until | None = None
    query: str | None = None
    key: tuple[str, ...] = ()
    checklist: PathLike | bool = True
    with_page: bool = False

    def __post_init__(self) -> None:
        if self.key and self.query is None:
            raise SettingsError("--key goes with --query. For a model, set dq_diff_key in its meta.")
        if self.query is not None and self.until:
            raise SettingsError("--until goes by a model's time filter. Put the time in the query's own SQL.")
        if self.query is not None and self.selection != Selection():
            raise SettingsError(
                "--query is compared by itself, without --select, --exclude, --package or --all."
            )


def diff(
    *,
    base: PathLike | None = None,
    base_target: str | None = None,
    base_warehouse: str | None = None,
    allow_download: bool = False,
    select: Selectors = None,
    exclude: Selectors = None,
    package: Selectors = None,
    all: bool = False,
    until: Until | None = None,
    diffs: Selectors = None,
    samples: int = 0,
    top_k: int = DEFAULT_K,
    monitors: bool | None = None,
    query: str | None = None,
    key: Selectors = None,
    checklist: PathLike | bool = True,
    with_page: bool = False,
    threads: int = DEFAULT_THREADS,
    progress: DiffProgress | None = None,
    **options: Unpack[ProjectOptions],
) -> DiffResult:
    """Compare the last dbt build with the base deployment, as `dq diff` does.

    Args:
        base: The base's manifest.json, or its folder. By default it is `target-base`.
        base_target: The dbt target through which the base is read.
        base_warehouse: A SQLAlchemy URL through which the base is read.
        allow_download: Whether rows may be brought to this machine when no connection reads both sides.
        select: The models to compare, in dbt's syntax. By default they are those that the branch affects.
        exclude: The models to leave out.
        package: Take only these dbt packages' models.
        all: Whether to compare every model, whatever the code says.
        until: Compare only the rows before this time, in each model that has a time filter. "auto" takes the
            newest time that the base has.
        diffs: Any of schema, row_count, value, profile, histogram and top_k.
        samples: How many changed, added and removed rows to show.
        top_k: How many of a column's most frequent values to compare.
        monitors: Whether to find out which of production's monitors the branch's tables would trip. By
            default that is done unless `diffs` is given.
        query: A query to compare instead of the models. It may use `ref` and `source`.
        key: The columns that identify a row of the query.
        checklist: A checklist file, True for the project's own, or False for none.
        with_page: Whether to put the HTML that `--html` writes in the result's `page`.
        threads: The most queries to run at once.
        progress: Called with how many models and checks are done, and how many there are.
        **options: The options that every command takes, such as `project_dir` and `target`.

    Returns:
        Each model's and each check's result. A model whose query fails is among them, with the verdict `error`.

    Raises:
        DqError: If nothing could be compared, as when a manifest is missing.

    Example:
        >>> result = dq_dagster.diff(project_dir="shop", base="prod-artifacts")
        >>> result["orders"].values.changed
        10910
    """
    diff_options = DiffOptions(
        BaseOptions(base, base_target, base_warehouse, allow_download),
        selection_of(select, exclude, package, all),
        DiffRequest(diff_names(diffs), samples, top_k, monitors=monitors),
        until=until,
        query=query,
        key=tuple(name.strip() for word in words(key) for name in word.split(",")),
        checklist=checklist,
        with_page=with_page,
    )
    context = RunContext.of(**options, threads=threads)
    return diff_build(context, Build.last_of(context.project), diff_options, progress)


def diff_build(
    context: RunContext, build: Build, options: DiffOptions, progress: DiffProgress | None = None
) -> DiffResult:
    """The whole diff of one build. The command line, Python, Dagster and Airflow all come here."""
    with _compare_with_base(context, build, options.base, options.until) as comparison:
        checks: list[Check | BrokenCheck] = []
        if options.query is not None:
            from dq_dagster.diffing.compare.queries import diff_query

            result = diff_query(comparison, options.query, options.key or None, options.request)
        else:
            if options.checklist:
                file = None if options.checklist is True else Path(options.checklist)
                checks = read_checklists(build.directory, file)
            result = run_diff(
                comparison,
                options.selection,
                options.request,
                checks,
                threads=context.threads,
                progress=progress,
            )
        if not options.with_page:
            return result
        from dq_dagster.web.review.offline import offline_page

        return replace(
            result, page=offline_page(comparison, result, options.selection, checks, options.query)
        )


def open_comparison(
    *,
    base: PathLike | None = None,
    base_target: str | None = None,
    base_warehouse: str | None = None,
    allow_download: bool = False,
    until: Until | None = None,
    threads: int = DEFAULT_THREADS,
    **options: Unpack[ProjectOptions],
) -> Comparison:
    """Put the last dbt build beside its base, for running single diffs.

    Args:
        base: The base's manifest.json, or its folder. By default it is `target-base`.
        base_target: The dbt target through which the base is read.
        base_warehouse: A SQLAlchemy URL through which the base is read.
        allow_download: Whether rows may be brought to this machine when no connection reads both sides.
        until: Compare only the rows before this time, in each model that has a time filter. "auto" takes the
            newest time that the base has.
        threads: The most queries to run at once.
        **options: The options that every command takes, such as `project_dir` and `target`.

    Returns:
        The comparison, which holds its connections until the `with` statement ends.

    Example:
        >>> with dq_dagster.open_comparison(project_dir="shop") as comparison:
        ...     comparison.table("orders").mismatches("amount", limit=20)
    """
    context = RunContext.of(**options, threads=threads)
    base_options = BaseOptions(base, base_target, base_warehouse, allow_download)
    return _compare_with_base(context, Build.last_of(context.project), base_options, until)


def selection_of(select: Selectors, exclude: Selectors, package: Selectors, everything: bool) -> Selection:
    return Selection(tuple(words(select)), tuple(words(exclude)), tuple(words(package)), everything)


def _compare_with_base(
    context: RunContext, build: Build, base: BaseOptions, until: Until | None
) -> Comparison:
    builds = Both(build.base(base.path), build)
    is_elsewhere = base.target or base.warehouse
    credentials = context.other_credentials(target=base.target, url=base.warehouse) if is_elsewhere else None
    return Comparison(
        builds, context, base_credentials=credentials, allow_download=base.allow_download, until=until
    )
