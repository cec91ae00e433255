"""Trying choices on the past, so that a table's first run is no false alarm."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from itertools import accumulate, takewhile

from dq_dagster.errors import SettingsError
from dq_dagster.model.finding import Finding
from dq_dagster.model.moments import UTC
from dq_dagster.model.results import TableResult, WindowResult
from dq_dagster.model.series import ABSENCE_METRICS
from dq_dagster.model.story import group_into_stories
from dq_dagster.monitoring.backtest import run_backtest
from dq_dagster.monitoring.windows.schedule import WindowRequest, periods_windows
from dq_dagster.onboarding.choices import Choice
from dq_dagster.project.config.tables import Table, settings_of
from dq_dagster.project.config.variables import WrittenSetting
from dq_dagster.project.context import RunContext
from dq_dagster.rendering.terminal import count_alerts
from dq_dagster.wording import counted

TRIED_DAYS = 30
#: These bound the cost. Of a table with more recent rows than this, only the row count is tried.
MOST_TABLES, MOST_ROWS = 100, 2_000_000
_ONLY_ROW_COUNT = {"metrics_groups": [], "metrics": {"table": ["row_count"]}}
#: More alerts than this in the tried days would teach a team to ignore the table.
_MOST_ALERTS = 3
#: Trouble in more of the newest windows than this is how the table is, rather than an incident.
_LONGEST_INCIDENT = 7


@dataclass(frozen=True)
class Trial:
    """What a backtest of one choice found."""

    choice: Choice
    result: TableResult

    @property
    def still_flagged(self) -> list[WindowResult]:
        """The newest windows, as far back as each has findings. A first run would report them."""
        return list(takewhile(lambda window: window.findings, reversed(self.result.windows)))

    @property
    def is_noisy(self) -> bool:
        return count_alerts(self.result) > _MOST_ALERTS

    @property
    def is_quiet(self) -> bool:
        return not self.is_noisy and not self.still_flagged

    @property
    def shows_an_incident(self) -> bool:
        """Whether the choice is sound, and what it finds now is likely to be real."""
        if not self.choice.is_sure or self.is_noisy or not self.still_flagged:
            return False
        has_rows = any(window.record and window.record.rows for window in self.still_flagged[:1])
        return has_rows or len(self.still_flagged) <= min(_LONGEST_INCIDENT, len(self.result.windows) // 2)

    @property
    def unsettled(self) -> Finding | None:
        """A finding that the newest rows lack a later event, as orders lack `shipped_at` for some days."""
        flagged = self.still_flagged if len(self.still_flagged) <= _LONGEST_INCIDENT * 2 else []
        for finding in flagged[0].findings if flagged else ():
            if finding.column in self.choice.later_events and finding.metric in ABSENCE_METRICS:
                return finding
        return None

    @property
    def summary(self) -> str:
        if self.is_noisy:
            return f"it raised {counted(count_alerts(self.result), 'alert')} in {TRIED_DAYS} days"
        return f'the first run would report "{group_into_stories(self.still_flagged[0].findings)[0].lead.message}"'


def find_end_of_data(choices: Iterable[Sequence[Choice]], today: date) -> date:
    """The day before which the project's busiest tables are complete. A developer's copy often ends long ago."""
    spreads = [options[0].spread for options in choices if options[0].spread]
    # The newest row of a table that gains few says little about where the data ends.
    spreads = [spread for spread in spreads if spread.is_busy] or spreads
    ends = sorted(
        (today if (today - spread.newest).days <= 1 else spread.complete_until, spread.recent_rows)
        for spread in spreads
    )
    half = sum(rows for _, rows in ends) / 2
    totals = accumulate(rows for _, rows in ends)
    middle = next((end for (end, _), total in zip(ends, totals, strict=True) if total > half), today)
    # The tables of a copy seldom end on the same day. In live data, one that ends early may be in trouble.
    near = [end for end, _ in ends if 0 <= (middle - end).days <= _LONGEST_INCIDENT]
    return today if middle == today else min(near)


def choose_by_trial(
    context: RunContext, choices: Mapping[str, Sequence[Choice]], end: date
) -> dict[str, Choice]:
    """For each table id, the first of its choices that would not have cried wolf in the days before `end`."""
    triable = [key for key, options in choices.items() if options[0].spread]
    # The doubtful choices gain most from a trial.
    triable.sort(key=lambda key: choices[key][0].is_sure)
    chosen = {key: options[0] for key, options in choices.items()}
    for key in triable[MOST_TABLES:]:
        chosen[key] = _add_remark(chosen[key], "not tried on the past, which --select would do")
    # The causes of a trial's findings would cost queries, and nobody reads them.
    context = replace(context, project=context.project.with_settings(explain=False))
    searches = {key: _Search(choices[key]) for key in triable[:MOST_TABLES]}
    while due := {key: search.next_choice for key, search in searches.items() if search.next_choice}:
        for key, trial in _run_trials(context, due, end):
            searches[key].learn_from(trial)
    return chosen | {key: search.conclude() for key, search in searches.items()}


class _Search:
    """The trials of one table's choices. The last choice measures the table whole, and needs none."""

    def __init__(self, choices: Sequence[Choice]) -> None:
        *self._untried, self._whole = choices
        self._trials: list[Trial] = []

    @property
    def next_choice(self) -> Choice | None:
        return next(iter(self._untried), None)

    def learn_from(self, trial: Trial) -> None:
        self._trials.append(trial)
        tried = self._untried.pop(0)
        if trial.unsettled and "excluded_recent_periods" not in tried.settings:
            # One period more than was flagged, as the wait varies from day to day.
            periods = len(trial.still_flagged) + 2
            later = replace(tried, settings={**tried.settings, "excluded_recent_periods": periods})
            remark = f"its newest rows wait, as {trial.unsettled.column} is filled in later"
            self._untried.insert(0, _add_remark(later, remark))
        elif trial.is_quiet or trial.shows_an_incident:
            self._untried.clear()

    def conclude(self) -> Choice:
        first, last = self._trials[0], self._trials[-1]
        if last.result.status == "error":
            return _add_remark(last.choice, f"it could not be tried on the past: {last.result.reason}")
        if last.shows_an_incident:
            return _add_remark(last.choice, f"look at the data, as {last.summary}")
        if last is first and last.is_quiet:
            return last.choice
        rejection = f"by {first.choice.settings['time_filter']}, {first.summary}"
        if last.is_quiet:
            return last.choice if first.unsettled else _add_remark(last.choice, rejection)
        return replace(self._whole, reason=f"measured whole; {rejection}")


