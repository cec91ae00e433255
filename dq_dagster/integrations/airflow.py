"""Operators for Airflow 3. Airflow parses a DAG file every half minute, so the rest is imported when a task runs."""

import threading
from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from airflow.sdk import BaseOperator, Context, TriggerRule
from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowSkipException
from croniter import croniter

from dq_dagster.errors import DqError, SettingsError, unknown
from dq_dagster.warehouse.execution import DEFAULT_THREADS
from dq_dagster.wording import counted, listed

if TYPE_CHECKING:
    from dq_dagster.api.options import ProjectOptions
    from dq_dagster.model.state import TableState

Words = str | Sequence[str] | None
FilePath = str | Path | None

#: XCom is kept in Airflow's own database, so it gets counts and a few names.
_MOST_NAMES = 50
_PROJECT_FIELDS = ("project_dir", "profiles_dir", "profile", "target", "target_path", "vars", "manifest")


@dataclass(frozen=True)
class _TaskResult:
    #: What the command would exit with.
    exit_code: int
    complaint: str
    summary: dict[str, Any]
    #: Whether another try would no longer see a finding that fails this one.
    is_final: bool = False


class _DqOperator(BaseOperator):
    """Takes the options that every command takes."""

    template_fields: Sequence[str] = _PROJECT_FIELDS

    def __init__(
        self,
        *,
        project_dir: FilePath = None,
        profiles_dir: FilePath = None,
        profile: str | None = None,
        target: str | None = None,
        target_path: FilePath = None,
        vars: Mapping[str, Any] | str | None = None,
        manifest: FilePath = None,
        store: str | None = None,
        warehouse: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.project_dir, self.profiles_dir, self.profile = project_dir, profiles_dir, profile
        self.target, self.target_path, self.vars, self.manifest = target, target_path, vars, manifest
        # No template fields: Airflow would store and show those, and these hold passwords.
        self._store, self._warehouse = store, warehouse
        self._cancel: threading.Event | None = None

    def execute(self, context: Context) -> dict[str, Any]:
        # Made here, since Airflow copies operators and an event cannot be copied.
        self._cancel = threading.Event()
        options: Any = {name: getattr(self, name) for name in _PROJECT_FIELDS}
        options |= self.render_template({"store": self._store, "warehouse": self._warehouse}, context)
        try:
            outcome = self._perform(context, options | {"cancel": self._cancel})
        except SettingsError as error:
            raise AirflowFailException(str(error)) from None
        except DqError as error:
            raise AirflowException(str(error)) from None
        finally:
            self._cancel = None
        if not outcome.exit_code:
            return outcome.summary
        if self.do_xcom_push:
            context["ti"].xcom_push("return_value", outcome.summary)
        # What could not be done may work next time. A finding would only be found again.
        may_retry = outcome.exit_code == 2 and not outcome.is_final
        raise (AirflowException if may_retry else AirflowFailException)(outcome.complaint)

    def on_kill(self) -> None:
        if cancel := self._cancel:
            cancel.set()

    @abstractmethod
    def _perform(self, context: Context, options: "ProjectOptions") -> _TaskResult: ...


class DqMonitorOperator(_DqOperator):
    """Measure, judge and store the windows that end in the run's data interval, as `dq run` does.

    Args:
        select: dbt selectors of the tables to measure. By default all monitored tables are.
        exclude: dbt selectors of the tables to leave out.
        start: The start of a range to measure in place of the data interval.
        end: The end of that range, which is exclusive.
        use_data_interval: If false, the periods settings count back from the clock, as in `dq run`.
        incremental: Whether `incremental_time_window_periods` applies.
        run_results: dbt's run_results.json or sources.json, or several, whose failures become findings.
        fail_on: The lowest severity that fails the task.
        threads: The most queries that run at once.
        **kwargs: `project_dir`, `profiles_dir`, `profile`, `target`, `target_path`, `vars`, `manifest`, `store`
            and `warehouse`, as on the command line, and the arguments of every Airflow operator.

    Returns:
        As its XCom, the number of tables with each status, the number of findings, and the troubled tables.

    Example:
        .. code-block:: python

            dbt_build >> DqMonitorOperator(task_id="monitor", project_dir="/opt/dbt/shop")
    """

    template_fields = (*_PROJECT_FIELDS, "select", "exclude", "start", "end", "run_results")

    def __init__(
        self,
        *,
        select: Words = None,
        exclude: Words = None,
        start: datetime | str | None = None,
        end: datetime | str | None = None,
        use_data_interval: bool = True,
        incremental: bool = False,
        run_results: FilePath | Sequence[str | Path] = None,
        fail_on: Literal["warn", "error", "never"] = "error",
        threads: int = DEFAULT_THREADS,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.select, self.exclude, self.start, self.end = select, exclude, start, end
        self.use_data_interval, self.incremental = use_data_interval, incremental
        self.run_results, self.threads = run_results, threads
        self.fail_on = _checked(fail_on, ("warn", "error", "never"))

    def _perform(self, context: Context, options: "ProjectOptions") -> _TaskResult:
        from dq_dagster.api.monitoring import monitor
        from dq_dagster.model.state import TROUBLE
        from dq_dagster.rendering.terminal import as_plain_text, run_summary

        result = monitor(
            select=self.select,
            exclude=self.exclude,
            # A template gives an empty text for a parameter that was left out.
            start=self.start or None,
            end=self.end or None,
            data_interval=data_interval(context) if self.use_data_interval and not self.start else None,
            incremental=self.incremental,
            run_results=self.run_results,
            threads=self.threads,
            **options,
        )
        self.log.info("%s", as_plain_text(run_summary(result)))
        troubled = [table for table in result.tables if table.status in TROUBLE]
        troubled.sort(key=lambda table: TROUBLE.index(table.status))
        told = [f"{table.name} ({_complaint(table.state)})" for table in troubled]
        summary = {
            "tables": dict(Counter(table.status for table in result.tables)),
            "findings": len(result.findings),
            "troubled": {table.name: table.status for table in troubled[:_MOST_NAMES]},
        }
        # Each is reported only by the run that stores it, so a retry would succeed as if it had not happened.
        told_once = ("schema_change",) if self.run_results else ("schema_change", "test", "build")
        is_final = any(item.kind in told_once and item.reaches(self.fail_on) for item in result.findings)
        return _TaskResult(result.exit_code(self.fail_on), listed(told) if told else "", summary, is_final)


class DqNotifyOperator(_DqOperator):
    """Send the alerts that are waiting, as `dq notify` does.

    Args:
        dry_run: Whether to log the messages instead of sending them.
        in_backfills: Whether to send in a backfill too. By default the task is skipped there.
        **kwargs: `project_dir`, `profiles_dir`, `profile`, `target`, `target_path`, `vars`, `manifest`, `store`
            and `warehouse`, as on the command line, and the arguments of every Airflow operator.

    Returns:
        As its XCom, the number of messages in each state.

    Example:
        .. code-block:: python

            monitor >> DqNotifyOperator(task_id="notify", project_dir="/opt/dbt/shop")
    """

    def __init__(self, *, dry_run: bool = False, in_backfills: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # BaseOperator has a method called dry_run.
        self.only_previews, self.in_backfills = dry_run, in_backfills
        if "trigger_rule" not in kwargs:
            # It must run after a failure. With all_done, or on_failure_fail_dagrun, it would be the DAG's only
            # leaf, and its success would become the run's.
            self.as_teardown()

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        """Make a mapped task a teardown too. The scheduler does not run its __init__."""
        mappable = super().partial(**kwargs)
        if "trigger_rule" not in kwargs:
            mappable.kwargs |= {"is_teardown": True, "trigger_rule": TriggerRule.ALL_DONE_SETUP_SUCCESS}
        return mappable

    def _perform(self, context: Context, options: "ProjectOptions") -> _TaskResult:
        from dq_dagster.api.alerts import notify
        from dq_dagster.history import History
        from dq_dagster.project.context import RunContext

        if context["dag_run"].run_type == "backfill" and not self.in_backfills:
            raise AirflowSkipException("What is still wrong after the backfill is announced by the next run.")
        with History.open(RunContext.of(**options), create=False) as history:
            # On another worker than the monitor's, there would be nothing to send, day after day.
            if not history.exists:
                raise SettingsError(
                    f"There is no history at {history.name}. Either no monitor task has run yet, or it used "
                    "another. Give all tasks one `store` that every worker can reach."
                )
        result = notify(dry_run=self.only_previews, **options)
        for delivery in result.deliveries:
            text = delivery.message.text if self.only_previews else delivery.message.title
            self.log.info("%s, %s: %s", delivery.recipient, delivery.state, text)
        self.log.info("%s", result.skipped or counted(len(result.deliveries), "message"))
        states = Counter(delivery.state for delivery in result.deliveries)
        return _TaskResult(result.exit_code(), " ".join(result.failures), {"messages": dict(states)})


class DqDiffOperator(_DqOperator):
    """Compare the last dbt build with the base deployment, as `dq diff` does.

    Args:
        base: The base deployment's manifest.json, or its folder.
        base_target: The dbt target through which the base is read, if this one cannot reach it.
        allow_download: Whether rows may be downloaded to compare two connections.
        select: dbt selectors of the models to compare. By default the changed ones and those downstream are.
        exclude: dbt selectors of the models to leave out.
        all: Whether to compare every model.
        monitors: Whether to find out which of production's monitors the branch's tables would trip.
        until: Compare only the rows before this time, or with "auto" up to the newest time that the base has.
        diffs: The kinds of diff to make.
        samples: How many differing rows to show for each model.
        checklist: The checklist's file, True for the project's own, or False for none.
        markdown: A file to write the summary to.
        fail_on: With "different", a difference fails the task.
        threads: The most queries that run at once.
        **kwargs: `project_dir`, `profiles_dir`, `profile`, `target`, `target_path`, `vars`, `manifest`, `store`
            and `warehouse`, as on the command line, and the arguments of every Airflow operator.

    Returns:
        As its XCom, the verdict, the number of models with each verdict, and those that are not the same.

    Example:
        .. code-block:: python

            dbt_build >> DqDiffOperator(task_id="diff", base="/opt/dbt/prod", fail_on="different")
    """

    template_fields = (
        *_PROJECT_FIELDS,
        "base",
        "base_target",
        "select",
        "exclude",
        "until",
        "checklist",
        "markdown",
    )

    def __init__(
        self,
        *,
        base: FilePath = None,
        base_target: str | None = None,
        allow_download: bool = False,
        select: Words = None,
        exclude: Words = None,
        all: bool = False,
        until: str | datetime | None = None,
        monitors: bool | None = None,
        diffs: Words = None,
        samples: int = 0,
        checklist: str | Path | bool = True,
        markdown: FilePath = None,
        fail_on: Literal["different", "never"] = "never",
        threads: int = DEFAULT_THREADS,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.base, self.base_target, self.allow_download = base, base_target, allow_download
        self.select, self.exclude, self.all, self.diffs = select, exclude, all, diffs
        self.samples, self.checklist, self.markdown, self.threads = samples, checklist, markdown, threads
        self.monitors = monitors
        self.until, self.fail_on = until, _checked(fail_on, ("different", "never"))

    def _perform(self, context: Context, options: "ProjectOptions") -> _TaskResult:
        from dq_dagster.api.diffs import diff
        from dq_dagster.rendering.diff.markdown import diff_markdown
        from dq_dagster.rendering.diff.sentences import headline

        names = ("base", "base_target", "allow_download", "select", "exclude", "all", "diffs", "samples")
        given = {name: getattr(self, name) for name in (*names, "threads")}
        # A template that gives nothing must not switch the expectations off.
        checklist = True if self.checklist in ("", None) else self.checklist
        result = diff(
            **given, until=self.until or None, monitors=self.monitors, checklist=checklist, **options
        )
        # Unlike the terminal's summary, markdown names no text value unless samples were asked for.
        text = diff_markdown(result)
        self.log.info("%s", text)
        if self.markdown:
            from dq_dagster.project.files import replace_file

            replace_file(Path(self.markdown), text)
        troubled = [model for model in result.models if model.verdict != "same"]
        troubled.sort(key=lambda model: model.verdict == "not_compared")
        summary = {
            "verdict": result.verdict,
            "models": dict(Counter(model.verdict for model in result.models)),
            "troubled": {model.name: model.verdict for model in troubled[:_MOST_NAMES]},
        }
        return _TaskResult(result.exit_code(self.fail_on), f"{headline(result)}.", summary)


def data_interval(context: Context) -> tuple[datetime, datetime] | None:
    """The run's interval. Airflow 3's plain schedules give one of no length: it is the time since the run before."""
    start, end = context.get("data_interval_start"), context.get("data_interval_end")
    if start is None or end is None:
        return None
    if start != end:
        return start, end
    if context["dag_run"].run_type in ("scheduled", "backfill"):
        return _run_before(end, context["dag"].timetable), end
    # A manual run's interval is the time of the trigger, whatever date it was triggered for.
    date = context.get("logical_date") or end
    return date, date


def _run_before(moment: Any, timetable: Any) -> Any:
    """The moment itself, for a timetable that does not repeat or is the user's own."""
    if hasattr(timetable, "timetable"):
        return _run_before(moment, timetable.timetable)
    if hasattr(timetable, "timetables"):
        return max(_run_before(moment, one) for one in timetable.timetables)
    if hasattr(timetable, "expression"):
        return _tick_before(moment.in_timezone(timetable.timezone), timetable.expression)
    return moment - timetable.delta if hasattr(timetable, "delta") else moment


def _tick_before(moment: Any, expression: str) -> Any:
    """A cron schedule's last tick before a moment.

    When the clocks change, Airflow ticks once for each time on the wall, unless the schedule is hourly.
    """
    _, hours, *_ = croniter(expression).expanded
    if hours == ["*"]:
        return croniter(expression, moment).get_prev(datetime)
    on_the_wall = croniter(expression, moment.naive()).all_prev(datetime)
    ticks = (moment.timezone.convert(tick.replace(fold=1)) for tick in on_the_wall)
    return next(tick for tick in ticks if tick.timestamp() < moment.timestamp())


def _complaint(state: "TableState") -> str | None:
    return state.findings[0].message if state.findings else state.reason


def _checked(fail_on: str, choices: Sequence[str]) -> str:
    if fail_on not in choices:
        raise SettingsError(f"fail_on: {unknown('value', fail_on, choices)}")
    return fail_on
