"""The commands that a message offers, ready to paste."""

import shlex
from collections.abc import Sequence

from dq_dagster.model.ending import Ending
from dq_dagster.model.incident import Problem
from dq_dagster.rendering.text import printable

_ACK = ("If you are on it", "ack {}")
_EXPECTED = ("If it is expected", 'expected {} --note ""')
_MUTE = ("To silence the table", 'mute {} --until "2 days"')
_REOPEN = ("To undo this", "reopen {}")


def commands_for(
    incident_ids: Sequence[int], ending: Ending | None, problems: Sequence[Problem], target: str | None
) -> list[tuple[str, str]]:
    """What can be done about incidents that are open, or that ended in this way: a purpose and a command."""
    if ending is None:
        choices = [_ACK, _MUTE, _EXPECTED]
    elif ending == "expected":
        choices = [_REOPEN]
    elif ending == "moved_on" and any(problem.wrong and problem.is_about_rows for problem in problems):
        choices = [_EXPECTED]
    else:
        choices = [_EXPECTED] if ending == "resolved" and any(p.is_lasting for p in problems) else []
    numbers = " ".join(map(str, incident_ids))
    return [(purpose, incidents_command(action.format(numbers), target)) for purpose, action in choices]


def incidents_command(arguments: str, target: str | None) -> str:
    option = target and f"--target {shlex.quote(printable(target))}"
    return " ".join(filter(None, ("dq incidents", arguments, option)))
