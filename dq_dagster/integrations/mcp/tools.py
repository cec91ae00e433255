"""The tools. Each calls the function that its command calls, and its docstring is what the agent reads.

No argument takes SQL, vars or an address. Those could reach private values, or change what is private.
"""

import heapq
from collections.abc import Sequence
from contextvars import ContextVar
from itertools import count
from threading import Event
from typing import Annotated, Any

from pydantic import Field

from dq_dagster.api import diffs as diff_api
from dq_dagster.api.incidents import acknowledge_incidents, expect_incidents, read_incidents
from dq_dagster.api.metrics import stream_metrics
from dq_dagster.api.options import ProjectOptions
from dq_dagster.api.states import NamedState, read_states
from dq_dagster.api.why import why as explain_window
from dq_dagster.diffing.columns.top_k import DEFAULT_K
from dq_dagster.errors import SettingsError
from dq_dagster.integrations.mcp.replies import (
    Cutter,
    DiffReply,
    Entry,
    IncidentsReply,
    MetricsReply,
    StateReply,
    WhyReply,
)
from dq_dagster.model.incident import Incident
from dq_dagster.rendering.states import word_state

#: It is set when the client gives up the present call, which ends the call's queries.
CANCEL: ContextVar[Event | None] = ContextVar("cancel", default=None)

_Words = str | list[str] | None
_Select = Annotated[_Words, Field(description="dbt selectors, such as orders or tag:daily.")]
_Target = Annotated[str | None, Field(description="The dbt target. Each has its own history.")]
_Time = Annotated[str | None, Field(description="A date or an ISO timestamp.")]
_Limit = Annotated[int, Field(ge=1, le=1000, description="The most entries to return.")]
_Wanted = Annotated[int | str, Field(description="The incident's id, or the name of its table.")]
_By = Annotated[str, Field(max_length=100, description="Who does it, as the owners will read it.")]

_AGENT = "an agent"


