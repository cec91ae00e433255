"""Finding the furthest ancestor that has a finding's trouble, through the columns that lead to it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum

from dq_dagster.model.cause import UpstreamCause
from dq_dagster.model.finding import Finding
from dq_dagster.model.series import ABSENCE_METRICS, VOLUME_METRICS
from dq_dagster.project.artifacts.manifest import Manifest, reachable
from dq_dagster.project.lineage.names import mentioned_in
from dq_dagster.project.lineage.reach import upstream_of
from dq_dagster.project.lineage.shapes import Formula, Shape

#: A table's id, and one of its columns in lower case or None for its set of rows.
_Place = tuple[str, str | None]


class _Passage(IntEnum):
    """How much happens to a value on its way down. The more it is, the more its trouble can change its looks."""

    COPIED = 0
    COMPUTED = 1
    AGGREGATED = 2


class UpstreamCauses:
    def __init__(self, manifest: Manifest, shape_of: Callable[[str], Shape | None]) -> None:
        """`shape_of` gives what a model's columns are made from, or None if its SQL cannot be followed."""
        self._manifest, self._shape_of = manifest, shape_of

    def find_origins(self, finding: Finding, of_ancestors: Iterable[Finding]) -> list[Finding]:
        """Those of the ancestors' findings that can have led to this one."""
        candidates = [other for other in of_ancestors if _is_about_same_rows(other, finding)]
        if not candidates:
            return []
        sources = self._trace(finding, {other.table_id for other in candidates})
        return [other for other in candidates if _can_lead_to(other, finding, sources)]

    def name_furthest(self, finding: Finding, origins: Sequence[Finding]) -> UpstreamCause:
        """Of a finding's origins, name the one with the least trouble upstream of it."""
        troubled, tables = {other.table_id for other in origins}, self._manifest.tables

        def nearness(other: Finding) -> tuple[int, bool, bool]:
            troubled_above = troubled & upstream_of(self._manifest, tables[other.table_id])
            return len(troubled_above), other.metric != finding.metric, other.column != finding.column

        origin = min(origins, key=nearness)
        return UpstreamCause(table=origin.table, table_id=origin.table_id, column=origin.column)

    def _trace(self, finding: Finding, troubled: set[str]) -> dict[_Place, _Passage]:
        """What the finding's series is made from, as far up as the troubled tables."""
        on_the_way = reachable(troubled, self._manifest.children.__getitem__)
        pending = list(self._start(finding))
        found: dict[_Place, _Passage] = {}
        while pending:
            place, passage = pending.pop()
            if place[0] in on_the_way and (place not in found or found[place] < passage):
                found[place] = passage
                pending += [(source, max(passage, step)) for source, step in self._step_up(place, on_the_way)]
        return found

    def _start(self, finding: Finding) -> Iterator[tuple[_Place, _Passage]]:
        key = finding.table_id
        if finding.column is None or _grows_with_rows(finding):
            yield (key, None), _Passage.COPIED
        if finding.column:
            shape, name = self._shape_of(key), finding.column.lower()
            # The series may be of a field, of an expression or of several columns.
            names = mentioned_in(name, shape.columns) if shape and name not in shape.columns else {name}
            yield from (((key, each), _Passage.COPIED) for each in names)

    def _step_up(self, place: _Place, on_the_way: set[str]) -> Iterator[tuple[_Place, _Passage]]:
        key, column = place
        parents = [parent["unique_id"] for parent in self._manifest.parents(self._manifest.tables[key])]
        if on_the_way.isdisjoint(parents):
            return
        shape = self._shape_of(key)
        # Where the SQL cannot be followed, a column is taken to come from those of its name.
        if shape is None or column is None:
            yield from (((parent, column), _Passage.COPIED) for parent in parents)
        if shape and column is None:
            yield from ((source, _Passage.COMPUTED) for source in shape.rows.inputs)
        elif shape and column and (formula := shape.columns.get(column)):
            yield from ((source, _passage_of(formula)) for source in formula.inputs)
            if formula.is_aggregate:
                yield (key, None), _Passage.AGGREGATED


def _passage_of(formula: Formula) -> _Passage:
    return _Passage.COPIED if formula.is_copy else _Passage.COMPUTED


def _is_about_same_rows(one: Finding, other: Finding) -> bool:
    """Trouble in March explains nothing in May, and trouble in one country nothing in another."""
    segment = one.dimension or {}
    is_elsewhere = any(segment.get(name, value) != value for name, value in (other.dimension or {}).items())
    return one.overlaps(other) and not is_elsewhere


def _can_lead_to(origin: Finding, finding: Finding, sources: Mapping[_Place, _Passage]) -> bool:
    if origin.column is None:
        passage = sources.get((origin.table_id, None))
        if passage is None or not (_is_about_volume(origin) or origin.metric == finding.metric):
            return False
        return passage == _Passage.AGGREGATED or _direction(origin) * _direction(finding) >= 0
    names = [name for key, name in sources if key == origin.table_id and name]
    passages = [sources[origin.table_id, name] for name in mentioned_in(origin.column, names)]
    is_alike = (origin.metric in ABSENCE_METRICS) == (finding.metric in ABSENCE_METRICS)
    return any(passage > _Passage.COPIED or is_alike or _grows_with_rows(finding) for passage in passages)


def _is_about_volume(finding: Finding) -> bool:
    return finding.kind == "missing_window" or finding.metric in VOLUME_METRICS


def _grows_with_rows(finding: Finding) -> bool:
    return finding.metric in ("sum", "count_true", "count_false", "distinct_values", "approx_distinct_values")


def _direction(finding: Finding) -> int:
    """1 if the finding speaks for more rows or a larger value, -1 for fewer or a smaller one, or else 0."""
    if finding.kind == "missing_window" or finding.metric == "freshness":
        return -1
    return (finding.excess > 0) - (finding.excess < 0)
