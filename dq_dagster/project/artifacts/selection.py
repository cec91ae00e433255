"""--select and --exclude, and the var `select`."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import accumulate

from dq_dagster.errors import SettingsError, unknown
from dq_dagster.project.artifacts.manifest import (
    Manifest,
    Node,
    display_name,
    materialization,
    physical_name,
    reachable,
)

logger = logging.getLogger(__name__)

_OPERATORS = re.compile(r"(?P<at>@)?(?P<up>\d*\+)?(?P<core>.*?)(?P<down>\+\d*)?")
#: Names, tags and these methods are matched here, which saves the seconds that dbt takes to start.
_SIMPLE = re.compile(r"(tag:)?[\w-][\w.-]*(?<!\.sql)(?<!\.csv)(?<!\.py)")
_METHODS: dict[str, Callable[[Node], object]] = {
    "config.materialized": materialization,
    "resource_type": lambda node: node["resource_type"],
    "package": lambda node: node["package_name"],
}

AskDbt = Callable[[Sequence[str]], set[str]]


def select_tables(
    manifest: Manifest,
    select: Sequence[str],
    exclude: Sequence[str],
    ask_dbt: AskDbt,
    states: Mapping[str, set[str]] | None = None,
) -> set[str]:
    """The unique ids that dbt's selectors give. A name that matches no table is an error.

    `states` answers the `state:` method, for a caller that has two manifests.
    """
    by_term = cache(lambda: _tables_by_term(manifest))

    def matching(selectors: Sequence[str]) -> set[str]:
        found: set[str] = set()
        for_dbt = []
        for word in " ".join(selectors).split():
            answers = {term: _answer(manifest, by_term(), term, states) for term in word.split(",")}
            known = [ids for ids in answers.values() if ids is not None]
            rest = ",".join(term for term, ids in answers.items() if ids is None)
            if known:
                found |= set.intersection(*known, *([ask_dbt([rest])] if rest else []))
            else:
                for_dbt.append(rest)
        return found | ask_dbt(for_dbt) if for_dbt else found

    return (matching(select) if select else set(manifest.tables)) - matching(exclude)


def select_by_var(manifest: Manifest, entries: Sequence[str]) -> set[str]:
    """The unique ids that re_data's list gives: tags, dbt names and names in the warehouse."""
    found, by_term = set(), _tables_by_term(manifest)
    for key, node in manifest.tables.items():
        by_term.setdefault(physical_name(node), set()).add(key)
    for entry in entries:
        matches = by_term.get(entry, set())
        if not matches:
            problem = f"var select: {_not_found(manifest, entry)}"
            if not entry.startswith("tag:"):
                raise SettingsError(problem)
            logger.warning(problem)
        found |= matches
    return found


def _answer(
    manifest: Manifest, by_term: Mapping[str, set[str]], term: str, states: Mapping[str, set[str]] | None
) -> set[str] | None:
    """What one term and its graph operators select, or None if only dbt can tell."""
    parts = _OPERATORS.fullmatch(term)
    assert parts
    method, _, value = parts["core"].partition(":")
    if method == "state" and states is not None:
        if value not in states:
            raise SettingsError(f"Nothing to select: {unknown('state', value, states)}")
        found = states[value]
    elif method in _METHODS and re.fullmatch(r"\w+", value) and value != "this":
        found = {key for key, node in manifest.tables.items() if _METHODS[method](node) == value}
    elif _SIMPLE.fullmatch(parts["core"]):
        found = by_term.get(parts["core"], set())
        if not found and method != "tag":
            raise SettingsError(f"Nothing to select: {_not_found(manifest, parts['core'])}")
    else:
        return None

    def parents(key: str) -> list[str]:
        return [parent["unique_id"] for parent in manifest.parents(manifest.tables[key])]

    def steps(operator: str | None) -> int | None:
        return 0 if operator is None else None if operator == "+" else int(operator.strip("+"))

    children = manifest.children.__getitem__
    if parts["at"]:
        return reachable(reachable(found, children), parents)
    return reachable(found, parents, steps(parts["up"])) | reachable(found, children, steps(parts["down"]))


def _tables_by_term(manifest: Manifest) -> dict[str, set[str]]:
    tables: dict[str, set[str]] = {}
    for key, node in manifest.tables.items():
        for term in _terms_for(node):
            tables.setdefault(term, set()).add(key)
    return tables


def _terms_for(node: Node) -> Iterator[str]:
    """Every name and tag that selects a table."""
    yield from (f"tag:{tag}" for tag in node.get("tags", ()))
    yield from (node["name"], display_name(node), node["unique_id"], f"{node['name']}.v{node.get('version')}")
    if node["resource_type"] == "source":
        yield f"{node['source_name']}.{node['name']}"
        return
    # As in dbt, a name is also a package or a folder.
    for path in (node["fqn"], node["fqn"][1:]):
        yield from accumulate(path, "{}.{}".format)


def _not_found(manifest: Manifest, term: str) -> str:
    nodes = manifest.tables.values()
    if term.startswith("tag:"):
        return unknown(
            "tag", term.removeprefix("tag:"), (tag for node in nodes for tag in node.get("tags", ()))
        )
    return unknown("table", term, map(display_name, nodes))
