"""Times `dq publish` and `dq import` of 20 tables' 90 days, whole process.

Usage: python -m benchmarks.publish [--engines duckdb postgres] [--rounds 3]
"""

import argparse
import json
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks import workload
from benchmarks.harness import PROGRAMS, Contender, race, time_once
from benchmarks.monitoring.__main__ import warehouse, write_project
from dq_dagster.project.context import RunContext
from dq_dagster.warehouse.engines import open_writer

#: Only the number of values matters here, and that does not depend on the rows.
ROWS = 2_000


def measure(project: Path, rounds: int) -> str:
    def dq(*words: str) -> list[object]:
        return [PROGRAMS / "dq", *words, "--project-dir", project, "--profiles-dir", project, "--json"]

    time_once(Contender(dq("run", "--start", "2026-01-01", "--end", "2026-04-01", "--fail-on", "never")))
    # --take-over writes every row again.
    publish = dq("publish", "--schema", "published")
    contenders = {"all": Contender([*publish, "--take-over"]), "again": Contender(publish)}
    publishing, again = (race({name: each}, rounds)[name] for name, each in contenders.items())
    rows = json.loads(publishing.output)["rows"]

    with (
        closing(open_writer(RunContext.of(project_dir=project, profiles_dir=project).credentials)) as writer,
        writer.transaction(),
    ):
        writer.execute("""
            create table published.old as
            select table_name, column_name, metric, value, time_window_start, time_window_end, computed_on
            from published.re_data_metrics""")
    fresh = project / "fresh"
    command = dq("import", "--from", "published.old", "--store", f"sqlite:///{fresh}/history.db")
    [importing] = race({"import": Contender(command, lambda: shutil.rmtree(fresh, True))}, rounds).values()
    imported = sum(table["values"] for table in json.loads(importing.output)["tables"])
    return (
        f"publish {rows['re_data_metrics']:,} values ({sum(rows.values()):,} rows in all) in "
        f"{publishing.seconds:.1f} s and {publishing.peak_megabytes:.0f} MB, and again in {again.seconds:.1f} s; "
        f"import {imported:,} in {importing.seconds:.1f} s and {importing.peak_megabytes:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--engines", nargs="+", choices=["duckdb", "postgres"], default=["duckdb", "postgres"]
    )
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for engine in options.engines:
        with tempfile.TemporaryDirectory(prefix="dq-benchmark-") as folder:
            file, project = Path(folder, "bench.duckdb"), Path(folder, "project")
            workload.write_monitored(file, ROWS)
            with warehouse(engine, file) as (target, _):
                write_project(project, target)
                print(f"{engine}: {measure(project, options.rounds)}", flush=True)


if __name__ == "__main__":
    main()
