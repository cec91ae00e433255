"""Who answers for a table, from names to the addresses that reach them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from dq_dagster.errors import SettingsError, unknown
from dq_dagster.model.member import Member, MemberKind
from dq_dagster.project.artifacts.manifest import Node, meta_of
from dq_dagster.project.config.tables import BrokenTable, Table, keys_on
from dq_dagster.project.project import Project

EMAIL = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]+@[\w-]+(\.[\w-]+)*", re.ASCII)
_FORMS: dict[MemberKind, re.Pattern[str]] = {
    "email": EMAIL,
    "slack_user": re.compile(r"[UW][A-Z0-9]+"),
    "slack_group": re.compile(r"S[A-Z0-9]+"),
    "slack_channel": re.compile(r"[CG][A-Z0-9]+|#[\w.-]+"),
}
_TYPES: dict[str, tuple[tuple[MemberKind, ...], str]] = {
    "email": (("email",), "an email address"),
    "slack": (
        ("slack_user", "slack_group", "slack_channel"),
        "a Slack ID. A name notifies nobody: use the member's ID (U…), the user group's (S…) or a #channel",
    ),
    "slack_group": (("slack_group",), "a Slack user group's ID, which starts with S"),
    "slack_channel": (("slack_channel",), "a #channel or a channel's ID"),
}


class Owners:
    """Making one checks the vars `owners_config` and `default_owners`."""

    def __init__(self, project: Project, asset_owners: Mapping[str, Sequence[str]] | None = None) -> None:
        self._project, self._asset_owners = project, asset_owners or {}
        self._teams = {name: _team(name, members) for name, members in project.settings.owners_config.items()}
        self._check(project.settings.default_owners, "var default_owners")
        self.default = self._members(project.settings.default_owners)

    def checked(self, tables: Iterable[Table | BrokenTable]) -> list[Table | BrokenTable]:
        """A table that names an owner who does not exist fails, alone, as with any wrong setting."""
        return [self._checked(table) if isinstance(table, Table) else table for table in tables]

    def of(self, node: Node) -> tuple[Member, ...]:
        """A table's owners: its `dq_owners`, or else those that dbt and Dagster name.

        The default owners are added if none of these has an address.
        """
        members = self._members(_names(written_setting(self._project, node, "owners")))
        members = members or self._inherited(node)
        return members if any(member.kind != "name" for member in members) else (*members, *self.default)

    def of_test(self, test: Node) -> tuple[Member, ...]:
        """The owners that a dbt test's own meta names."""
        meta = meta_of(test)
        return self._members(_names([meta.get("owner"), meta.get("owners")]))

    def team_of(self, member: Member, names: Iterable[str]) -> str | None:
        """The first of these owners, or else of the default ones, that has the member."""
        candidates = (*names, *self._project.settings.default_owners)
        return next((name for name in candidates if member in self._find(name)), None)

    def _checked(self, table: Table) -> Table | BrokenTable:
        try:
            self._check(table.settings.owners, "owners")
        except SettingsError as error:
            return BrokenTable(table.id, table.name, f"{table.name}: {error}")
        return table

    def _check(self, names: Iterable[str], where: str) -> None:
        for name in names:
            if self._teams.get(name) == []:
                raise SettingsError(f"{where}: '{name}' has no members in the var owners_config.")
            if not self._find(name):
                raise SettingsError(
                    f"{where}: {unknown('owner', name, self._teams)} "
                    "An owner is an email address, or a name with members in the var owners_config."
                )

    def _inherited(self, node: Node) -> tuple[Member, ...]:
        meta = meta_of(node)
        dagster = meta.get("dagster")
        names = [
            *_names(meta.get("owner")),
            *_names(meta.get("owners")),
            *_names(dagster.get("owners") if isinstance(dagster, Mapping) else None),
            *self._asset_owners.get(node["unique_id"], ()),
        ]
        group_name = node.get("group") or (node.get("config") or {}).get("group")
        for group in (self._project.manifest.raw.get("groups") or {}).values():
            if group["name"] == group_name:
                owner = group.get("owner") or {}
                titles = _names([group["name"], owner.get("name")])
                names += [*_names(owner.get("email")), *filter(self._find, titles)] or titles[-1:]
        return self._members(names)

    def _members(self, names: Iterable[str]) -> tuple[Member, ...]:
        found: dict[str, Member] = {}
        for name in names:
            for member in self._find(name) or [Member("name", name)]:
                found.setdefault(member.identifier, member)
        return tuple(found.values())

    def _find(self, name: str) -> Sequence[Member]:
        # Dagster writes a team as team:data.
        bare = name.removeprefix("team:")
        team = self._teams.get(name) or self._teams.get(bare) or self._teams.get(f"team:{bare}")
        return team or ([Member("email", bare.lower())] if EMAIL.fullmatch(bare) else [])


def written_setting(project: Project, node: Node, key: str) -> Any:
    """A key as it was written, which can be read even where the table's other settings are wrong."""
    own = (written for _, name, written in keys_on(node) if name == key)
    written = next(own, None) or project.table_defaults.get(key)
    return written.value if written else None


def _names(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        return _names(value.get("email") or value.get("name"))
    if isinstance(value, list | tuple):
        return [name for item in value for name in _names(item)]
    return [] if value in (None, "") else [str(value).strip()]


def _team(name: str, members: Any) -> list[Member]:
    listed = members if isinstance(members, list) else [members] if members else []
    return [_member(f"var owners_config.{name}[{at}]", entry) for at, entry in enumerate(listed)]


def _member(where: str, entry: Any) -> Member:
    if not isinstance(entry, Mapping) or not {"type", "identifier"} <= set(entry):
        raise SettingsError(f"{where}: a member is written like {{type: slack, identifier: U012AB3CD}}.")
    type_, identifier = str(entry["type"]).lower(), str(entry["identifier"]).strip()
    if type_ not in _TYPES:
        raise SettingsError(f"{where}: {unknown('type', type_, _TYPES)}")
    kinds, expected = _TYPES[type_]
    for kind in kinds:
        if _FORMS[kind].fullmatch(identifier):
            name = str(entry["name"]) if entry.get("name") else None
            return Member(kind, identifier.lower() if kind == "email" else identifier, name)
    raise SettingsError(f"{where}: '{identifier}' is not {expected}.")
