"""Adding settings to the entries of a property file."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dq_dagster.project.yaml_edits import read_unshared, rewrite

#: A key of a map, or the key and value that tell one entry of a list.
EntryStep = str | tuple[str, str]


class Addition(NamedTuple):
    #: Leads to an entry that is in the file.
    entry: Sequence[EntryStep]
    #: Merged into that entry, at whatever depth they are new.
    values: Mapping[str, Any]


class Entries:
    """Finds the entries of a parsed file. Each list is gone through once, as it may have thousands."""

    def __init__(self, content: Any) -> None:
        self._content = content
        self._lists: dict[tuple[int, str], dict[str, Any]] = {}

    def at(self, steps: Sequence[EntryStep]) -> Any:
        found = self._content
        for step in steps:
            found = found[step] if isinstance(step, str) else self._items_by(step[0], found)[step[1]]
        return found

    def _items_by(self, key: str, items: Any) -> dict[str, Any]:
        if (id(items), key) not in self._lists:
            # Of a source that is listed twice this keeps the last, the only one that dbt's partial parsing follows.
            self._lists[id(items), key] = {
                str(item.get(key)): item for item in items if isinstance(item, dict)
            }
        return self._lists[id(items), key]


def with_additions(text: str, additions: Sequence[Addition]) -> str | None:
    """The text with the settings inserted. None if that would change anything else, as where an alias is shared."""
    wanted = read_unshared(text)
    entries = Entries(wanted)
    try:
        for addition in additions:
            _merge(entries.at(addition.entry), addition.values)
    except (LookupError, TypeError, AttributeError):
        return None
    return rewrite(text, wanted, only_insert=True)


def _merge(target: dict[str, Any], values: Mapping[str, Any]) -> None:
    for key, value in values.items():
        if isinstance(value, Mapping) and target.get(key) is not None:
            _merge(target[key], value)
        else:
            target[key] = value