class Tools:
    def __init__(self, options: ProjectOptions, base: diff_api.BaseOptions) -> None:
        """Both are what the server was started with. No call can change what they set."""
        self._options, self._base = options, base

    def incidents(
        self,
        select: _Select = None,
        exclude: _Select = None,
        all: Annotated[bool, Field(description="Also list the incidents that have ended.")] = False,
        limit: _Limit = 20,
        target: _Target = None,
    ) -> IncidentsReply:
        """List the open incidents, newest first, with their findings and causes.

        An empty list does not say that the tables were checked. `state` does.
        """
        found = read_incidents(select=select, exclude=exclude, resolved=all, **self._on(target))
        return _reply_with(found[::-1], limit)

    def why(
        self,
        table: Annotated[str, Field(description="The name of a monitored table.")],
        window: Annotated[
            str | None, Field(description="The window's start, as a date or a timestamp.")
        ] = None,
        metric: Annotated[
            str | None, Field(description="Such as row_count, nulls_percent, sum or avg.")
        ] = None,
        column: str | None = None,
        by: Annotated[_Words, Field(description="The columns in which to look for a segment.")] = None,
        as_of: _Time = None,
        target: _Target = None,
    ) -> WhyReply:
        """Explain a table's newest window with a finding: the segment, the hours, the code or the table upstream.

        With `metric`, explain that metric's move from the earlier windows, also where there is no finding.
        This queries the warehouse.
        """
        result = explain_window(
            table,
            window=window,
            metric=metric,
            column=column,
            by=by,
            as_of=as_of,
            expressions=False,
            **self._on(target),
        ).to_dict()
        cutter = Cutter("Name a `column` or a `metric`.")
        findings = cutter.fit(result["findings"], len(result["findings"]), "finding")
        return WhyReply.model_validate({**result, "findings": findings, "cut": cutter.cut})

    def metrics(
        self,
        select: _Select = None,
        exclude: _Select = None,
        start: _Time = None,
        end: _Time = None,
        metric: str | None = None,
        column: str | None = None,
        limit: _Limit = 200,
        target: _Target = None,
    ) -> MetricsReply:
        """Read the stored metrics of the windows that start from `start` and before `end`, newest first."""
        stored = stream_metrics(select=select, exclude=exclude, start=start, end=end, **self._on(target))
        wanted = (
            value
            for value in stored
            if metric in (None, value.metric)
            and (not column or column.lower() == (value.column or "").lower())
        )
        # The counter goes second, so that its next number is how many values there were.
        numbers = count()
        newest = heapq.nlargest(limit, zip(wanted, numbers, strict=False), lambda each: each[0].window_start)
        cutter = Cutter("Narrow it with `select`, `metric`, `column`, `start` or `end`.")
        values = cutter.fit((value.to_dict() for value, _ in newest), next(numbers), "value")
        return MetricsReply.model_validate({"metrics": values, "cut": cutter.cut})

    def state(
        self, table: _Select = None, as_of: _Time = None, limit: _Limit = 50, target: _Target = None
    ) -> StateReply:
        """Tell how a table stands and why, from what is stored. Without `table`, list the monitored ones, worst first.

        The statuses are error (could not be measured), fail, warn, overdue, never (measured), learning, skipped
        and pass.
        """
        states = read_states(select=table, as_of=as_of, **self._on(target))
        cutter = Cutter("Name a `table`.")
        tables = cutter.fit(map(_describe_state, states[:limit]), len(states), "table")
        return StateReply.model_validate({"tables": tables, "cut": cutter.cut})

    def diff(
        self,
        select: _Select = None,
        exclude: _Select = None,
        package: _Words = None,
        all: Annotated[
            bool, Field(description="Compare every model, whether or not its code changed.")
        ] = False,
        base: Annotated[str | None, Field(description="The base's manifest.json, or its folder.")] = None,
        base_target: Annotated[str | None, Field(description="The dbt target that reads the base.")] = None,
        until: Annotated[
            str | None, Field(description="Compare only rows before this time, or `auto`.")
        ] = None,
        diffs: Annotated[
            _Words, Field(description="Any of schema, row_count, value, profile, histogram and top_k.")
        ] = None,
        samples: Annotated[int, Field(ge=0, le=20, description="Rows to show of each kind.")] = 0,
        top_k: Annotated[int, Field(ge=1, le=50)] = DEFAULT_K,
        monitors: bool = True,
        no_checklist: bool = False,
        limit: _Limit = 20,
        target: _Target = None,
    ) -> DiffReply:
        """Compare the last dbt build with the base deployment, worst model first, and say which monitors it trips.

        This queries the warehouse, and builds nothing: run `dbt build` on the branch first.
        """
        result = diff_api.diff(
            base=_unless_fixed("base", base, self._base.path),
            base_target=_unless_fixed("base_target", base_target, self._base.target),
            base_warehouse=self._base.warehouse,
            allow_download=self._base.allow_download,
            select=select,
            exclude=exclude,
            package=package,
            all=all,
            until=until,
            diffs=diffs,
            samples=samples,
            top_k=top_k,
            monitors=monitors,
            checklist=not no_checklist,
            **self._on(target),
        )
        cutter = Cutter("Narrow it with `select` or `diffs`.")
        models = cutter.fit((model.to_dict() for model in result.models[:limit]), len(result.models), "model")
        checks = cutter.fit(
            (check.to_dict() for check in result.checks_worst_first), len(result.checks), "check"
        )
        return DiffReply.model_validate(
            {"verdict": result.verdict, "models": models, "checks": checks, "cut": cutter.cut}
        )

    def ack(self, incident: _Wanted, by: _By = _AGENT, target: _Target = None) -> IncidentsReply:
        """Say that someone is on an incident. It stays open, quietly, until it is mended or ended."""
        return _reply_with(acknowledge_incidents(incident, by=by, **self._on(target)))

    def expected(
        self,
        incident: _Wanted,
        note: Annotated[str | None, Field(max_length=1000, description="Why it is expected.")] = None,
        one_off: Annotated[bool, Field(description="The old level will come back.")] = False,
        by: _By = _AGENT,
        target: _Target = None,
    ) -> IncidentsReply:
        """End an incident because the data is right. A change that goes on becomes the table's usual level.

        Use it only when a person has said so.
        """
        return _reply_with(expect_incidents(incident, by=by, note=note, one_off=one_off, **self._on(target)))

    def _on(self, target: str | None) -> ProjectOptions:
        chosen = _unless_fixed("target", target, self._options.get("target"))
        return {**self._options, "target": chosen, "cancel": CANCEL.get()}


def _unless_fixed(name: str, asked: str | None, fixed: Any) -> Any:
    if asked and fixed and asked != str(fixed):
        raise SettingsError(f"This server was started with the {name} {fixed}. Leave out `{name}`.")
    return fixed or asked


def _reply_with(incidents: Sequence[Incident], limit: int | None = None) -> IncidentsReply:
    cutter = Cutter("Narrow it with `select`.")
    entries = cutter.fit((incident.to_dict() for incident in incidents[:limit]), len(incidents), "incident")
    return IncidentsReply.model_validate({"incidents": entries, "cut": cutter.cut})


def _describe_state(named: NamedState) -> Entry:
    state = named.state
    return {
        "table": named.table,
        "table_id": named.table_id,
        "is_monitored": named.is_monitored,
        "status": state.status,
        "reasons": word_state(state),
        "findings": list({finding.id: finding.to_dict() for finding in state.findings}.values()),
    }
