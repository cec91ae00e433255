"""python -m benchmarks.monitoring [--engines ...] [--parts ...] [--rounds N] [--rows N] [--days N]"""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import yaml

from benchmarks import workload
from benchmarks.harness import PROGRAMS, WORK, Contender, race
from benchmarks.monitoring.bare_sql import TABLES
from benchmarks.monitoring.soda import soda
from tests.support import postgres

HERE = Path(__file__).parent
BACKFILL_DAYS = 90


@dataclass(frozen=True)
class Bench:
    project: Path
    target: dict[str, Any]
    address: str
    days: int
    rounds: int

    def day(self, before_end: int) -> str:
        return str(date(2026, 1, 1) + timedelta(days=self.days - before_end))

    def dq(self, *arguments: str) -> list[object]:
        return [PROGRAMS / "dq", "run", "--project-dir", self.project, "--as-of", self.day(0), *arguments]

    def bare_sql(self, days: int) -> Contender:
        return Contender(
            [
                sys.executable,
                HERE / "bare_sql.py",
                self.target["type"],
                self.address,
                self.day(days),
                self.day(0),
            ]
        )

    def forget(self) -> None:
        (self.project / ".dq" / "history.db").unlink(missing_ok=True)


def daily(bench: Bench) -> str:
    bench.forget()
    subprocess.run(
        bench.dq("--start", bench.day(bench.days), "--end", bench.day(1)),
        check=True,
        stdout=subprocess.DEVNULL,
    )
    store, full = bench.project / ".dq" / "history.db", bench.project / "full-history.db"
    shutil.copy(store, full)
    contenders = {
        "dq": Contender(bench.dq(), reset=lambda: shutil.copy(full, store)),
        "soda": soda(bench.project / "soda", bench.target, bench.day(1), bench.day(0)),
        "sql": bench.bare_sql(1),
    }
    ours, peer, floor = race(contenders, bench.rounds).values()
    assert f"{len(TABLES)} tables" in ours.output and "learning" not in ours.output, ours.output  # noqa: PT018
    return (
        f"dq {ours.seconds:.2f} s, Soda Core {peer.seconds:.2f} s, bare SQL {floor.seconds:.2f} s: "
        f"{peer.seconds / ours.seconds:.2f}x as fast as Soda Core"
    )


def backfill(bench: Bench) -> str:
    command = bench.dq("--start", bench.day(BACKFILL_DAYS), "--end", bench.day(0))
    contenders = {"dq": Contender(command, reset=bench.forget), "sql": bench.bare_sql(BACKFILL_DAYS)}
    ours, floor = race(contenders, bench.rounds).values()
    return (
        f"dq {ours.seconds:.2f} s and {ours.peak_megabytes:.0f} MB, bare SQL {floor.seconds:.2f} s: "
        f"{ours.seconds / floor.seconds:.2f}x the bare SQL's time"
    )


def profile(bench: Bench) -> str:
    """What the profile adds to a backfill, in processor time and in the size of the history."""
    command = bench.dq("--start", bench.day(BACKFILL_DAYS), "--end", bench.day(0))
    seconds, megabytes = [], []
    for switch in ("false", "true"):
        contender = Contender([*command, "--vars", f"{{'dq:profiling': {switch}}}"], reset=bench.forget)
        seconds.append(race({"dq": contender}, bench.rounds)["dq"].cpu_seconds)
        megabytes.append((bench.project / ".dq" / "history.db").stat().st_size / 2**20)
    return (
        f"{seconds[0]:.2f} CPU seconds and a history of {megabytes[0]:.1f} MB without it, "
        f"{seconds[1]:.2f} and {megabytes[1]:.1f} MB with it: {megabytes[1] / megabytes[0]:.2f}x the history"
    )


