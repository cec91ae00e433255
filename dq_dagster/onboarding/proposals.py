"""What `dq init` says of one table: the settings that it proposes, or why it proposes none."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from dq_dagster.onboarding.choices import Choice
from dq_dagster.project.artifacts.manifest import Node, display_name
from dq_dagster.project.config.tables import keys_on
from dq_dagster.project.project import Project


@dataclass(frozen=True)
class Proposal:
    id: str
    name: str
    reason: str
    #: Keys and values for the table's `meta`. Empty if the table is left out.
    settings: Mapping[str, Any] = field(default_factory=dict)
    #: The day of the newest row, where it is known.
    newest: date | None = None
    #: The warehouse could not be asked about it.
    failed: bool = False


def propose(project: Project, node: Node, choice: Choice) -> Proposal:
    """Turn a choice into keys for a table's meta, beside the settings that it has already."""
    # A table's own keys would clash with these, and a default from a var is the user's choice.
    taken = {key for _, key, _ in keys_on(node)} | set(project.table_defaults) - {"time_filter"}
    # The project's default time filter would otherwise date a table that is meant to be measured whole.
    undone = {"time_filter": None} if "time_filter" in project.table_defaults else {}
    settings = {"monitored": True, **undone, **choice.settings}
    written = {f"dq_{key}": value for key, value in settings.items() if key not in taken}
    newest = choice.spread.newest if choice.spread else None
    return Proposal(node["unique_id"], _qualified_name(node), choice.reason, written, newest)


def leave_out(node: Node, reason: str, *, failed: bool = False) -> Proposal:
    return Proposal(node["unique_id"], _qualified_name(node), reason, failed=failed)


def _qualified_name(node: Node) -> str:
    return ".".join(filter(None, (node.get("source_name"), display_name(node))))