def _run_trials(context: RunContext, choices: Mapping[str, Choice], end: date) -> Iterator[tuple[str, Trial]]:
    """Backtest one choice for each table id, up to the window that a run on the day `end` would judge."""
    clock = datetime.combine(end, time(), UTC)
    by_last_edge: dict[datetime, list[Table]] = {}
    for key, choice in choices.items():
        node = context.project.manifest.tables[key]
        is_large = choice.spread and choice.spread.recent_rows > MOST_ROWS
        keys = {**choice.settings, **(_ONLY_ROW_COUNT if is_large else {})}
        written = {name: WrittenSetting(name, value) for name, value in keys.items()}
        try:
            settings = settings_of(node, {**context.project.table_defaults, **written})
        except SettingsError as error:
            yield key, Trial(choice, TableResult.failed(key, node["name"], str(error)))
            continue
        table = Table(key, node["name"], node["relation_name"], settings)
        by_last_edge.setdefault(periods_windows(settings, clock)[-1].end, []).append(table)
    for edge, tables in by_last_edge.items():
        request = WindowRequest(start=edge - timedelta(days=TRIED_DAYS + 1), end=edge)
        results = {found.id: found for found in run_backtest(context, tables, request, command="init").tables}
        yield from ((table.id, Trial(choices[table.id], results[table.id])) for table in tables)


def _add_remark(choice: Choice, remark: str) -> Choice:
    return replace(choice, reason=f"{choice.reason}; {remark}")
