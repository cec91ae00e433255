"""Which connections use the files that diffs have attached to a DuckDB database.

All of a process's connections to one file share its attachments. So they take turns to attach, which DuckDB does
not make them do, and a file stays attached until the last of them has finished with it.
"""

import threading

#: Held while a connection looks at what is attached, and changes it.
ATTACHING = threading.RLock()

#: By the database's location and the attachment's name.
_users: dict[tuple[str, str], set[object]] = {}


def borrowed_names(location: str) -> set[str]:
    """The names under which other files were attached to this database."""
    return {name for database, name in _users if database == location}


def add_user(location: str, name: str, user: object) -> None:
    _users.setdefault((location, name), set()).add(user)


def remove_user(user: object) -> list[str]:
    """Forget a connection, and give the names of the attachments that only it was using."""
    for users in _users.values():
        users.discard(user)
    unused = [key for key, users in _users.items() if not users]
    for key in unused:
        del _users[key]
    return [name for _, name in unused]
