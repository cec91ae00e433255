"""Everything that can go wrong on our side. Bad data is never one of these: it is a finding."""

import difflib
from collections.abc import Iterable


class DqError(Exception):
    """The base of every error that dq_dagster raises. Its message names the cause and the fix.

    Example:
        >>> try:
        ...     dq_dagster.monitor(project_dir="shop")
        ... except dq_dagster.DqError as error:
        ...     print(error)
    """


class SettingsError(DqError):
    """A setting, var or option is wrong, as in `monitor(start="last week")`."""


class ProjectError(DqError):
    """The dbt project, its profile or its manifest could not be read, as when dbt fails to parse it."""


class WarehouseError(DqError):
    """The warehouse could not be reached, or refused a query, as when the password is wrong."""


class StoreError(DqError):
    """The history could not be read or written, as when its file is damaged."""


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known name that `name` is most likely a misspelling of."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    matches = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[matches[0]] if matches else None


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """A sentence that rejects `name` and offers the nearest known one, or else some choices."""
    choices = sorted(set(known))
    if match := nearest(name, choices):
        return f"unknown {what} '{name}'. Did you mean '{match}'?"
    if not choices:
        return f"unknown {what} '{name}'."
    more = f" and {len(choices) - 12} more" if len(choices) > 12 else ""
    return f"unknown {what} '{name}'. Choose from: {', '.join(choices[:12])}{more}."
