"""Ordering a run's notices by lineage, so that the likely origin comes first."""

from collections.abc import Sequence, Set
from dataclasses import replace

from dq_dagster.model.incident import Problem
from dq_dagster.model.notice import Notice


def by_lineage(notices: Sequence[Notice]) -> list[Notice]:
    """Order notices so that each likely origin is followed by the tables that are built from it.

    Endings come last.
    """
    alerts = [notice for notice in notices if notice.event != "resolved"]
    troubled = {notice.subject.id for notice in alerts}
    depth = {notice.subject.id: len(troubled.intersection(notice.subject.upstream)) for notice in alerts}
    severe = {n.subject.id for n in alerts if any(problem.severity == "error" for problem in n.problems)}
    current = {notice.subject.id for notice in alerts if notice.event != "past"}

    def urgency(notice: Notice) -> tuple[bool, bool, str]:
        return notice.subject.id not in current, notice.subject.id not in severe, notice.subject.name

    ordered = sorted(alerts, key=lambda notice: (depth[notice.subject.id], *urgency(notice)))
    families: dict[str, list[Notice]] = {}
    for notice in ordered:
        upstream = set(notice.subject.upstream)
        origin = next(
            (f[0].subject for key, f in families.items() if key in upstream and _may_cause(f, notice)), None
        )
        family = families.setdefault(origin.id if origin else notice.subject.id, [])
        family.append(replace(notice, origin=origin and (origin.id, origin.name)))
    in_order = sorted(families.values(), key=lambda family: min(map(urgency, family)))
    endings = [notice for notice in notices if notice.event == "resolved"]
    return [*(notice for family in in_order for notice in family), *endings]


def _may_cause(family: Sequence[Notice], effect: Notice) -> bool:
    """Whether the trouble of a family's first table can have led to that of a table downstream."""
    troubled = {notice.subject.id for notice in family}
    origins = [p for notice in family if notice.subject.id == family[0].subject.id for p in notice.problems]
    return any(
        _names_one_of(problem, troubled)
        if origin.is_about_rows and problem.is_about_rows
        else _overlap(origin, problem)
        for origin in origins
        for problem in effect.problems
    )


def _names_one_of(problem: Problem, table_ids: Set[str]) -> bool:
    """What was measured has been followed through the columns already, and the result is its upstream cause."""
    causes = (cause for finding in problem.findings for cause in finding.causes)
    return any(cause.kind == "upstream" and cause.table_id in table_ids for cause in causes)


def _overlap(origin: Problem, effect: Problem) -> bool:
    """A failed build or test has no series to follow, so only its time can rule it out."""
    if not (origin.finding.window_start and origin.newest and effect.finding.window_start and effect.newest):
        return True
    return (
        origin.finding.window_start < effect.newest.end and effect.finding.window_start <= origin.newest.end
    )
