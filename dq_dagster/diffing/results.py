"""What a diff found, model by model. Frozen values, with no presentation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from pydantic_core import to_jsonable_python

from dq_dagster.diffing.measures import Both, ColumnChange, HistogramDiff, ProfileDiff, TopKDiff, ValueDiff
from dq_dagster.errors import DqError, SettingsError, unknown
from dq_dagster.model.cause import SegmentCause
from dq_dagster.model.finding import Finding
from dq_dagster.model.serializing import to_json_fields
from dq_dagster.model.story import group_into_stories

if TYPE_CHECKING:
    import pandas as pd

NodeChange = Literal["added", "removed", "renamed", "modified", "downstream", "unchanged"]
Verdict = Literal["error", "different", "not_compared", "same"]
ImpactKind = Literal["rows", "unknown", "columns", "additive", "none"]
NondeterminismKind = Literal["order", "clock", "random"]
CheckStatus = Literal["error", "failed", "different", "not_compared", "passed", "same", "skipped"]

#: Each from the worst to the best.
VERDICTS: tuple[Verdict, ...] = ("error", "different", "not_compared", "same")
IMPACT_KINDS: tuple[ImpactKind, ...] = ("rows", "unknown", "columns", "additive", "none")
CHECK_STATUSES: tuple[CheckStatus, ...] = (
    *("error", "failed", "different", "not_compared"),
    *("passed", "same", "skipped"),
)


class NotCompared(DqError):
    """There is nothing to compare, or it may not be compared. The message is the reason."""

    #: The dbt command that would build what is missing.
    build_command: str | None = None


@dataclass(frozen=True)
class Doubt:
    """Why a table may not hold what its side's code gives."""

    reason: str
    #: The dbt command that would settle it. There is none for a table of the base.
    command: str | None = None
    #: False for a model that the branch cannot have changed. Only a difference in it is doubtful.
    forbids_same: bool = True
    #: Whether dbt is known not to have built it, so that any table of its name is a leftover.
    is_unbuilt: bool = False

    @property
    def text(self) -> str:
        return f"{self.reason}; run `{self.command}`" if self.command else self.reason

    def as_refusal(self) -> NotCompared:
        refusal = NotCompared(self.text)
        refusal.build_command = self.command
        return refusal


@dataclass(frozen=True)
class Nondeterminism:
    """An expression that can give another result each time that it runs."""

    kind: NondeterminismKind
    expression: str
    #: The model in whose SQL it is.
    model: str


@dataclass(frozen=True)
class GraphNode:
    id: str
    name: str
    #: A dbt resource type: model, seed, snapshot, source or exposure.
    type: str
    package: str
    materialized: str | None
    change: NodeChange
    #: For a modified node: any of sql, data, macros, config, parents and compiled_sql. It is only `unknown` for
    #: one that may have been modified in a way that the manifests cannot show.
    modified: tuple[str, ...] = ()
    #: What the base calls a renamed node.
    base_name: str | None = None


@dataclass(frozen=True)
class Graph:
    nodes: tuple[GraphNode, ...] = ()
    #: (parent, child)
    edges: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Impact:
    """What the SQL alone says may have changed. It explains a result and never decides one."""

    kind: ImpactKind
    #: Existing columns that may hold other values, or are gone.
    columns: tuple[str, ...] = ()
    added_columns: tuple[str, ...] = ()
    #: The changed models upstream that this comes from.
    causes: tuple[str, ...] = ()
    #: What this model's own change reaches: columns by downstream model, with none named if rows may change.
    reaches: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    exposures: tuple[str, ...] = ()


@dataclass(frozen=True)
class MonitorCheck:
    """What came of holding a model's table on the branch to production's monitors."""

    status: Literal["tripped", "not_checked", "passed"]
    #: Why some or all of its monitors could not be checked.
    reason: str | None = None
    #: The length of its windows, such as "day". None for a table that is measured whole.
    grain: str | None = None
    #: How many windows were judged, and how many of them have a finding that the base lacks.
    windows: int = 0
    tripped_windows: int = 0
    #: How many of the branch's findings are left out, because the base raises them too.
    known_findings: int = 0
    #: Whether production's stored history gave the baselines. Otherwise the base's table did.
    has_history: bool = False


