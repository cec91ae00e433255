"""Times `dq publish` and `dq import` of 20 tables' 360 days, which is a million values, whole process.

Usage: python -m benchmarks.publish [--engines duckdb postgres] [--rounds 3] [--days 360]
"""

import argparse
import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing
from datetime import date, timedelta
from functools import partial
from pathlib import Path

from benchmarks import workload
from benchmarks.harness import PROGRAMS, Contender, Timing, race, time_once
from benchmarks.monitoring.__main__ import warehouse, write_project
from dq_dagster.project.context import RunContext
from dq_dagster.warehouse.engines import open_writer

FIRST_DAY = date(2026, 1, 1)
#: Only the number of values matters here, and that does not depend on the rows.
ROWS_A_DAY = 22


def measure(project: Path, days: int, rounds: int) -> Iterator[str]:
    def dq(*words: object) -> list[object]:
        return [PROGRAMS / "dq", *words, "--project-dir", project, "--profiles-dir", project, "--json"]

    def execute(sql: str) -> None:
        credentials = RunContext.of(project_dir=project, profiles_dir=project).credentials
        with closing(open_writer(credentials)) as writer, writer.transaction():
            writer.execute(sql)

    def run_until(day: int, *words: object) -> None:
        command = dq("run", *words, "--as-of", FIRST_DAY + timedelta(days=day), "--fail-on", "never")
        time_once(Contender(command, is_silenced=True))

    run_until(days, "--start", FIRST_DAY, "--end", FIRST_DAY + timedelta(days=days))
    publish = dq("publish", "--schema", "published")
    first = _time(Contender(publish, partial(execute, "drop schema if exists published cascade")), rounds)
    rows = json.loads(first.output)["rows"]
    yield f"publish {rows['re_data_metrics']:,} values ({sum(rows.values()):,} rows in all): {_describe(first)}"

    execute("""
        create table published.old as
        select table_name, column_name, metric, value, time_window_start, time_window_end, computed_on
        from published.re_data_metrics""")

    later_days = iter(range(days + 1, days + 1 + rounds))
    daily = _time(Contender(publish, lambda: run_until(next(later_days))), rounds)
    added = json.loads(daily.output)["rows"]["re_data_metrics"] - rows["re_data_metrics"]
    yield f"publish after a daily run, {added // rounds:,} new values: {_describe(daily)}"

    fresh = project / "fresh"
    command = dq("import", "--from", "published.old", "--store", f"sqlite:///{fresh}/history.db")
    importing = _time(Contender(command, lambda: shutil.rmtree(fresh, True)), rounds)
    imported = sum(table["values"] for table in json.loads(importing.output)["tables"])
    yield f"import {imported:,} values: {_describe(importing)}"


def _time(contender: Contender, rounds: int) -> Timing:
    return race({"dq": contender}, rounds, warm_up=False)["dq"]


def _describe(timing: Timing) -> str:
    """The processor time is that of dq alone, which includes DuckDB's and not a Postgres server's."""
    return f"{timing.seconds:.1f} s, {timing.cpu_seconds:.1f} CPU seconds, {timing.peak_megabytes:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--engines", nargs="+", choices=["duckdb", "postgres"], default=["duckdb", "postgres"]
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--days", type=int, default=360, help="of history")
    options = parser.parse_args()
    for engine in options.engines:
        with tempfile.TemporaryDirectory(prefix="dq-benchmark-") as folder:
            file, project = Path(folder, "bench.duckdb"), Path(folder, "project")
            days = options.days + options.rounds
            workload.write_monitored(file, days * ROWS_A_DAY, days)
            with warehouse(engine, file) as (target, _):
                write_project(project, target)
                for line in measure(project, options.days, options.rounds):
                    print(f"{engine}: {line}", flush=True)


if __name__ == "__main__":
    main()
