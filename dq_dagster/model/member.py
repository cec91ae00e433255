"""The people and channels that own tables."""

from typing import Literal, NamedTuple

#: A `name` is an owner in dbt or Dagster that no destination can reach. It is only shown.
MemberKind = Literal["email", "slack_user", "slack_group", "slack_channel", "name"]


class Member(NamedTuple):
    """One of a table's owners."""

    kind: MemberKind
    identifier: str
    name: str | None = None

    @property
    def label(self) -> str:
        return self.name or self.identifier