@dataclass(frozen=True)
class ModelDiff:
    """What the diff found in one model. A kind of diff that was not run is None or empty.

    Attributes:
        id: The model's unique id in dbt. `name` is its name.
        change: How its code differs from the base's, such as `added` or `modified`.
        verdict: `same`, `different`, `not_compared` or `error`. The last two have a `reason`.
        rows: The row counts, as `rows.base` and `rows.current`.
        schema: The columns that were added, removed, renamed or retyped.
        values: How many rows were added, removed and changed, and in which columns.
        profiles: Each column's statistics on both sides. `histograms` and `top_k` are also by column.
        code_diff: The change to its code, as a unified diff.
        impact: What the changes to the SQL can do to it.
        causes: The segments in which its changed, added or removed rows lie.
        monitors: The findings that its table on the branch would raise, and the base's does not.
        monitor_check: Whether those monitors could be checked. None if production does not monitor the model.

    Example:
        >>> orders = dq_dagster.diff(project_dir="shop")["orders"]
        >>> orders.verdict, orders.values.changed
        ('different', 10910)
    """

    id: str
    name: str
    change: NodeChange
    verdict: Verdict
    reason: str | None = None
    rows: Both[int] | None = None
    schema: tuple[ColumnChange, ...] = ()
    values: ValueDiff | None = None
    profiles: Mapping[str, ProfileDiff] = field(default_factory=dict)
    histograms: Mapping[str, HistogramDiff] = field(default_factory=dict)
    top_k: Mapping[str, TopKDiff] = field(default_factory=dict)
    #: What was asked for and could not be compared. With any of these the verdict is never `same`.
    gaps: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    modified: tuple[str, ...] = ()
    code_diff: str = ""
    impact: Impact | None = None
    #: What the base calls a renamed model.
    base_name: str | None = None
    #: On a difference that was found in a table which may be stale, a sentence that says why.
    caveat: str | None = None
    #: The dbt command that would lift the caveat, or let the model be compared.
    build_command: str | None = None
    #: Whether every row that differs is newer than the base.
    only_newer_rows: bool = False
    nondeterministic: tuple[Nondeterminism, ...] = ()
    causes: tuple[SegmentCause, ...] = ()
    monitors: tuple[Finding, ...] = ()
    monitor_check: MonitorCheck | None = None

    @property
    def breaks_key(self) -> bool:
        return self.change != "added" and self.values is not None and self.values.breaks_key

    @property
    def tripped_monitors(self) -> int:
        """How many things are wrong, where findings that share a cause count once."""
        return len(group_into_stories(self.monitors))

    @property
    def is_unexplained(self) -> bool:
        """Whether rows differ in a way that the changes to the SQL cannot account for."""
        impact, values = self.impact or Impact("none"), self.values
        if impact.kind in ("rows", "unknown") or not self.differing_rows:
            return False
        if values is None:
            return True
        expected = {*impact.columns, *impact.added_columns}
        if not values.key or expected & {name.lower() for name in values.key}:
            return not impact.columns or bool(self.rows and self.rows.differ)
        return bool(values.added or values.removed) or any(
            name.lower() not in expected for name in values.mismatched_columns
        )

    @property
    def is_explained(self) -> bool:
        """Whether only those columns differ that the changes to the SQL can reach."""
        return self.impact is not None and self.impact.kind == "columns" and not self.is_unexplained

    @property
    def differing_rows(self) -> int:
        """How many rows are known to differ. Without a value diff, that is the change in the row count."""
        if self.values:
            return self.values.differing
        return abs(self.rows.current - self.rows.base) if self.rows else 0

    @property
    def differing_share(self) -> float:
        if self.values:
            return self.values.differing_share
        return self.differing_rows / max(self.rows) if self.rows and self.rows.differ else 0.0

    @property
    def rank(self) -> tuple[object, ...]:
        """Sorts the worst first: a broken key, a tripped monitor, then what readers lose, and then what they gain."""
        loses_columns = any(change.kind != "added" for change in self.schema)
        impact = IMPACT_KINDS.index(self.impact.kind) if self.impact else len(IMPACT_KINDS)
        verdict = VERDICTS.index(self.verdict)
        alarms = (not self.breaks_key, not self.monitors)
        harm = (self.change == "added", not loses_columns, self.only_newer_rows)
        return verdict, *alarms, *harm, -self.differing_share, impact, self.name

    def to_dict(self) -> dict[str, Any]:
        """The model's entry in what `dq diff --json` prints."""
        worded = {name: list(map(to_json_fields, getattr(self, name))) for name in ("causes", "monitors")}
        return {**to_jsonable_python(self, exclude=set(worded)), **worded}


@dataclass(frozen=True)
class CheckResult:
    """The result of one check of the checklist.

    A check with an expectation is `passed` or `failed`. One without has its models' worst verdict as its status.

    Attributes:
        name: As in the checklist, like `description` and `type`.
        status: `passed`, `failed`, or a verdict. `reason` says more where there is more to say.
        expectation: What the check had to find, in words.
        models: What it found in each model that it covers.

    Example:
        >>> [check.name for check in dq_dagster.diff().checks if check.status == "failed"]
        ['No order is gained or lost']
    """

    name: str
    description: str
    type: str
    status: CheckStatus
    reason: str | None = None
    expectation: str | None = None
    models: tuple[ModelDiff, ...] = ()
    lineage: Graph | None = None
    #: `lapsed` if what was approved is another result than this one.
    approval: Literal["approved", "lapsed"] | None = None
    #: That of the first of its models that has one.
    caveat: str | None = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "caveat", next((model.caveat for model in self.models if model.caveat), None)
        )

    def to_dict(self) -> dict[str, Any]:
        """The check's entry in what `dq diff --json` prints."""
        models = [model.to_dict() for model in self.models]
        return {**to_jsonable_python(self, exclude={"models"}), "models": models}


