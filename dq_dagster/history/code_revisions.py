"""The project's code at each of its last revisions. A part is stored again only when it has changed."""

import base64
import zlib
from collections.abc import Mapping

from sqlalchemy import Connection

from dq_dagster.history.table_values import TableValues

#: A revision is a state of the code that a run has seen. Those before the last so many are pruned.
KEPT_REVISIONS = 100

#: A part's packed text from each revision at which it changed, oldest first. None means that it was removed.
_Versions = tuple[tuple[int, str | None], ...]


class CodeRevisions:
    def __init__(self, connection: Connection, history: str) -> None:
        self._parts = TableValues(connection, history, "code", _Versions)

    def record(self, parts: Mapping[str, str]) -> int:
        """Store the text of each part, by its id. Returns the revision, which is new if anything has changed."""
        stored = self._parts.read_all()
        changed = {
            part: parts.get(part)
            for part in {*parts, *stored}
            if parts.get(part) != (_unpack(stored[part][-1][1]) if part in stored else None)
        }
        revision = _newest(stored) + bool(changed)
        renewed = {}
        for part in {*changed, *stored}:
            added = ((revision, _pack(changed[part])),) if part in changed else ()
            versions = _needed_from(revision - KEPT_REVISIONS, (*stored.get(part, ()), *added))
            if not any(text for _, text in versions):
                self._parts.delete(part)
            elif versions != stored.get(part):
                renewed[part] = versions
        self._parts.write_all(renewed)
        return revision

    def read(self, revision: int) -> dict[str, str] | None:
        """The text of each part at a revision, or None if that has been pruned."""
        stored = self._parts.read_all()
        if revision < _newest(stored) - KEPT_REVISIONS:
            return None
        first = {part: _needed_from(revision, versions)[0] for part, versions in stored.items()}
        return {
            part: text
            for part, (since, packed) in first.items()
            if since <= revision and (text := _unpack(packed))
        }


def _newest(stored: Mapping[str, _Versions]) -> int:
    return max((versions[-1][0] for versions in stored.values()), default=0)


def _needed_from(revision: int, versions: _Versions) -> _Versions:
    """The version that held at the revision, and all later ones."""
    return versions[max(sum(since <= revision for since, _ in versions) - 1, 0) :]


def _pack(text: str | None) -> str | None:
    return text and base64.b64encode(zlib.compress(text.encode())).decode()


def _unpack(packed: str | None) -> str | None:
    return packed and zlib.decompress(base64.b64decode(packed)).decode()
