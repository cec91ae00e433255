"""Histories know whose they are, findings are fields, and incidents say how they ended.

It imports nothing of the package, so that it gives the same result whatever the package becomes.
"""

import json
from collections.abc import Callable
from datetime import datetime, timezone
from typing import Any
from uuid import uuid4

from alembic import op
from sqlalchemy import Boolean, Column, LargeBinary, Text, bindparam, column, false, select, table

revision = "0004"
down_revision = "0003"

Json = dict[str, Any]
#: Each is a start and an end, in seconds since 1970.
Stretches = list[list[int]]

_TABLES_OF_A_HISTORY = (
    *("dq_windows", "dq_columns", "dq_schema_changes", "dq_incidents", "dq_notices"),
    *("dq_positions", "dq_messages", "dq_test_results", "dq_samples", "dq_asset_owners"),
)
#: Until a window is this old, late rows and updates are usual.
_SECONDS_TO_SETTLE = 14 * 24 * 3600
_RESOLVED_BY_HAND = " marked it resolved"
#: Every other resolution ended an incident without measuring its windows right.
_MENDED = {
    "it passed when measured again": "measured_right",
    "it could be measured again": "measurable",
    "no dbt test fails any more": "tests_pass",
}
_SETTLED = "it has lasted, and is taken as the usual level from now on"


def upgrade() -> None:
    _list_histories()
    _extend_windows()
    op.create_table(
        "dq_table_values",
        *(Column(name, Text, primary_key=True) for name in ("history", "kind", "table_id", "key")),
        Column("body", Text, nullable=False),
    )
    keys: dict[int, str] = {}

    def key_of(incident_id: int) -> str:
        return keys.setdefault(incident_id, uuid4().hex)

    def convert_message(message: Json, _: Any) -> Json:
        return {**message, "notices": [_notice(notice, key_of) for notice in message["notices"]]}

    window_key = ("history", "table_id", "grain", "definition", "window_start")
    _convert("dq_windows", window_key, "findings", lambda findings, _: list(map(_finding, findings)))
    _convert("dq_incidents", ("id",), "body", lambda incident, row: _incident(incident, key_of(row.id)))
    _convert("dq_notices", ("id",), "body", lambda notice, _: _notice(notice, key_of))
    _convert("dq_messages", ("id",), "body", convert_message)


def _list_histories() -> None:
    """Each is named after its target until a project claims its rows, since no project is known here."""
    for name in _TABLES_OF_A_HISTORY:
        op.execute(f"alter table {name} rename column environment to history")
    op.create_table(
        "dq_histories",
        Column("history", Text, primary_key=True),
        Column("key", Text, nullable=False),
        Column("is_upgraded", Boolean, nullable=False),
        Column("warehouses", Text, nullable=False),
    )
    names = " union ".join(f"select history from {name}" for name in _TABLES_OF_A_HISTORY)
    op.execute(f"insert into dq_histories select history, '', true, '[]' from ({names}) as known")


def _extend_windows() -> None:
    op.add_column("dq_windows", Column("troubled", Boolean, nullable=False, server_default=false()))
    op.add_column("dq_windows", Column("details", Text))
    op.add_column("dq_windows", Column("earlier_numbers", LargeBinary))
    op.add_column("dq_windows", Column("profile", LargeBinary))
    op.execute("update dq_windows set troubled = true where findings is not null")
    # A window without a verdict was measured as look-back, along with the next one that has a verdict.
    op.execute(f"""
        update dq_windows set details = '{{"is_settled": true}}' where status is null and not exists (
            select 1 from dq_windows judged
            where judged.history = dq_windows.history and judged.table_id = dq_windows.table_id
                and judged.grain = dq_windows.grain and judged.definition = dq_windows.definition
                and judged.window_start > dq_windows.window_start
                and judged.window_start < dq_windows.window_start + {_SECONDS_TO_SETTLE}
                and judged.status is not null
        )""")


def _convert(name: str, key: tuple[str, ...], body: str, convert: Callable[[Any, Any], Any]) -> None:
    """Replace the JSON in one column by what `convert` makes of it and its row."""
    stored, connection = table(name, *map(column, (*key, body))), op.get_bind()
    changes = [
        {
            **{f"old_{part}": value for part, value in zip(key, row, strict=False)},
            body: json.dumps(convert(json.loads(row[-1]), row)),
        }
        for row in connection.execute(select(stored).where(stored.c[body].is_not(None)))
    ]
    if changes:
        same_row = (stored.c[part] == bindparam(f"old_{part}") for part in key)
        connection.execute(stored.update().where(*same_row), changes)


