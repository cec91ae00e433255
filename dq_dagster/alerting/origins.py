"""Ordering a run's notices by lineage, so that the likely origin comes first."""

from collections.abc import Sequence
from dataclasses import replace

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
    """Whether trouble upstream overlaps in time with that downstream. Trouble in March explains nothing in May."""
    causes = [p for notice in family if notice.subject.id == family[0].subject.id for p in notice.problems]
    return any(
        not (a.finding.window_start and a.newest and b.finding.window_start and b.newest)
        or (a.finding.window_start < b.newest.end and b.finding.window_start <= a.newest.end)
        for a in causes
        for b in effect.problems
    )