@dataclass(frozen=True)
class BuildLabel:
    #: The schema that holds most of its models.
    schema: str | None
    generated_at: str | None


@dataclass(frozen=True)
class DiffResult:
    """All that `diff()` found. Index it by a model's name or unique id.

    Attributes:
        models: A `ModelDiff` for each model, worst first.
        checks: A `CheckResult` for each check of the checklist.
        lineage: The graph of the models.
        builds: The schema and the time of the base and of the branch.

    Example:
        >>> result = dq_dagster.diff(project_dir="shop")
        >>> result.verdict, result["orders"].rows.current, result.exit_code("different")
        ('different', 86837, 1)
    """

    models: tuple[ModelDiff, ...]
    checks: tuple[CheckResult, ...] = ()
    lineage: Graph = Graph()
    builds: Both[BuildLabel] | None = None
    #: The kinds of diff that were looked for in every model.
    diffs: tuple[str, ...] = ()
    #: Whether values from rows were asked for.
    shows_values: bool = False
    #: The dbt project's name.
    project: str = ""
    #: What `--until` was given.
    until: str | None = None
    #: The review page with these results inside, if it was asked for.
    page: str | None = field(default=None, repr=False)

    @property
    def verdict(self) -> Verdict:
        """The worst of the models'. An ephemeral model has no rows of its own, and shows in its children's."""
        ephemeral = {node.id for node in self.lineage.nodes if node.materialized == "ephemeral"}
        judged = [model for model in self.models if model.id not in ephemeral] or self.models
        return min((model.verdict for model in judged), key=VERDICTS.index, default="same")

    @property
    def checks_worst_first(self) -> list[CheckResult]:
        """The checks in the order in which summaries list them."""
        return sorted(self.checks, key=lambda check: CHECK_STATUSES.index(check.status))

    def __getitem__(self, name: str) -> ModelDiff:
        for model in self.models:
            if name in (model.id, model.name, model.base_name):
                return model
        raise KeyError(unknown("model", name, (model.name for model in self.models)))

    def repeats(self, found: ModelDiff) -> bool:
        """Whether a check's result for a model holds nothing that the model's own does not."""
        own = next((model for model in self.models if model.id == found.id), None)
        if own is None or found.values not in (None, own.values) or found.rows not in (None, own.rows):
            return False
        return set(found.schema) <= set(own.schema) and all(
            getattr(own, kind).get(name) == result
            for kind in ("profiles", "histograms", "top_k")
            for name, result in getattr(found, kind).items()
        )

    def exit_code(self, fail_on: str = "never") -> int:
        """The status with which `dq diff --fail-on` would exit."""
        if fail_on not in ("different", "never"):
            raise SettingsError(f"fail_on: {unknown('value', fail_on, ('different', 'never'))}")
        statuses = {check.status for check in self.checks} | {model.verdict for model in self.models}
        if "error" in statuses:
            return 2
        if "failed" in statuses or fail_on in statuses:
            return 1
        # A gate against differences must not open for what it could not look at.
        return 2 if (fail_on, self.verdict) == ("different", "not_compared") else 0

    def to_dict(self) -> dict[str, Any]:
        """What `dq diff --json` prints."""
        parts = {name: [part.to_dict() for part in getattr(self, name)] for name in ("models", "checks")}
        return {"verdict": self.verdict, **parts, **to_jsonable_python(self, exclude={"page", *parts})}

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each model."""
        counts = ("added", "removed", "changed", "unchanged")
        names = ("id", "name", "change", "verdict", "reason", "base_rows", "current_rows", *counts, "caveat")
        rows = [
            (
                *(model.id, model.name, model.change, model.verdict, model.reason),
                *(model.rows or (None, None)),
                *(getattr(model.values, name, None) for name in counts),
                model.caveat,
            )
            for model in self.models
        ]
        return _frame(rows, names).astype(dict.fromkeys(names[5:-1], "Int64"))

    def columns_to_pandas(self) -> "pd.DataFrame":
        """A row for each column whose values were compared."""
        rows = [
            (model.name, name, match.matched, match.mismatched, match.matched_percent)
            for model in self.models
            for name, match in (model.values.columns if model.values else {}).items()
        ]
        return _frame(rows, ("model", "column", "matched", "mismatched", "matched_percent"))


def _frame(rows: list[Any], names: tuple[str, ...]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(rows, columns=list(names))