def dagster(bench: Bench) -> str:
    """Beside Postgres, Dagster's own storage and our history are on Postgres too, as teams deploy them."""
    home = bench.project / "dagster-home"
    variables = {"DAGSTER_HOME": str(home)}
    if bench.target["type"] == "postgres":
        variables["DQ_STORE"] = postgres.Server(bench.target["port"]).url("history")

    def reset() -> None:
        bench.forget()
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir()
        settings: dict[str, Any] = {"telemetry": {"enabled": False}}
        if bench.target["type"] == "postgres":
            server = postgres.Server(bench.target["port"])
            for database in ("dagster", "history"):
                server.execute("postgres", f"drop database if exists {database}")
                server.execute("postgres", f"create database {database}")
            settings["storage"] = server.dagster_storage("dagster")
        (home / "dagster.yaml").write_text(yaml.safe_dump(settings))

    def contender(which: str) -> Contender:
        command = [
            sys.executable,
            HERE / "in_dagster.py",
            which,
            bench.project,
            bench.day(BACKFILL_DAYS),
            bench.day(1),
        ]
        return Contender(command, reset, variables)

    # A run takes a minute, which dwarfs a cold start.
    ours, idle = race({which: contender(which) for which in ("ours", "idle")}, 1, warm_up=False).values()
    return f"dq {ours.seconds:.1f} s, idle assets {idle.seconds:.1f} s: {ours.seconds / idle.seconds:.2f}x their time"


PARTS: dict[str, Callable[[Bench], str]] = {
    "daily": daily,
    "backfill": backfill,
    "profile": profile,
    "dagster": dagster,
}


@contextmanager
def warehouse(engine: str, file: Path) -> Iterator[tuple[dict[str, Any], str]]:
    """A dbt target, and an address for the driver."""
    if engine == "duckdb":
        yield {"type": "duckdb", "path": str(file)}, str(file)
        return
    programs = postgres.find_programs() or sys.exit("Postgres is not installed.")
    with postgres.running(programs, settings="") as server:
        workload.copy_to_postgres(file, workload.MONITORED, server.url("postgres"))
        yield server.target("postgres"), server.url("postgres")


def write_project(folder: Path, target: dict[str, Any]) -> None:
    source = {"name": "raw", "meta": {"dq_monitored": True, "dq_time_filter": "created_at"}}
    files = {
        "dbt_project.yml": {
            "name": "bench",
            "profile": "bench",
            "flags": {"send_anonymous_usage_stats": False},
        },
        "profiles.yml": {"bench": {"target": "bench", "outputs": {"bench": target}}},
        "models/sources.yml": {"sources": [{**source, "tables": [{"name": table} for table in TABLES]}]},
    }
    # A history from the last time may belong to another server.
    shutil.rmtree(folder / ".dq", ignore_errors=True)
    (folder / "models").mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(yaml.safe_dump(content))
    # Both manifests are parsed before anything is timed, as they are on any day without a deployment.
    for command in (["dbt", "parse"], ["dq", "run", "--dry-run"]):
        subprocess.run(
            [PROGRAMS / command[0], *command[1:]], cwd=folder, check=True, stdout=subprocess.DEVNULL
        )


def main() -> None:
    parser = argparse.ArgumentParser(description="Times monitoring, whole process.")
    parser.add_argument(
        "--engines", nargs="+", choices=["duckdb", "postgres"], default=["duckdb", "postgres"]
    )
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--rows", type=int, default=100_000, help="in each of the 20 tables")
    parser.add_argument("--days", type=int, default=90, help="that the rows are spread over; at least 90")
    options = parser.parse_args()

    file = WORK / f"monitored_{options.rows}_{options.days}.duckdb"
    WORK.mkdir(exist_ok=True)
    if not file.exists():
        workload.write_monitored(file, options.rows, options.days)
    for engine in options.engines:
        with warehouse(engine, file) as (target, address):
            bench = Bench(WORK / f"monitoring-{engine}", target, address, options.days, options.rounds)
            write_project(bench.project, target)
            for part in options.parts:
                print(f"{engine}, {part}: {PARTS[part](bench)}", flush=True)


if __name__ == "__main__":
    main()