def _finding(old: Json) -> Json:
    """An error's text becomes a sentence too, since 0003 may have left a row's value in it."""
    return {**_without(old, "message"), "detail": {"type": "sentence", "text": old["message"]}}


def _incident(old: Json, key: str) -> Json:
    ending = _ending(old["resolution"]) if old["resolved_at"] else {"ending": None}
    # 0003 did not keep why one problem ended while its incident went on.
    ended = [_problem(problem, ending["ending"] or "moved_on") for problem in old["ended"]]
    problems = [_problem(problem, None) for problem in old["problems"]]

    # `seen` has the keys that are still wrong in each window.
    for name, keys in old["seen"].items():
        for problem_key in keys:
            matching = (each for each in (*problems, *reversed(ended)) if problem_key in each["keys"])
            problem = next(matching, None)
            if problem is None and ended:
                # Only the last few ended problems were kept. This keeps the window from being announced again.
                problem = ended[-1]
                problem["keys"].append(problem_key)
            if problem:
                problem["wrong"].append([int(edge) for edge in name.split("/")])
    for problem in (*problems, *ended):
        problem["wrong"] = [list(map(_iso, stretch)) for stretch in _joined(problem["wrong"])]
    if problems:
        problems, ended = _with_unmended_anomalies(problems, ended)
    # Its owners know of it, so the upgrade itself sends them no reminder.
    flags = {"held_open": bool(old["acknowledged_by"]), "reminded": True}
    added = {"key": key, "problems": problems, "ended": ended}
    return {**_without(old, "seen", "resolution"), **ending, **flags, **added}


def _with_unmended_anomalies(problems: list[Json], ended: list[Json]) -> tuple[list[Json], list[Json]]:
    """0003 ended an anomaly that lasted. Today it is still found, and must not come as news to an open incident.

    One that is really over ends again with the next sound window.
    """
    going_on, over = list(problems), list[Json]()
    for problem in reversed(ended):
        is_repeated = any(set(problem["keys"]) & set(other["keys"]) for other in going_on)
        if (
            problem["finding"]["kind"] in ("anomaly", "missing_window")
            and problem["wrong"]
            and not is_repeated
        ):
            going_on.append({**problem, "ending": None})
        else:
            over.insert(0, problem)
    return going_on, over


def _notice(old: Json, key_of: Callable[[int], str]) -> Json:
    ending = _ending(old["resolution"]) if old["event"] in ("resolved", "past") else {"ending": None}
    problems = [_problem(problem, ending["ending"]) for problem in old["problems"]]
    for problem in problems:
        start, newest = problem["finding"]["window_start"], problem["newest"]
        is_wrong = start and newest and ending["ending"] not in _MENDED.values()
        problem["wrong"] = [[_iso(_seconds(start)), newest[1]]] if is_wrong else []
    added = {"incident_key": key_of(old["incident_id"]), "problems": problems}
    return {**_without(old, "resolution", "settled"), **ending, **added}


def _problem(old: Json, ending: str | None) -> Json:
    return {
        **_without(old, "unmeasured"),
        "finding": _finding(old["finding"]),
        "latest": old["latest"] and _finding(old["latest"]),
        # It was a sentence, which may name a private segment.
        "also": None,
        "ending": ending,
        "wrong": [] if ending else [list(map(_seconds, stretch)) for stretch in old["unmeasured"]],
    }


def _ending(resolution: str | None) -> Json:
    if resolution and resolution.endswith(_RESOLVED_BY_HAND):
        return {"ending": "resolved", "ended_by": resolution.removesuffix(_RESOLVED_BY_HAND)}
    return {"ending": "settled" if resolution == _SETTLED else _MENDED.get(resolution or "", "moved_on")}


def _joined(windows: Stretches) -> Stretches:
    stretches: Stretches = []
    for start, end in sorted(windows):
        if stretches and start <= stretches[-1][1]:
            stretches[-1][1] = max(stretches[-1][1], end)
        else:
            stretches.append([start, end])
    return stretches


def _without(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}


def _seconds(time: str) -> int:
    return int(datetime.fromisoformat(time.replace("Z", "+00:00")).timestamp())


def _iso(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat()
