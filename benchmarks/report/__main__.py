"""python -m benchmarks.report [--tables N] [--rounds N] [--reuse]"""

import argparse
import shutil
import statistics
import time
from datetime import date, datetime, timedelta, timezone
from pathlib import Path

import duckdb
import yaml
from playwright.sync_api import Browser, sync_playwright

import dq_dagster
from benchmarks import workload
from benchmarks.harness import PROGRAMS, WORK, Contender, race, time_once
from dq_dagster.history import History
from dq_dagster.monitoring.dbt_tests import result_of
from dq_dagster.project.context import RunContext
from tests.support.browser import LAPTOP, launch

DAYS, LOOK_BACK_DAYS, ROWS_A_DAY = 90, 30, 200
TODAY = date(2026, 1, 1) + timedelta(days=LOOK_BACK_DAYS + DAYS)
PAINTED = "() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def write_project(folder: Path, tables: int) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "models").mkdir(parents=True)
    days = LOOK_BACK_DAYS + DAYS
    with duckdb.connect(folder / "bench.duckdb") as db:
        for seed in range(tables):
            db.execute(f"create table t{seed:03d} as {workload.rows(days * ROWS_A_DAY, seed, days)}")
            if seed % 4 == 0:
                lost = TODAY - timedelta(days=1 + seed % 12)
                db.execute(f"delete from t{seed:03d} where created_at::date = '{lost}' and id % 10 > 0")
    sources = [
        {
            "name": f"t{seed:03d}",
            "meta": {
                "dq_monitored": True,
                "dq_time_filter": "created_at",
                "dq_owners": f"team{seed % 8}@example.com",
            },
            "columns": [{"name": "id", "data_tests": ["unique", "not_null"]}],
        }
        for seed in range(tables)
    ]
    target = {"type": "duckdb", "path": str(folder / "bench.duckdb")}
    for name, content in {
        "dbt_project.yml": {
            "name": "bench",
            "profile": "bench",
            "flags": {"send_anonymous_usage_stats": False},
        },
        "profiles.yml": {"bench": {"target": "dev", "outputs": {"dev": target}}},
        "models/sources.yml": {"sources": [{"name": "raw", "schema": "main", "tables": sources}]},
    }.items():
        (folder / name).write_text(yaml.safe_dump(content))


def fill_history(folder: Path) -> None:
    """A real backfill, and a passing run of every dbt test on each day."""
    start = TODAY - timedelta(days=DAYS)
    time_once(
        Contender([PROGRAMS / "dq", "run", "--project-dir", folder, "--start", start, "--as-of", TODAY])
    )
    context = RunContext.of(project_dir=folder)
    project, midnight = context.project, datetime(TODAY.year, TODAY.month, TODAY.day, tzinfo=timezone.utc)
    with History.open(context) as history, history.writing() as tx:
        for ago in range(DAYS):
            results = [
                result_of(
                    project.manifest,
                    {"unique_id": key, "status": "pass"},
                    str(ago),
                    midnight - timedelta(ago),
                )
                for key in project.manifest.raw["nodes"]
            ]
            tx.tests.write(list(filter(None, results)))


def time_opening(browser: Browser, file: Path, tables: int) -> tuple[float, float]:
    """Seconds until the overview is painted in a fresh tab, and from there until a table's charts are."""
    with browser.new_context(viewport=LAPTOP) as context:
        page = context.new_page()
        started = time.perf_counter()
        page.goto(file.as_uri())
        page.wait_for_function("(count) => document.querySelectorAll('.strip').length === count", arg=tables)
        page.evaluate(PAINTED)
        opened = time.perf_counter()
        page.evaluate("document.querySelector('tbody .name').click()")
        page.wait_for_function("() => document.querySelector('.chart')")
        page.evaluate(PAINTED)
        return opened - started, time.perf_counter() - opened


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--tables", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--reuse", action="store_true", help="keep the history of the last time")
    options = parser.parse_args()
    folder = WORK / "report"
    if not options.reuse:
        write_project(folder, options.tables)
        fill_history(folder)

    file = folder / "report.html"
    command = [PROGRAMS / "dq", "report", "--project-dir", folder, "--as-of", TODAY, "--html", file]
    [writing] = race({"dq": Contender(command)}, options.rounds).values()
    with sync_playwright() as playwright:
        browser = launch(playwright)
        rounds = [time_opening(browser, file, options.tables) for _ in range(options.rounds)]
    overview, table = (statistics.median(seconds) for seconds in zip(*rounds, strict=True))
    series = len(dq_dagster.read_metrics(project_dir=folder, select="t000", start=TODAY - timedelta(days=1)))
    print(writing.output, end="")
    print(
        f"{options.tables} tables, {DAYS} days, {series} series a table: {file.stat().st_size / 1e6:.1f} MB"
    )
    print(f"Writing: {writing.seconds:.2f} s and {writing.peak_megabytes:.0f} MB")
    print(
        f"Opening: {overview:.2f} s (the slowest round {max(rounds)[0]:.2f} s); a table's charts {table:.2f} s"
    )


if __name__ == "__main__":
    main()
