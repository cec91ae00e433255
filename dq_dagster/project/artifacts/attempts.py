"""dbt's last attempt to build each table, read from run_results.json or from dbt's log."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from dq_dagster.model.moments import UTC
from dq_dagster.project.artifacts.manifest import Node, materialization

BuildOutcome = Literal["built", "failed", "skipped", "partial", "sampled"]

#: Other commands, such as compile and clone, also report a model as a success.
BUILDING_COMMANDS = ("build", "run", "seed", "snapshot", "retry")
_OUTCOMES: Mapping[str, BuildOutcome] = {
    **dict.fromkeys(("success", "warn", "ok"), "built"),
    **dict.fromkeys(("error", "fail", "runtime error"), "failed"),
    **dict.fromkeys(("partial success", "partial_success", "partial"), "partial"),
    "skipped": "skipped",
}
_ADDS_ROWS = re.compile(r"(?i)\b(insert\s+(into|overwrite)|merge\s+into|replace\s+where)\b")
_CREATES_TABLE = re.compile(r"(?i)\bcreate\s+(or\s+replace\s+)?table\b")
_LOG_LINE = re.compile(
    r"(?P<minute>\d\d):(?P<second>\d\d\.\d+) \[.{5}\] \[(?P<thread>.{10})\]: (?:"
    r"running dbt with arguments (?P<arguments>.*)"
    r'|Writing runtime \w+ for node "(?P<node>.+)"'
    r"|\d+ of \d+ (?P<status>START|OK|ERROR|PARTIAL)\b)"
)
_SAMPLING = re.compile(r"'empty': 'True'|--sample\b")
#: The log has neither a date nor a time zone. Every zone is a whole number of these from UTC.
_QUARTER_HOUR = 900
#: How far a file's time may be from the moment at which dbt logged that it was writing it.
_SLACK_SECONDS = 1.0


@dataclass(frozen=True)
class BuildAttempt:
    outcome: BuildOutcome
    #: When it began, in seconds since 1970.
    at: float
    #: Whether dbt was working from the code that the build's manifest holds.
    used_this_code: bool
    #: Whether it is known to have kept nothing of an earlier table: neither its rows nor its columns' types.
    made_anew: bool = True
    sql: str = ""


@dataclass(frozen=True)
class RunResults:
    """A run_results.json. Fusion leaves out some of the arguments, and what is left out is unknown."""

    invocation_id: str | None
    generated_at: float
    arguments: Mapping[str, Any]
    by_id: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @classmethod
    def read(cls, file: Path) -> "RunResults | None":
        """Read the file. None if it is missing or damaged, which is no evidence of anything."""
        try:
            document = json.loads(file.read_bytes())
            metadata = document.get("metadata") or {}
            return cls(
                metadata.get("invocation_id"),
                parse_time(metadata.get("generated_at")) or file.stat().st_mtime,
                dict(document["args"]),
                {result["unique_id"]: result for result in document["results"]},
            )
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            return None

    @property
    def is_of_a_build(self) -> bool:
        return (self.arguments.get("which") or self.arguments.get("command")) in BUILDING_COMMANDS

    @property
    def may_have_deferred(self) -> bool:
        """A later command that defers, such as `dbt test`, shows that the build did."""
        defers = self.arguments.get("defer")
        return self.is_of_a_build if defers is None else bool(defers)

    def outcome(self, table_id: str) -> BuildOutcome | None:
        result = self.by_id.get(table_id, {}) if self.is_of_a_build else {}
        outcome = _OUTCOMES.get(str(result.get("status")).lower())
        if outcome == "built" and (result.get("batch_results") or {}).get("failed"):
            return "partial"
        is_sample = self.arguments.get("empty") or self.arguments.get("sample")
        return "sampled" if outcome == "built" and is_sample else outcome

    def started_at(self, table_id: str) -> float:
        starts = (parse_time(step.get("started_at")) for step in self.by_id[table_id].get("timing") or ())
        return min(filter(None, starts), default=self.generated_at)


class RunFiles:
    """The folder `run`, in which dbt keeps the last statement that it sent for each table, whatever came of it."""

    def __init__(self, target_path: Path) -> None:
        self._folder = target_path / "run"

    def written_at(self, node: Node) -> float | None:
        return max(self._files(node).values(), default=None)

    def statements(self, node: Node, since: float) -> list[str]:
        """A microbatch model has one for each batch."""
        recent = (file for file, at in self._files(node).items() if at >= since - _SLACK_SECONDS)
        return [file.read_text(encoding="utf-8", errors="replace") for file in recent]

    def _files(self, node: Node) -> dict[Path, float]:
        original, own = (
            PurePosixPath(node.get(name, "").replace("\\", "/")) for name in ("original_file_path", "path")
        )
        # A file that defines several nodes, as one of snapshots may, becomes a folder.
        file = (
            self._folder / node["package_name"] / (original if own.name == original.name else original / own)
        )
        is_batched = (node.get("config") or {}).get("incremental_strategy") == "microbatch"
        files = file.with_suffix("").glob(f"{file.stem}_*") if is_batched else [file]
        return {found: found.stat().st_mtime for found in files if found.is_file()}


def makes_anew(node: Node, statements: Sequence[str] = (), *, is_full_refresh: bool = False) -> bool:
    """Whether a build with these statements is known to have kept nothing of the node's earlier table."""
    kind = materialization(node)
    if kind not in ("incremental", "snapshot", "seed"):
        return True
    # dbt never refreshes a snapshot.
    if is_full_refresh and kind != "snapshot" and node["config"].get("full_refresh") is not False:
        return True
    if kind == "seed":
        return any(map(_CREATES_TABLE.search, statements))
    return any(not _ADDS_ROWS.search(statement) for statement in statements)


