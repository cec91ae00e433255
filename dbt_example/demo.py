"""Build the example shop and monitor it through Dagster: a backfill, an expected change, a restated day, an alert."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import dagster as dg
import duckdb

from definitions import FOLDER, defs, project
from dq_dagster import notify, read_incidents

QUIET = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}
RESTATED_DAYS_AGO = 20


def main() -> None:
    partitions = defs.resolve_job_def("dq_monitor_day").partitions_def
    assert partitions is not None
    days = partitions.get_partition_keys()
    with dg.DagsterInstance.get() as instance:
        print("Building the shop with dbt...")
        defs.resolve_job_def("build_shop").execute_in_process(QUIET, instance=instance)

        print(f"Backfilling {len(days)} days in one Dagster run...")
        backfill = measure(instance, days[0], days[-1])
        print_failures(backfill)

        print("\nThe load times of page_views fell for good. The job dq_expected makes that the new normal:")
        call_expected(instance, "page_views", "The new cache")

        day = days[-RESTATED_DAYS_AGO]
        print(
            f"\nSomeone deletes the German orders of {day}. The next run notices that the past has changed:"
        )
        with duckdb.connect(FOLDER / "shop.duckdb") as shop:
            shop.execute("delete from orders where country = 'DE' and ordered_at::date = ?", [day])
        print_failures([check for check in measure(instance, days[-1], days[-1]) if check.partition == day])

    print("\nWhat is still open is announced once. Older trouble that sound days have followed tells nobody:")
    for delivery in notify(dry_run=True, project_dir=project.project_dir).deliveries:
        print(f"\n{textwrap.indent(delivery.message.text, '> ', lambda line: True)}")
    passed = sum(check.passed for check in backfill)
    print(f"\n{passed} checks of the backfill passed and {len(backfill) - passed} failed.")
    print("`make ui` shows them in Dagster. Building the shop there again mends the restated day.")


def measure(instance: dg.DagsterInstance, first: str, last: str) -> Sequence[Any]:
    """Run the monitoring job for a range of days, and return the results of its checks."""
    tags = {"dagster/asset_partition_range_start": first, "dagster/asset_partition_range_end": last}
    run = defs.resolve_job_def("dq_monitor_day").execute_in_process(QUIET, instance=instance, tags=tags)
    return run.get_asset_check_evaluations()


def call_expected(instance: dg.DagsterInstance, table: str, note: str) -> None:
    ops = {"dq_expected_op": {"config": {"incident": table, "note": note, "by": "The web team"}}}
    defs.resolve_job_def("dq_expected").execute_in_process({**QUIET, "ops": ops}, instance=instance)
    for incident in read_incidents(select=table, resolved=True, project_dir=project.project_dir):
        if incident.ended_as == "expected":
            print(f"  Incident {incident.id} has ended. {incident.resolution}.")


def print_failures(checks: Sequence[Any]) -> None:
    by_table = defaultdict(list)
    for check in checks:
        if not check.passed:
            by_table[check.asset_key.path[-1]].append(check)
    for table, failed in by_table.items():
        print(f"\n{table}")
        for check in failed:
            line = f"{check.partition}  {check.metadata['summary'].value}"
            print(textwrap.fill(line, 110, initial_indent="  ", subsequent_indent=" " * 14))


if __name__ == "__main__":
    main()
