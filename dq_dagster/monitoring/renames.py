"""Telling that a model has been renamed, so that its history follows it."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from dq_dagster.errors import SettingsError, unknown
from dq_dagster.history import History, Transaction
from dq_dagster.history.renaming import Rename
from dq_dagster.history.table_values import TableValues
from dq_dagster.history.windows import StoredTable
from dq_dagster.model.digests import digest_text
from dq_dagster.monitoring.metrics.plan import definition_of
from dq_dagster.project.artifacts.manifest import Manifest, Node
from dq_dagster.project.config.tables import BrokenTable, Table
from dq_dagster.project.project import Project

logger = logging.getLogger(__name__)

Named = TypeVar("Named", bound=StoredTable | Table | BrokenTable)

#: What changes in a model's code along with a name: its config, its comments, and the names in its refs.
_NAMES = re.compile(r"\{\{-?\s*config\(.*?\)\s*-?\}\}|\{#.*?#\}|^\s*--[^\n]*|(?<=\bref\()[^()]*", re.S | re.M)


@dataclass(frozen=True)
class Fingerprint:
    """What a table is known by, apart from its name."""

    relation: str | None
    #: A digest of a model's code or a seed's rows. None for a source.
    code: str | None
    #: Each parent's id, and its code's digest or else its relation.
    parents: tuple[tuple[str, str | None], ...]

    @classmethod
    def of(cls, node: Node, manifest: Manifest) -> "Fingerprint":
        parents = (
            (parent["unique_id"], _digest_without_names(parent) or parent.get("relation_name"))
            for parent in manifest.parents(node)
        )
        return cls(node.get("relation_name"), _digest_without_names(node), tuple(parents))

    def is_built_like(self, other: "Fingerprint") -> bool:
        """The same code reads the same parents, each of which may have been renamed too."""
        if not self.code or self.code != other.code or len(self.parents) != len(other.parents):
            return False
        return all(
            any(key == other_key or (code and code == other_code) for other_key, other_code in other.parents)
            for key, code in self.parents
        )


def follow_renames(history: History, project: Project) -> None:
    """Move the history of each model that has been renamed since the last run, and note today's fingerprints."""
    manifest, tables = project.manifest, _monitored(project)
    todays = {key: Fingerprint.of(manifest.tables[key], manifest) for key in tables}
    with history.reading() as tx:
        if todays.items() <= _fingerprints(tx).read_all().items():
            return
    with history.writing() as tx:
        known = _fingerprints(tx).read_all()
        measured = {key: found[0].table for key, found in tx.periods.definitions().items()}
        earlier = {key: known[key] for key in known.keys() & measured.keys()}
        for old_id, new_id in list(_find_renames(manifest, earlier, todays, measured)):
            if isinstance(table := tables[new_id], BrokenTable):
                # Its definition is not known yet. Without a new fingerprint, the next run looks again.
                del todays[new_id]
                continue
            _move(tx, measured[old_id], known[old_id].relation, table)
            logger.warning("%s keeps the history that it had as %s.", table.name, known[old_id].relation)
        for key, fingerprint in todays.items():
            if known.get(key) != fingerprint:
                _fingerprints(tx).write(key, fingerprint)


def rename_in_history(tx: Transaction, project: Project, old_name: str, new_name: str) -> None:
    """Give a monitored table the history of one that is not monitored any more, on a person's word."""
    tables = _monitored(project)
    gone = [found[0].table for key, found in tx.periods.definitions().items() if key not in tables]
    old = _find(gone, old_name, "table that has a history and is no longer monitored")
    new = _find(list(tables.values()), new_name, "monitored table")
    if isinstance(new, BrokenTable):
        raise SettingsError(new.reason)
    # Format 0003 kept no relation. If this guess is wrong, no digest matches and the table starts a new baseline.
    guess = old.name.join((new.relation or "").rsplit(new.name, 1))
    known = _fingerprints(tx).read(old.id)
    _move(tx, old, known.relation if known else guess, new)


def _find_renames(
    manifest: Manifest,
    earlier: Mapping[str, Fingerprint],
    todays: Mapping[str, Fingerprint],
    measured: Mapping[str, StoredTable],
) -> Iterator[tuple[str, str]]:
    """The old and new ids of renamed tables. A pair counts only if neither could be paired with another table."""
    for key in earlier.keys() & todays.keys():
        if _has_new_alias(earlier[key], todays[key]):
            yield key, key
    # The old name may live on as a view of the new one.
    gone = [
        key
        for key in earlier.keys() - todays.keys()
        if key not in manifest.tables or _digest_without_names(manifest.tables[key]) != earlier[key].code
    ]
    pairs = [
        (old, new)
        for old in gone
        for new in todays.keys() - measured.keys()
        if (todays[new].relation and todays[new].relation == earlier[old].relation)
        or todays[new].is_built_like(earlier[old])
    ]
    uses = Counter(key for pair in pairs for key in pair)
    yield from (pair for pair in pairs if uses[pair[0]] == uses[pair[1]] == 1)


def _has_new_alias(before: Fingerprint, now: Fingerprint) -> bool:
    """Whether a table's name in the warehouse has changed.

    Another schema does not count: it may be a developer's.
    """
    (old_schema, _, old_name), (schema, _, name) = (
        (each.relation or "").rpartition(".") for each in (before, now)
    )
    return old_schema == schema and old_name != name and now.is_built_like(before)


def _move(tx: Transaction, old: StoredTable, old_relation: str | None, table: Table) -> None:
    rename = Rename(
        old_id=old.id,
        new_id=table.id,
        old_name=old.name,
        new_name=table.name,
        old_definition=definition_of(replace(table, relation=old_relation)),
        new_definition=definition_of(table),
    )
    tx.renaming.apply(rename)


def _find(tables: Sequence[Named], name: str, what: str) -> Named:
    found = [table for table in tables if name in (table.id, table.name)]
    if len(found) > 1:
        raise SettingsError(f"Several tables are called {name}. Give the id of one, such as {found[0].id}.")
    if not found:
        raise SettingsError(unknown(what, name, (table.name for table in tables)))
    return found[0]


def _monitored(project: Project) -> dict[str, Table | BrokenTable]:
    """Every monitored table by id. `project.tables` would not do, as the var `select` narrows it for one run."""
    return {table.id: table for table in project.all_monitored_tables()}


def _fingerprints(tx: Transaction) -> TableValues[Fingerprint]:
    return tx.table_values("fingerprint", Fingerprint)


def _digest_without_names(node: Node) -> str | None:
    if code := "".join(_NAMES.sub("", node.get("raw_code") or "").split()):
        return digest_text(code)
    return (node.get("checksum") or {}).get("checksum") or None