class DbtLog:
    """dbt.log, which still tells how a build ended after a later command has replaced run_results.json."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def outcome(self, table_id: str, written_at: float) -> BuildOutcome | None:
        """How the statement ended that dbt wrote at this time. All targets and target paths share one log."""
        for logged_at, outcome in reversed(self._endings.get(table_id, [])):
            distance = (written_at - logged_at) % _QUARTER_HOUR
            if min(distance, _QUARTER_HOUR - distance) <= _SLACK_SECONDS:
                return outcome
        return None

    @cached_property
    def _endings(self) -> dict[str, list[tuple[float, BuildOutcome | None]]]:
        """By table, each statement's seconds past the hour, and its outcome unless dbt was stopped first."""
        endings: dict[str, list[tuple[float, BuildOutcome | None]]] = {}
        running: dict[str, str] = {}
        is_sample = False
        for line in filter(None, map(_LOG_LINE.search, self._lines())):
            if line["arguments"]:
                is_sample = bool(_SAMPLING.search(line["arguments"]))
                running.clear()
            elif line["node"]:
                running[line["thread"]] = line["node"]
                seconds = int(line["minute"]) * 60 + float(line["second"])
                endings.setdefault(line["node"], []).append((seconds, None))
            elif table_id := running.pop(line["thread"], None):
                outcome = _OUTCOMES.get(line["status"].lower())
                seconds, _ = endings[table_id].pop()
                endings[table_id].append(
                    (seconds, "sampled" if outcome == "built" and is_sample else outcome)
                )
        return endings

    def _lines(self) -> Iterator[str]:
        for name in ("dbt.log.1", "dbt.log"):
            with suppress(OSError), (self._folder / name).open(encoding="utf-8", errors="replace") as lines:
                yield from lines


def parse_time(text: str | None) -> float | None:
    """dbt writes times in UTC. Python 3.10 reads neither the Z nor every number of decimals."""
    if not text:
        return None
    whole, fraction = re.findall(r"^(.{19})(\.\d+)?", text)[0]
    return datetime.fromisoformat(whole).replace(tzinfo=UTC).timestamp() + float(fraction or 0)
