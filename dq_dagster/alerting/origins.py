"""Ordering a run's notices by lineage, so that the likely origin comes first."""

from collections.abc import Sequence
from dataclasses import replace

from dq_dagster.model.incident import Problem
from dq_dagster.model.notice import Notice


def by_lineage(notices: Sequence[Notice]) -> list[Notice]:
    """Order notices so that each likely origin is followed by the tables that are built from it.

    Endings come last, by name, as tables are stored in whichever order their threads finish.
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
        heads = (
            [n for n in family if n.subject.id == key] for key, family in families.items() if key in upstream
        )
        origin = next((head[0].subject for head in heads if _may_cause(head, notice)), None)
        family = families.setdefault(origin.id if origin else notice.subject.id, [])
        family.append(replace(notice, origin=origin and (origin.id, origin.name)))
    in_order = sorted(families.values(), key=lambda family: min(map(urgency, family)))
    endings = sorted((n for n in notices if n.event == "resolved"), key=lambda notice: notice.subject.name)
    return [*(notice for family in in_order for notice in family), *endings]


def _may_cause(origin: Sequence[Notice], effect: Notice) -> bool:
    """Whether a table's trouble can have led to that of a table downstream, as far as time and columns tell."""
    return any(
        _overlap(cause, problem) and not _is_ruled_out(cause, problem)
        for notice in origin
        for cause in notice.problems
        for problem in effect.problems
    )


def _is_ruled_out(origin: Problem, effect: Problem) -> bool:
    """Whether explaining has followed the columns, and found no way. A failed build or test has none to follow."""
    table_id = origin.finding.table_id
    return origin.is_about_rows and all(table_id in each.unrelated_upstream for each in effect.findings)


def _overlap(origin: Problem, effect: Problem) -> bool:
    """Trouble in March explains nothing in May. A fault that is not in the rows may also spoil the next window."""
    if not (origin.finding.window_start and origin.newest and effect.finding.window_start and effect.newest):
        return True
    if effect.finding.window_start == origin.newest.end:
        return not (origin.is_about_rows and effect.is_about_rows)
    return origin.finding.window_start < effect.newest.end and effect.finding.window_start < origin.newest.end
