"""The checklist file: saved diffs, in a layout of which Recce's recce.yml is a subset."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from dq_dagster.diffing.checklist.places import checklist_files, misnamed_checklists
from dq_dagster.errors import DqError, ProjectError
from dq_dagster.project.config.validation import Count, Names, NotNegative, Strict, validate
from dq_dagster.project.files import read_yaml

CheckType = Literal[
    "diff",
    "lineage_diff",
    "schema_diff",
    "row_count_diff",
    "value_diff",
    "value_diff_detail",
    "profile_diff",
    "histogram_diff",
    "top_k_diff",
    "query_diff",
    "query",
    "query_base",
    "simple",
]
QUERY_TYPES = ("query_diff", "query", "query_base")
_COUNTS_ROWS = ("diff", "row_count_diff", "value_diff", "value_diff_detail", "query_diff")


class Params(Strict):
    model: str | None = None
    node_id: Names = ()
    node_ids: Names = ()
    node_names: Names = ()
    select: Names = ()
    exclude: Names = ()
    packages: Names = ()
    view_mode: Literal["all", "changed_models"] | None = None
    primary_key: Names = ()
    primary_keys: Names = ()
    columns: Names = ()
    column_name: Names = ()
    #: Recce needs it. Here the warehouse is asked.
    column_type: str | None = None
    exclude_columns: Names | None = None
    where: str | None = None
    tolerance: NotNegative | None = None
    k: Annotated[int, Field(ge=1, le=1000)] | None = None
    num_bins: Annotated[int, Field(ge=1, le=1000)] | None = None
    sql_template: str | None = None
    base_sql_template: str | None = None
    current_model: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return (*filter(None, [self.model]), *self.node_id, *self.node_ids, *self.node_names)


class CheckExpectation(Strict):
    """With nothing set, any difference fails it."""

    max_changed_rows: Count | None = None
    max_changed_percent: Annotated[NotNegative, Field(le=100)] | None = None
    no_monitor_trips: Literal[True] | None = None

    @property
    def limits_rows(self) -> bool:
        return self.max_changed_rows is not None or self.max_changed_percent is not None

    @property
    def is_same(self) -> bool:
        return not (self.limits_rows or self.no_monitor_trips)


def _expectation(value: Any) -> Any:
    words: dict[str, Any] = {"same": {}, "no_monitor_trips": {"no_monitor_trips": True}}
    if isinstance(value, str) and (word := "_".join(value.lower().split())) in words:
        return words[word]
    if not isinstance(value, Mapping) or all(limit is None for limit in value.values()):
        raise ValueError(
            "write `same`, or a limit such as {max_changed_percent: 1} or {max_changed_rows: 10}, "
            "or `no_monitor_trips`."
        )
    return value


def _without_nulls(value: Any) -> Any:
    return (
        {key: item for key, item in value.items() if item not in (None, "")}
        if isinstance(value, Mapping)
        else value
    )


class Check(Strict):
    name: str
    description: str = ""
    type: CheckType = "diff"
    params: Annotated[Params, BeforeValidator(_without_nulls)] = Field(default_factory=Params.model_construct)
    expect: Annotated[CheckExpectation, BeforeValidator(_expectation)] | None = None
    #: How Recce's page shows the result.
    view_options: Any = None
    is_checked: bool = False
    #: The fingerprint of the result that was approved.
    approved: str | None = None

    @model_validator(mode="after")
    def _can_be_run(self) -> "Check":
        if self.type in QUERY_TYPES and not self.params.sql_template:
            raise ValueError(f"a {self.type} needs params.sql_template.")
        params = self.params
        is_about_columns = params.columns or params.column_name or params.primary_key
        if is_about_columns and not (params.names or params.select or params.sql_template):
            raise ValueError("params names columns, so it needs a model too.")
        if self.params.sql_template and self.type not in QUERY_TYPES:
            raise ValueError("params.sql_template goes with `type: query_diff`.")
        if self.expect and self.type in ("query", "query_base", "simple"):
            raise ValueError(
                f"a {self.type} compares nothing, so it can have no expectation. Use query_diff."
            )
        if self.expect and self.expect.no_monitor_trips and self.type in ("query_diff", "lineage_diff"):
            raise ValueError(f"a {self.type} has no monitors. Leave the type out, and name or select models.")
        if self.expect and self.expect.limits_rows and self.type not in _COUNTS_ROWS:
            raise ValueError(f"a {self.type} counts no changed rows. Expect `same`, or use value_diff.")
        return self


@dataclass(frozen=True)
class BrokenCheck:
    """An entry, or a whole file, that cannot be read. It fails alone."""

    name: str
    reason: str


def read_checklists(project_dir: Path, given: Path | None) -> list[Check | BrokenCheck]:
    """The checks of the given file, or else of the project's own. A file that is misnamed is a broken check."""
    checks = [check for file in checklist_files(project_dir, given) for check in read_checklist(file)]
    return checks if given else [*checks, *unread_checklists(project_dir)]


def unread_checklists(project_dir: Path) -> list[BrokenCheck]:
    return [BrokenCheck(name, problem) for name, problem in misnamed_checklists(project_dir)]


def read_checklist(file: Path) -> list[Check | BrokenCheck]:
    try:
        content = read_yaml(file, unique_keys=True)
    except ProjectError as error:
        return [BrokenCheck(file.name, str(error))]
    entries = content.get("checks") or []
    if not isinstance(entries, list) or ("checks" not in content and file.name != "recce.yml"):
        return [
            BrokenCheck(file.name, f"{file} needs `checks:`, followed by a list of `- name: ...` entries.")
        ]
    # Other keys are allowed, for Recce and for anchors. One of a check's own has lost its indentation.
    if stray := [key for key in Check.model_fields if key in content]:
        return [BrokenCheck(file.name, f"{file} has '{stray[0]}' outside any check. Indent it.")]
    return [read_entry(entry, f"{file.name}, check {number}") for number, entry in enumerate(entries, 1)]


def read_entry(entry: Any, place: str) -> Check | BrokenCheck:
    if not isinstance(entry, Mapping) or not entry.get("name"):
        return BrokenCheck(place, f"{place}: each check needs a name.")
    # YAML reads a name such as 2026-01-05 or `on` as something else.
    texts = {key: str(entry[key]).strip() for key in ("name", "description") if entry.get(key) is not None}
    try:
        if "expect" in entry and entry["expect"] is None:
            return BrokenCheck(
                texts["name"], f"{place}: expect is empty. Write `same`, or indent its limits."
            )
        return validate(Check, {**entry, **texts}, str)
    except DqError as error:
        return BrokenCheck(texts["name"], f"{place}: {error}")
